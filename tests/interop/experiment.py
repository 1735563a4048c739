"""One job, trained by both PyTorch and Lockstep from the same weights and data."""

import copy
import itertools
import math
from dataclasses import dataclass, field
from functools import cached_property

import pytest
import torch
from safetensors.torch import load_file, load_model
from torch.nn import functional
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

from peer.data import batch_bounds
from peer.runs import launch
from peer.settings import LOSS_TOLERANCE
from peer.training import make_optimizer, make_vision_model, matches, save_weights

IGNORED = -100


def gpt2_config(model):
    dropout = model.get("dropout", 0)
    return GPT2Config(
        vocab_size=model["vocab"],
        n_positions=model["context"],
        n_layer=model["layers"],
        n_head=model["heads"],
        n_embd=model["width"],
        attn_pdrop=dropout,
        embd_pdrop=dropout,
        resid_pdrop=dropout,
        bos_token_id=None,
        eos_token_id=None,
    )


def llama_config(model):
    return LlamaConfig(
        vocab_size=model["vocab"],
        max_position_embeddings=model["context"],
        num_hidden_layers=model["layers"],
        num_attention_heads=model["heads"],
        num_key_value_heads=model["kv_heads"],
        hidden_size=model["width"],
        intermediate_size=model["hidden"],
        rope_parameters={"rope_type": "default", "rope_theta": model["rope_theta"]},
        tie_word_embeddings=model.get("tie_embeddings", False),
        initializer_range=0.1,  # So that attention is far from uniform, and positions matter.
    )


def make_model(model, data):
    torch.manual_seed(0)
    if model["type"] == "llama":
        return LlamaForCausalLM(llama_config(model))
    if model["type"] == "gpt2":
        return GPT2LMHeadModel(gpt2_config(model))
    return make_vision_model(model, data.batch(0, 1)[0])


def disturb(model):
    """Moves biases, norms and running statistics off 0 and 1, where a mix-up would not show."""
    for tensor in model.state_dict().values():
        if tensor.ndim == 1:
            tensor.add_(torch.empty_like(tensor).uniform_(-0.1, 0.1))
    return model


def predict(model, inputs):
    outputs = model(inputs)
    return getattr(outputs, "logits", outputs)


def summed_loss(kind, outputs, targets):
    if kind == "mse":
        return functional.mse_loss(outputs, targets, reduction="sum")
    if kind == "binary_cross_entropy":
        return functional.binary_cross_entropy_with_logits(outputs, targets, reduction="sum")
    return functional.cross_entropy(outputs.flatten(0, -2), targets.flatten(), reduction="sum")


def count_targets(targets):
    return targets.numel() if targets.is_floating_point() else int((targets != IGNORED).sum())


def learning_rate(peak, schedule, step, last_step):
    warmup, final = schedule.get("warmup", 0), schedule.get("final_lr", 0)
    if step <= warmup:
        return peak * step / warmup
    done = min(1, (step - warmup) / (schedule.get("steps", last_step) - warmup))
    left = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return final + (peak - final) * left[schedule["type"]]


@dataclass
class Reference:
    """What PyTorch found. The lists are named as in metrics.jsonl."""

    model: torch.nn.Module
    loss: list = field(default_factory=list)
    grad_norm: list = field(default_factory=list)
    lr: list = field(default_factory=list)
    samples: list = field(default_factory=list)


