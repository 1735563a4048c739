"""Each family trains as it does in transformers, which then loads the result."""

import functools
import json

import pytest
import torch
from safetensors.torch import load_file

from commands import export, from_hub, trainctl
from families import (
    LANGUAGE,
    LAYOUTS,
    LLAMA3_ROPE,
    PICTURES,
    SMALL_MODELS,
    TEXTS,
    FineTuning,
    edit_config,
    load,
    save_small_model,
)
from peer.runs import launch


@pytest.fixture(scope="module")
def tunings(tmp_path_factory):
    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        return FineTuning(folder, SMALL_MODELS[name][0], save_small_model(name, folder / "model"))

    return make


def assert_trains_and_exports(tuning, layout):
    workers, parallel = LAYOUTS[layout]
    run = tuning.launch(workers, **parallel)
    tuning.assert_losses_match(run)
    exported = tuning.prepared(load(tuning.kind, export(run)))
    tuning.assert_logits_match(run, exported)
    inputs, targets = tuning.eval_data.batch(0, len(tuning.eval_data))
    logits = exported(inputs).logits.flatten(0, -2)
    loss = torch.nn.functional.cross_entropy(logits, targets.flatten()).item()
    assert run.events("eval")[-1]["loss"] == pytest.approx(loss, rel=1e-4)
    evaluated = json.loads(trainctl("eval", run.folder, "--json").stdout)
    assert evaluated["loss"] == pytest.approx(loss, rel=1e-4)
    return run


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", SMALL_MODELS)
def test_a_small_model_has_the_losses_and_logits_of_transformers(tunings, name, layout):
    assert_trains_and_exports(tunings(name), layout)


@pytest.mark.published
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (LANGUAGE, "openai-community/gpt2"),
        (LANGUAGE, "HuggingFaceTB/SmolLM2-135M-Instruct"),
        (TEXTS, "cross-encoder/ms-marco-MiniLM-L6-v2"),
        (PICTURES, "google/vit-base-patch16-224"),
        (PICTURES, "microsoft/resnet-50"),
    ],
    ids=lambda value: value.split("/")[1] if isinstance(value, str) else "",
)
def test_a_published_model_has_the_losses_and_logits_of_transformers(tmp_path, kind, name):
    source = from_hub(name, "*config.json", "model.safetensors")
    # On smaller batches for batch norm, or at the rate of training from nothing, PyTorch's own
    # losses in f32 and f64 are further apart than the tolerance by the third step.
    if "resnet" in name:
        tuning = FineTuning(tmp_path, kind, source, batch=8, side=224)
    else:
        tuning = FineTuning(tmp_path, kind, source, batch=2)
        tuning.job["optimizer"] = {"type": "adamw", "lr": 2e-5}
    tuning.job["model"]["from"] = name
    for layout in ("one-worker", "sharded"):
        assert_trains_and_exports(tuning, layout).drop_state()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sharded_files_of_half_precision_are_read(tmp_path, dtype):
    source = save_small_model("llama", tmp_path / "model", dtype, max_shard_size="20KB")
    assert len(list(source.glob("*.safetensors"))) > 2
    tuning = FineTuning(tmp_path, LANGUAGE, source)
    tuning.assert_losses_match(tuning.launch())


def test_tied_embeddings_are_stored_once_and_tied_again(tunings):
    run = tunings("llama3").launch()
    folder = export(run)
    for file in (run.weights, folder / "model.safetensors"):
        assert "lm_head.weight" not in load_file(file)
    model = load(LANGUAGE, folder)
    assert model.lm_head.weight is model.model.embed_tokens.weight


def test_rope_theta_is_read_from_the_top_of_an_older_config(tmp_path):
    tuning = FineTuning(tmp_path, LANGUAGE, save_small_model("llama3", tmp_path / "model"))
    scaling = {key: value for key, value in LLAMA3_ROPE.items() if key != "rope_theta"}
    edit_config(tmp_path / "model", rope_parameters=None, rope_theta=500.0, rope_scaling=scaling)
    tuning.assert_losses_match(tuning.launch())


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"rope_parameters": {"rope_type": "yarn", "factor": 2.0}}, "yarn"),
        ({"rope_parameters": {"rope_theta": 1e4, "attention_factor": 2}}, "attention_factor"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"model_type": "mamba"}, "bert, gpt2, llama, qwen2, qwen3, resnet, vit"),
        ({"num_hidden_layers": 3}, "model.layers.2"),
    ],
)
def test_a_setting_that_changes_the_mathematics_is_refused(tmp_path, changes, named):
    tuning = FineTuning(tmp_path, LANGUAGE, save_small_model("qwen2", tmp_path / "model"))
    edit_config(tmp_path / "model", **changes)
    with pytest.raises(RuntimeError, match=f"(?s)exited with 2.*{named}"):
        tuning.launch()


def test_pickled_weights_are_not_loaded(tmp_path):
    tuning = FineTuning(tmp_path, LANGUAGE, save_small_model("gpt2", tmp_path / "model"))
    (tmp_path / "model/model.safetensors").rename(tmp_path / "model/pytorch_model.bin")
    with pytest.raises(RuntimeError, match=r"(?s)exited with 2.*save_pretrained"):
        tuning.launch()


@pytest.mark.parametrize("name", ["../model.safetensors", "{}/model.safetensors"])
def test_an_index_cannot_reach_outside_its_folder(tmp_path, name):
    tuning = FineTuning(tmp_path, LANGUAGE, save_small_model("gpt2", tmp_path / "model"))
    weights = (tmp_path / "model/model.safetensors").rename(tmp_path / "model.safetensors")
    index = {"weight_map": dict.fromkeys(load_file(weights), name.format(tmp_path))}
    (tmp_path / "model/model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(RuntimeError, match=r"(?s)exited with 2.*index\.json"):
        tuning.launch()


def test_other_classes_get_a_new_head_on_the_published_body(tmp_path):
    source = save_small_model("bert", tmp_path / "model")
    tuning = FineTuning(tmp_path, TEXTS, source, classes=5)
    run = launch({**tuning.job, "optimizer": {"lr": 0}}, tmp_path / "run")
    ours, published = load_file(run.weights), load_file(source / "model.safetensors")
    assert ours.pop("classifier.weight").shape == (5, 32)
    assert ours.pop("classifier.bias").shape == (5,)
    assert all(torch.equal(tensor, published[name]) for name, tensor in ours.items())
