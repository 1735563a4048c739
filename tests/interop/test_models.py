"""Each kind of model trains as it does in PyTorch, on any number of workers."""

import functools
import shutil

import pytest
import torch
from safetensors.torch import load_file
from transformers import GPT2LMHeadModel

from experiment import Experiment, gpt2_config
from models import BATCH_NORM_CNN, GPT2, LLAMA, MLP, RELU_CNN, resnet
from peer.data import images, tokens
from peer.settings import BATCH_NORM_SETTING, RELU_SETTING, RESNET_SETTING, TRANSFORMER_SETTING

# No batch divides among three workers, and each epoch ends with a short one.
DIGITS = images(304, (1, 28, 28)).split(203)
CASES = {
    "mlp": (MLP, DIGITS, RELU_SETTING, 32),
    "relu-cnn": (RELU_CNN, DIGITS, RELU_SETTING, 32),
    "batch-norm-cnn": (BATCH_NORM_CNN, DIGITS, BATCH_NORM_SETTING, 32),
    "gpt2": (GPT2, tokens(74, 24, GPT2["vocab"]).split(61), TRANSFORMER_SETTING, 8),
    "llama": (LLAMA, tokens(74, 24, LLAMA["vocab"]).split(61), TRANSFORMER_SETTING, 8),
    "tied-llama": (
        {**LLAMA, "tie_embeddings": True},
        tokens(74, 24, LLAMA["vocab"]).split(61),
        TRANSFORMER_SETTING,
        8,
    ),
    "resnet18": (resnet(18, "small"), images(59, (3, 32, 32)).split(48), RESNET_SETTING, 16),
    "resnet18-gradient": (
        resnet(18, "small"),
        (images(16, (3, 32, 32)), None),
        ({"type": "sgd", "lr": 1}, 1),
        16,
    ),
}


@pytest.fixture(scope="module")
def experiments(tmp_path_factory):
    """Makes each case once, so that PyTorch trains it once for all worker counts."""

    @functools.cache
    def make(name):
        model, (data, eval_data), setting, batch = CASES[name]
        folder = tmp_path_factory.mktemp(name)
        return Experiment(folder, model, data, setting, eval_data=eval_data, batch=batch)

    return make


@pytest.fixture(scope="module")
def trained(experiments, workers):
    return functools.cache(lambda name: (experiments(name), experiments(name).launch(workers)))


@pytest.mark.parametrize("name", ["mlp", "relu-cnn", "batch-norm-cnn", "gpt2", "llama", "resnet18"])
def test_losses_match(trained, name):
    experiment, run = trained(name)
    experiment.assert_losses_match(run)


@pytest.mark.parametrize("name", ["mlp", "relu-cnn", "batch-norm-cnn", "gpt2", "llama"])
def test_gradient_norms_and_final_weights_match(trained, name):
    experiment, run = trained(name)
    experiment.assert_matches(run)


@pytest.mark.parametrize("name", ["mlp", "relu-cnn", "batch-norm-cnn", "gpt2", "llama", "resnet18"])
def test_pytorch_finds_the_reported_loss_and_accuracy(trained, name):
    experiment, run = trained(name)
    experiment.assert_evaluation_matches(run)


@pytest.mark.parametrize("name", ["mlp", "batch-norm-cnn", "gpt2", "tied-llama", "resnet18"])
def test_losses_match_under_every_strategy_at_once(experiments, name):
    run = experiments(name).launch(8, data=2, tensor=2, pipeline=2, shard="all", recompute=True)
    experiments(name).assert_losses_match(run)
    experiments(name).assert_evaluation_matches(run)


def test_resnet18_first_gradient_is_within_three_percent(trained):
    experiment, run = trained("resnet18-gradient")
    # One step of plain SGD at a rate of 1 subtracts the gradient itself.
    ours = torch.cat([change.flatten() for change in experiment.changes(run).values()])
    theirs = torch.cat([p.grad.flatten() for p in experiment.reference.model.parameters()])
    assert (ours - theirs).norm() <= 0.03 * theirs.norm()


def test_transformers_loads_gpt2_and_ties_its_head_again(trained, tmp_path):
    _, run = trained("gpt2")
    saved = load_file(run.weights)
    assert "lm_head.weight" not in saved
    gpt2_config(GPT2).save_pretrained(tmp_path)
    shutil.copy(run.weights, tmp_path)
    model, report = GPT2LMHeadModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert torch.equal(model.lm_head.weight, saved["transformer.wte.weight"])


@pytest.mark.parametrize(
    ("depth", "parameters"), [(18, 11_689_512), (34, 21_797_672), (50, 25_557_032)]
)
def test_imagenet_resnets_have_torchvisions_shapes_and_first_loss(tmp_path, depth, parameters):
    model = {**resnet(depth, "imagenet"), "classes": 1000}
    setting = (RESNET_SETTING[0], 1)
    experiment = Experiment(tmp_path, model, images(6, (3, 64, 64)), setting, batch=6)
    run = experiment.launch()
    experiment.assert_losses_match(run)
    # The counts are those that torchvision publishes.
    assert sum(p.numel() for p in experiment.load(run).parameters()) == parameters
