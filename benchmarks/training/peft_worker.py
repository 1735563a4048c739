"""Trains an adapter with transformers and PEFT, and writes the trial to a file as JSON."""

import argparse
import json
import os
from pathlib import Path

import numpy as np
from peft import PeftModel
from torch.nn import functional
from transformers import AutoModelForCausalLM

from memory import resident_peak
from peer.data import Tokens
from peer.training import make_optimizer
from torch_worker import Stopwatch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("job", "adapter", "result"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    job = json.loads(options.job.read_text())
    base = AutoModelForCausalLM.from_pretrained(job["model"]["from"], dtype="float32")
    # The job has no dropout, and that is all that eval() changes in these models.
    model = PeftModel.from_pretrained(base, options.adapter, is_trainable=True).eval()
    optimizer = make_optimizer(model, job["optimizer"], fused=True)
    data = Tokens(np.fromfile(job["data"]["train"], np.uint16), job["data"]["length"])
    batch, losses, stopwatch = job["train"]["batch"], [], Stopwatch(on_gpu=False)
    for step in range(job["train"]["steps"]):
        inputs, targets = data.batch(step * batch, (step + 1) * batch)
        loss = functional.cross_entropy(
            model(inputs, use_cache=False).logits.flatten(0, 1), targets.flatten()
        )
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        stopwatch.mark()
    options.result.write_text(json.dumps([losses, stopwatch.seconds(), resident_peak(os.getpid())]))


if __name__ == "__main__":
    main()