class Experiment:
    """`setting` is an optimizer and a number of steps; other keywords are keys under `train`."""

    def __init__(self, folder, model, data, setting, *, eval_data=None, schedule=None, **train):
        self.folder, self.data, self.eval_data = folder, data, eval_data
        self.launches = itertools.count()
        self.start = disturb(make_model(model, data))
        save_weights(self.start.state_dict(), folder / "start.safetensors")
        self.job = {
            "model": {**model, "weights": str(folder / "start.safetensors")},
            "data": {**data.options(), "shuffle": False, "train": data.save(folder / "train")},
            "train": {"steps": setting[1], "loss": "cross_entropy", **train},
            "optimizer": setting[0],
            "schedule": schedule or {"type": "constant"},
        }
        if eval_data:
            self.job["data"]["eval"] = eval_data.save(folder / "eval")

    def launch(self, workers=1, **parallel):
        job = {**self.job, "cluster": {"workers": workers, "device": "cpu"}}
        job["parallel"] = parallel or {"data": workers, "shard": "none"}
        run = launch(job, self.folder / f"run-{next(self.launches)}", timeout=120)
        assert set(run.series("workers")) == {workers}
        return run

    @cached_property
    def reference(self):
        train = self.job["train"]
        result = Reference(copy.deepcopy(self.start).train())
        for name, parameter in result.model.named_parameters():
            parameter.requires_grad &= not matches(name, self.job["model"].get("freeze", []))
        optimizer = make_optimizer(result.model, self.job["optimizer"])
        for step in range(train["steps"]):
            peak = self.job["optimizer"]["lr"]
            result.lr.append(learning_rate(peak, self.job["schedule"], step + 1, train["steps"]))
            for group in optimizer.param_groups:
                group["lr"] = result.lr[-1]
            inputs, targets = self.data.batch(*batch_bounds(len(self.data), train["batch"], step))
            result.samples.append(len(inputs))
            optimizer.zero_grad()
            result.loss.append(self.accumulate_gradients(result.model, inputs, targets))
            limit = train.get("clip_norm", math.inf)
            norm = torch.nn.utils.clip_grad_norm_(result.model.parameters(), limit)
            result.grad_norm.append(norm.item())
            optimizer.step()
        return result

    def accumulate_gradients(self, model, inputs, targets):
        """Returns the batch's mean loss."""
        size = self.job["train"].get("micro_batch", len(inputs))
        total = 0
        for part, wanted in zip(inputs.split(size), targets.split(size), strict=True):
            loss = summed_loss(self.job["train"]["loss"], predict(model, part), wanted)
            (loss / count_targets(targets)).backward()
            total += loss.item()
        return total / count_targets(targets)

    def load(self, run):
        """The run's final weights in PyTorch's model, with no name missing or left over."""
        model = copy.deepcopy(self.start)
        load_model(model, run.weights, strict=True)
        return model

    def assert_losses_match(self, run):
        assert run.series("samples") == self.reference.samples
        assert run.series("loss") == pytest.approx(self.reference.loss, rel=LOSS_TOLERANCE)

    def assert_matches(self, run):
        """Every figure of every step, and how far each weight and running statistic has moved."""
        self.assert_losses_match(run)
        assert run.series("lr") == pytest.approx(self.reference.lr, rel=1e-6)
        assert run.series("grad_norm") == pytest.approx(self.reference.grad_norm, rel=1e-3)
        start, ours = self.start.state_dict(), self.load(run).state_dict()
        for name, theirs in self.reference.model.state_dict().items():
            if theirs.is_floating_point():
                # The second term allows for rounding in a tensor that has hardly moved.
                limit = 0.01 * (theirs - start[name]).norm() + 1e-6 * theirs.norm()
                assert (ours[name] - theirs).norm() <= limit, name

    def assert_evaluation_matches(self, run):
        inputs, targets = self.eval_data.batch(0, len(self.eval_data))
        with torch.no_grad():
            outputs = predict(self.load(run).eval(), inputs)
        kind, count = self.job["train"]["loss"], count_targets(targets)
        reported = run.events("eval")[-1]
        assert reported["samples"] == len(inputs)
        loss = summed_loss(kind, outputs, targets).item() / count
        assert reported["loss"] == pytest.approx(loss, rel=LOSS_TOLERANCE)
        if kind == "cross_entropy":
            right = int((outputs.argmax(-1) == targets).sum())
            assert reported["accuracy"] == pytest.approx(right / count, abs=0.25 / count)

    def changes(self, run):
        """Each parameter at the start, less its final value."""
        final = load_file(run.weights)
        return {name: p.detach() - final[name] for name, p in self.start.named_parameters()}
