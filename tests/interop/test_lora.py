"""LoRA trains as it does in PEFT, which then loads the adapter."""

import copy
import functools

import pytest
from peft import PeftModel
from safetensors.torch import load_file

from commands import export, trainctl
from families import LAYOUTS, SMALL_MODELS, FineTuning, load, save_small_model
from peer.runs import launch

LORA = {
    "gpt2": {"rank": 4},
    "llama3": {"rank": 4, "alpha": 12},
    "qwen3": {"rank": 2, "targets": ["q_proj", "mlp.down_proj"]},
    "bert": {"rank": 4, "targets": ["query", "value"]},
    "vit": {"rank": 4},
}


@pytest.fixture(scope="module")
def tunings(tmp_path_factory):
    """PEFT starts from the adapter that Lockstep draws."""

    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        source = save_small_model(name, folder / "model")
        tuning = FineTuning(folder, SMALL_MODELS[name][0], source, lora=LORA[name])
        unchanged = export(launch({**tuning.job, "optimizer": {"lr": 0}}, folder / "start"))
        tuning.start = with_adapter(tuning, unchanged, is_trainable=True)
        return tuning

    return make


def with_adapter(tuning, adapter, **options):
    base = load(tuning.kind, tuning.folder / "model")
    return tuning.prepared(PeftModel.from_pretrained(base, adapter, **options))


@pytest.mark.filterwarnings("error:Found missing adapter keys")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", LORA)
def test_losses_are_those_of_peft_and_both_exports_give_our_logits(tunings, name, layout):
    tuning = tunings(name)
    workers, parallel = LAYOUTS[layout]
    run = tuning.launch(workers, **parallel)
    tuning.assert_losses_match(run)
    adapter = export(run)
    assert all(tensor.any() for tensor in load_file(adapter / "adapter_model.safetensors").values())
    tuning.assert_logits_match(run, with_adapter(tuning, adapter))
    tuning.assert_logits_match(run, tuning.prepared(load(tuning.kind, export(run, "--merge"))))


def test_frozen_weights_have_no_state_and_are_not_saved_but_a_resume_finds_them(tunings):
    tuning = tunings("llama3")
    job = {**tuning.job, "cluster": {"workers": 2}, "parallel": {"data": 2, "shard": "all"}}
    run = launch({**job, "train": {**job["train"], "steps": 7}}, tuning.folder / "resumed")
    for file in run.folder.rglob("*.safetensors"):
        assert all(".lora_" in name for name in load_file(file)), file
    trainctl("launch", run.folder.with_suffix(".yaml"), "train.steps=20", "parallel={tensor: 2}")
    tuning.assert_losses_match(run)


@pytest.mark.parametrize("method", ["one_bit", "power_sgd", "block_momentum", "diloco", "async"])
def test_a_sync_method_trains_the_adapters_and_leaves_the_base_as_it_was(tunings, method):
    tuning = tunings("llama3")
    job = {**tuning.job, "cluster": {"workers": 2}, "sync": {"type": method}}
    if method in ("one_bit", "power_sgd"):
        job["sync"]["warmup"] = 2
    run = launch(job, tuning.folder / method)
    adapter = export(run)
    assert all(tensor.any() for tensor in load_file(adapter / "adapter_model.safetensors").values())
    tuning.assert_logits_match(run, with_adapter(tuning, adapter))


def test_targets_have_the_names_that_transformers_shows_and_not_those_in_its_files(tunings):
    job = copy.deepcopy(tunings("vit").job)
    job["model"]["lora"]["targets"] = ["layers.1.attention.q_proj"]
    adapter = export(launch(job, tunings("vit").folder / "targeted"))
    assert with_adapter(tunings("vit"), adapter).targeted_module_names == [
        "vit.layers.1.attention.q_proj"
    ]


def test_a_target_that_is_no_layer_is_answered_with_those_that_are(tunings):
    job = copy.deepcopy(tunings("gpt2").job)
    job["model"]["lora"]["targets"] = "q_proj"
    with pytest.raises(RuntimeError, match=r"(?s)exited with 2.*q_proj.*c_attn, c_fc, c_proj"):
        launch(job, tunings("gpt2").folder / "refused")
