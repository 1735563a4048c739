"""Every layer of `sequential`, with each of its options."""

import pytest

from experiment import Experiment
from models import conv, linear, sequential
from peer.data import images

DATA, EVAL_DATA = images(61, (4, 11, 9)).split(48)
SETTING = ({"type": "sgd", "lr": 0.02}, 4)

# Each sits between a convolution and a linear layer, so both of its gradients matter.
LAYERS = {
    "linear-on-the-last-dimension": [linear(5)],
    "linear-without-bias": ["flatten", linear(7, bias=False)],
    "conv-strided": [conv(5, 3, stride=2, padding=1)],
    "conv-rectangular": [conv(5, [3, 2], stride=[1, 2], padding=[2, 0])],
    "conv-1x1-without-bias": [conv(5, 1, bias=False)],
    "conv-grouped": [conv(9, 3, groups=3)],
    "conv-depthwise": [conv(6, 3, padding=1, groups=6)],
    "max-pool-with-a-remainder": [{"max_pool": {"kernel": 2}}],
    "max-pool-overlapping": [{"max_pool": {"kernel": 3, "stride": 2, "padding": 1}}],
    "avg-pool-rectangular": [{"avg_pool": {"kernel": [2, 3]}}],
    "avg-pool-padded": [{"avg_pool": {"kernel": 3, "stride": 2, "padding": 1}}],
    "batch-norm-on-images": ["batch_norm"],
    "batch-norm-on-features": ["flatten", linear(7), "batch_norm"],
    "layer-norm-on-images": ["layer_norm"],
    "layer-norm-on-features": ["flatten", "layer_norm"],
    "dropout-of-nothing": [{"dropout": {"p": 0}}],
    **{name: [name] for name in ["relu", "gelu", "silu", "tanh", "sigmoid"]},
}


def around(folder, layers):
    model = sequential(conv(6, 3, padding=1), *layers, "flatten", linear(10))
    return Experiment(folder, model, DATA, SETTING, eval_data=EVAL_DATA, batch=12)


@pytest.mark.parametrize("name", LAYERS)
def test_layer_trains_and_evaluates_as_in_pytorch(tmp_path, name):
    experiment = around(tmp_path, LAYERS[name])
    run = experiment.launch()
    experiment.assert_matches(run)
    experiment.assert_evaluation_matches(run)


def test_dropout_acts_in_training_only(tmp_path):
    experiment = around(tmp_path, [{"dropout": {"p": 0.5}}])
    run = experiment.launch()
    experiment.assert_evaluation_matches(run)
    experiment.job["model"]["layers"][1] = {"dropout": {"p": 0}}
    assert run.series("loss")[0] != pytest.approx(experiment.launch().series("loss")[0], rel=1e-4)
