"""transformers' models, brought over by from_torch, train as they do in PyTorch."""

import copy
import functools
import re

import pytest
import torch

import lockstep
from families import LAYOUTS, SMALL_MODELS, TEXTS, FineTuning, load, save_small_model
from peer.runs import Run

NAMES = ["gpt2", "llama", "bert", "vit", "resnet"]


class Importing(FineTuning):
    def __init__(self, folder, name):
        kind, source = SMALL_MODELS[name][0], save_small_model(name, folder / "source")
        super().__init__(folder, kind, source, side=32)
        self.job["model"] = {}
        example = self.data.batch(0, 1)[0]
        if kind is TEXTS:
            example = {"input_ids": example, "attention_mask": (example != 0).long()}
        self.module = load(kind, source)
        self.imported = lockstep.from_torch(self.module, example)

    def launch(self, workers=1, **parallel):
        job = {**self.job, "output": self.folder / f"run-{next(self.launches)}"}
        job["cluster"] = {"workers": workers, "device": "cpu"}
        job["parallel"] = parallel or {"data": workers, "shard": "none"}
        run = Run(lockstep.launch(self.imported, job).folder)
        assert set(run.series("workers")) == {workers}
        return run

    def load(self, run):
        """By to_torch, after which the imported model has its first weights again."""
        first = copy.deepcopy(self.imported.state_dict())
        trained = copy.deepcopy(self.imported.to_torch(lockstep.Run(run.folder).weights))
        self.imported.to_torch(first)
        return self.prepared(trained)


@pytest.fixture(scope="module")
def experiments(tmp_path_factory):
    return functools.cache(lambda name: Importing(tmp_path_factory.mktemp(name), name))


@pytest.mark.parametrize("layout", ["one-worker", "sharded", "pipeline"])
@pytest.mark.parametrize("name", NAMES)
def test_losses_match_and_the_weights_load_back(experiments, name, layout):
    experiment, (workers, parallel) = experiments(name), LAYOUTS[layout]
    run = experiment.launch(workers, **parallel)
    experiment.assert_losses_match(run)
    experiment.assert_evaluation_matches(run)
    # A bias of the keys has no gradient but rounding, which AdamW magnifies.
    if name in ("gpt2", "llama"):
        experiment.assert_matches(run)
    # A mask that transformers spells out only for torch.export must not keep attention composed.
    (graphs,) = run.folder.with_suffix(".traced").glob("*/model.json")
    assert ('"softmax"' in graphs.read_text()) == (name == "bert")
    # Nor may reading the padding mask mix the samples of a batch.
    assert not re.search(r'"op": *"gather", *"scope": *"bert"', graphs.read_text())


def test_a_resnets_first_gradient_and_running_statistics_match(experiments):
    experiment = copy.copy(experiments("resnet"))
    vars(experiment).pop("reference", None)
    # One step of plain SGD at a rate of 1 subtracts the gradient itself.
    train = {"steps": 1, "batch": 6, "loss": "cross_entropy"}
    experiment.job = {**experiment.job, "optimizer": {"type": "sgd", "lr": 1}, "train": train}
    run, reference = experiment.launch(2), experiment.reference.model
    ours = torch.cat([change.flatten() for change in experiment.changes(run).values()])
    theirs = torch.cat([p.grad.flatten() for p in reference.parameters()])
    assert (ours - theirs).norm() <= 0.03 * theirs.norm()
    buffers = (dict(model.named_buffers()) for model in (experiment.load(run), reference))
    torch.testing.assert_close(*buffers, rtol=1e-4, atol=1e-5)


def test_it_runs_eagerly_on_other_lengths_and_leaves_the_module_as_it_was(experiments):
    experiment, ids = experiments("gpt2"), torch.arange(21).view(3, 7)
    logits = experiment.imported(lockstep.tensor(ids.numpy())).logits
    assert experiment.module.config.use_cache
    assert not any(part.training for part in experiment.module.modules())
    torch.testing.assert_close(torch.from_dlpack(logits.detach()), experiment.module(ids).logits)
