"""Without `model.weights`, each parameter starts from PyTorch's distribution for it."""

import math

import pytest
import torch

from experiment import Experiment, make_model
from models import GPT2, conv, linear, resnet, sequential
from peer.data import images, tokens

CASES = {
    "sequential": (
        sequential(
            *(conv(96, 5), "batch_norm", conv(128, 3, groups=4), "flatten"),
            *(linear(600), "layer_norm", linear(10)),
        ),
        images(2, (3, 8, 8)),
    ),
    "resnet18": (resnet(18, "small"), images(2, (3, 16, 16))),
    "resnet50": (resnet(50, "imagenet"), images(2, (3, 64, 64))),
    "gpt2": ({**GPT2, "layers": 3, "width": 128}, tokens(2, 8, GPT2["vocab"])),
}


def largest_gap(first, second):
    """The Kolmogorov–Smirnov statistic of two samples of one size."""
    first, second = first.sort().values, second.sort().values
    points = torch.cat([first, second])
    below = [torch.searchsorted(sample, points, right=True) for sample in (first, second)]
    return (below[0] - below[1]).abs().max().item() / len(first)


@pytest.mark.parametrize("name", CASES)
def test_each_parameter_is_drawn_as_in_pytorch(tmp_path, name):
    model, data = CASES[name]
    experiment = Experiment(tmp_path, model, data, ({"type": "sgd", "lr": 0}, 1), batch=2)
    del experiment.job["model"]["weights"]
    ours = dict(experiment.load(experiment.launch()).named_parameters())
    for key, parameter in make_model(model, data).named_parameters():
        if key.endswith("c_proj.weight"):
            # The GPT-2 paper's scaling, which transformers documents but in 5.9 does not apply.
            torch.nn.init.normal_(parameter, std=0.02 / math.sqrt(2 * model["layers"]))
        first, second = (p.detach().flatten()[:50_000] for p in (ours[key], parameter))
        if second.unique().numel() == 1:
            assert torch.equal(first, second), key
        else:
            # Two samples of one distribution are further apart once in ten million tries.
            assert largest_gap(first, second) <= 4.1 / math.sqrt(len(first)), key
