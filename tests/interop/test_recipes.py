"""Optimizers, schedules, losses and micro-batches follow PyTorch's formulas."""

import numpy as np
import pytest

from experiment import IGNORED, Experiment
from models import BATCH_NORM_CNN, GPT2, SMOOTH_MLP, linear, sequential
from peer.data import Arrays, images, tokens
from peer.settings import BATCH_NORM_SETTING, TRANSFORMER_SETTING

DATA = images(109, (1, 8, 8))
SGD = {"type": "sgd", "lr": 0.05}
ADAMW = {"type": "adamw", "lr": 3e-3}

# Decay is strong, so that leaving it out or applying it twice would show.
OPTIMIZERS = {
    "sgd-decay": {**SGD, "weight_decay": 0.2},
    "sgd-momentum-decay": {**SGD, "momentum": 0.8, "weight_decay": 0.2, "no_decay": ["*.bias"]},
    "sgd-nesterov": {**SGD, "momentum": 0.8, "nesterov": True, "weight_decay": 0.05},
    "adamw-defaults": ADAMW,
    "adamw-betas-eps": {**ADAMW, "betas": [0.7, 0.9], "eps": 1e-3},
    "adamw-no-decay": {**ADAMW, "weight_decay": 2, "no_decay": ["*.bias", "2.weight"]},
}

SCHEDULES = {
    "constant-warmup": {"type": "constant", "warmup": 6},
    "cosine": {"type": "cosine"},
    "cosine-warmup-floor": {"type": "cosine", "warmup": 4, "final_lr": 5e-4},
    "linear-warmup": {"type": "linear", "warmup": 5},
    "linear-then-holding": {"type": "linear", "warmup": 3, "final_lr": 1e-3, "steps": 12},
}


def check(experiment, *worker_counts):
    for workers in worker_counts:
        run = experiment.launch(workers)
        experiment.assert_matches(run)
        if experiment.eval_data:
            experiment.assert_evaluation_matches(run)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer(tmp_path, name):
    check(Experiment(tmp_path, SMOOTH_MLP, DATA, (OPTIMIZERS[name], 20), batch=16), 1, 2)


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedule(tmp_path, name):
    schedule = SCHEDULES[name]
    check(Experiment(tmp_path, SMOOTH_MLP, DATA, (ADAMW, 20), schedule=schedule, batch=16), 1)


def test_frozen_parameters_neither_move_nor_decay_nor_count_in_the_norm(tmp_path):
    model = {**SMOOTH_MLP, "freeze": ["1.*", "4.bias"]}
    experiment = Experiment(tmp_path, model, DATA, ({**ADAMW, "weight_decay": 2}, 20), batch=16)
    run = experiment.launch(workers=2)
    experiment.assert_matches(run)
    unmoved = {name for name, change in experiment.changes(run).items() if not change.any()}
    assert unmoved == {"1.weight", "1.bias", "4.bias"}


def test_clipping_scales_only_gradients_above_the_limit(tmp_path):
    experiment = Experiment(tmp_path, SMOOTH_MLP, DATA, (SGD, 20), batch=16, clip_norm=0.65)
    assert min(experiment.reference.grad_norm) < 0.6 < 0.7 < max(experiment.reference.grad_norm)
    check(experiment, 1, 2, 3)


def test_clipping_counts_tied_weights_once(tmp_path):
    data = tokens(40, GPT2["context"], GPT2["vocab"])
    experiment = Experiment(tmp_path, GPT2, data, (SGD, 10), batch=5, clip_norm=0.25)
    assert min(experiment.reference.grad_norm) > 0.25
    check(experiment, 1, 2)


@pytest.mark.parametrize("outputs", [1, 5])
@pytest.mark.parametrize("loss", ["mse", "binary_cross_entropy"])
def test_elementwise_loss(tmp_path, loss, outputs):
    random = np.random.default_rng(0)
    inputs = random.standard_normal((90, 12), dtype=np.float32)
    targets = inputs @ random.standard_normal((12, outputs), dtype=np.float32)
    if loss == "binary_cross_entropy":
        targets = (targets > 0).astype(np.float32)
    data, eval_data = Arrays(inputs, targets).split(71)
    model = sequential(linear(16), "tanh", linear(outputs))
    options = {"eval_data": eval_data, "batch": 16, "loss": loss}
    check(Experiment(tmp_path, model, data, (SGD, 20), **options), 1, 3)


@pytest.mark.parametrize("split", [{}, {"micro_batch": 4}], ids=["whole", "micro-batches"])
def test_ignored_targets_are_not_counted(tmp_path, split):
    whole = images(150, (1, 8, 8))
    # The first worker, or the first two micro-batches, of the first step have no target at all.
    whole.targets[:8] = IGNORED
    whole.targets[::3] = IGNORED
    data, eval_data = whole.split(109)
    options = {"eval_data": eval_data, "batch": 16, **split}
    check(Experiment(tmp_path, SMOOTH_MLP, data, (SGD, 20), **options), 1, 2, 3)


@pytest.mark.parametrize("micro_batch", [8, 13], ids=["even", "ragged"])
def test_batch_norm_takes_statistics_per_micro_batch_and_folds_them_in_order(tmp_path, micro_batch):
    # An epoch's last batch has 21 samples, so its last micro-batch differs again.
    data, eval_data = images(140, (1, 12, 12)).split(117)
    options = {"eval_data": eval_data, "batch": 32, "micro_batch": micro_batch}
    check(Experiment(tmp_path, BATCH_NORM_CNN, data, BATCH_NORM_SETTING, **options), 1, 2, 3)


def test_gpt2_accumulates_over_ragged_micro_batches(tmp_path):
    data = tokens(40, 16, GPT2["vocab"])
    check(Experiment(tmp_path, GPT2, data, TRANSFORMER_SETTING, batch=8, micro_batch=3), 1, 2)
