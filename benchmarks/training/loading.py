"""What real files cost: the memory of a large JSONL file, and the wait for JPEGs."""

import json
import os
import subprocess
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image

from comparison import milliseconds
from growth import cost
from peer.runs import Config, Run, launch_command
from workloads import ADAMW, Setting

USUAL_LINES = 50_000


def write_jsonl(file: Path, lines: int) -> None:
    """About 1 kB a line, of made-up words with Zipf's frequencies."""
    random = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlu"))
    words = np.array(["".join(random.choice(letters, 2 + i % 7)) for i in range(20_000)])
    with file.open("w") as output:
        for _ in range(lines):
            text = " ".join(words[random.zipf(1.2, 200) % len(words)])
            print(json.dumps({"text": text}), file=output)


def check_jsonl(folder: Path) -> str:
    tokenizer = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    model = {"type": "gpt2", "vocab": 50257, "context": 512, "layers": 1, "heads": 2, "width": 32}
    rows = ["| Lines | File, MiB | Seconds | Peak MiB |", "| --- | --- | --- | --- |"]
    for lines in (USUAL_LINES, 10 * USUAL_LINES):
        file = folder / f"{lines}.jsonl"
        write_jsonl(file, lines)
        data = {"format": "jsonl", "train": str(file), "tokenizer": tokenizer, "length": 512}
        job = {"model": model, "data": data, "train": {"batch": 1, "steps": 50}}
        # An empty cache each time, so that tokenizing counts and nothing is left behind.
        with patch.dict(os.environ, LOCKSTEP_CACHE=str(folder / f"cache-{lines}")):
            seconds, peak = cost(job, Run(folder / f"run-{lines}"))
        rows.append(f"| {lines:,} | {file.stat().st_size >> 20} | {seconds:.1f} | {peak >> 20} |")
    return "\n".join(rows)


def write_photos(folder: Path, count: int) -> None:
    """With ImageNet's usual pixels, and enough detail for its usual 110 kB."""
    random = np.random.default_rng(0)
    for number in range(count):
        shapes = Image.fromarray(random.integers(0, 200, (24, 32, 3), dtype=np.uint8))
        grain = random.integers(0, 56, (375, 500, 1), dtype=np.uint8)
        file = folder / f"class-{number % 10}" / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.asarray(shapes.resize((500, 375))) + grain).save(file, quality=92)


def profile(job: Config, run: Run) -> Config:
    subprocess.run([*launch_command(job, run), "--profile"], check=True, capture_output=True)
    run.drop_state()
    return dict(json.loads((run.folder / "profile.json").read_text()))


def check_jpeg(folder: Path, setting: Setting, rounds: int) -> str:
    batch, steps, photos = 32, 8, folder / "photos"
    write_photos(photos, batch * steps)
    job = {
        "model": {"type": "resnet", "depth": 18, "classes": 10},
        "data": {"format": "images", "train": str(photos), "size": 224, "augment": {"flip": True}},
        "train": {"batch": batch, "steps": steps},
        "optimizer": ADAMW,
        "cluster": {"workers": 1, "device": setting.device},
    }
    profiles = [profile(job, Run(folder / f"jpeg-{number}")) for number in range(rounds)]
    shares = [one["data_seconds"] / one["step_seconds"] for one in profiles]
    size = median(file.stat().st_size for file in photos.rglob("*.jpg"))
    return (
        f"On JPEGs of {size / 1000:.0f} kB,"
        f" ResNet-18 waits for data for {median(shares):.2%} (at most {max(shares):.2%})"
        f" of a step of {milliseconds(median(one['step_seconds'] for one in profiles))} ms."
    )
