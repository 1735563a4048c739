"""ONNX Runtime gives our logits for what `trainctl export --to onnx` writes."""

import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from safetensors.numpy import load_file
from torch.nn import functional

import models
from commands import logits_of, run_command, trainctl, write_lines
from experiment import Experiment
from families import SMALL_MODELS, FineTuning, save_small_model
from peer.data import Arrays, images, tokens
from peer.runs import launch
from stand_ins import save_chat_model, save_text_encoder

BRIEFLY = ({"type": "sgd", "lr": 0.01}, 2)
ONE_WORKER = {"cluster": {"workers": 1, "device": "cpu"}}
ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/onnx-export.md").read_text()


class Exported:
    def __init__(self, run, *flags):
        self.file = run.folder.with_name(f"{run.folder.name}{''.join(flags)}.onnx")
        trainctl("export", run.folder, "--to", "onnx", "--out", self.file, *flags)
        onnx.checker.check_model(self.file, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.file, options)
        self.shapes = {port.name: port.shape for port in self.session.get_inputs()}

    def __call__(self, fields):
        feed = {}
        for name in self.shapes:
            field = np.asarray(fields[name if name in fields else "inputs"])
            feed[name] = field.astype(np.int64) if field.dtype.kind == "i" else field
        return self.session.run(["logits"], feed)[0]

    def assert_gives(self, logits, fields):
        assert len(logits) >= 3
        for count in (1, 2, len(logits)):
            theirs = self({name: field[:count] for name, field in fields.items()})
            np.testing.assert_allclose(theirs, logits[:count], rtol=0, atol=1e-4)


def assert_gives_our_logits(run):
    exported, ours = Exported(run), logits_of(run.folder)
    exported.assert_gives(ours["logits"], ours)
    return exported, ours


def tuned(folder, name, **keys):
    source = save_small_model(name, folder / "model")
    job = FineTuning(folder, SMALL_MODELS[name][0], source, **keys).job
    return launch({**job, **ONE_WORKER, "train": {**job["train"], "steps": 2}}, folder / "run")


def language_model(folder, model, length=32):
    data, held_out = tokens(11, length, model["vocab"]).split(8)
    return Experiment(folder, model, data, BRIEFLY, eval_data=held_out, batch=4)


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_each_pretrained_family(tmp_path, name):
    exported, _ = assert_gives_our_logits(tuned(tmp_path, name))
    assert all(shape[0] == "batch" for shape in exported.shapes.values())


@pytest.mark.parametrize("name", ["gpt2", "llama3", "bert"])
def test_lora_with_its_base(tmp_path, name):
    assert_gives_our_logits(tuned(tmp_path, name, lora={"rank": 4, "alpha": 400}))


@pytest.mark.parametrize("model", [models.GPT2, models.LLAMA], ids=["gpt2", "llama"])
def test_a_built_in_language_model_takes_any_length_and_needs_no_data(tmp_path, model):
    run = language_model(tmp_path, {**model, "dropout": 0.1} if model is models.GPT2 else model)
    run = run.launch()
    ours = logits_of(run.folder)
    (tmp_path / "train.bin").unlink()
    exported = Exported(run)
    assert exported.shapes == {"input_ids": ["batch", "length"]}
    assert exported.session.get_outputs()[0].shape == ["batch", "length", model["vocab"]]
    for length in (1, 7, model["context"]):
        exported.assert_gives(ours["logits"][:, :length], {"inputs": ours["inputs"][:, :length]})
    weights = {
        t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(exported.file).graph.initializer
    }
    np.testing.assert_equal(weights, load_file(run.weights))


def test_a_context_too_short_to_vary_keeps_the_length_of_the_job(tmp_path):
    run = language_model(tmp_path, {**models.GPT2, "context": 3}, length=3).launch()
    assert assert_gives_our_logits(run)[0].shapes == {"input_ids": ["batch", 3]}


@pytest.mark.parametrize(
    "model",
    [models.SMOOTH_MLP, models.RELU_CNN, models.BATCH_NORM_CNN, models.resnet(18, "small")],
    ids=["mlp", "cnn", "batch-norm", "resnet"],
)
def test_a_built_in_image_model(tmp_path, model):
    data, held_out = images(13, (3, 12, 12)).split(8)
    experiment = Experiment(tmp_path, model, data, BRIEFLY, eval_data=held_out, batch=4)
    run = experiment.launch()
    exported = Exported(run)
    assert exported.shapes == {"inputs": ["batch", 3, 12, 12]}
    inputs, targets = held_out.batch(0, len(held_out))
    with torch.no_grad():
        exported.assert_gives(experiment.load(run).eval()(inputs), {"inputs": inputs})
    loss = functional.cross_entropy(torch.tensor(exported({"inputs": inputs})), targets)
    assert run.events("eval")[-1]["loss"] == pytest.approx(loss.item(), abs=1e-4)


def text_run(folder, lines, **data):
    file = write_lines(folder / "lines.jsonl", lines)
    job = {
        "model": {"type": "pretrained", "from": str(folder / "model")},
        "data": {"format": "jsonl", "train": file, "eval": file, "length": 16, **data},
        "train": {"batch": 2, "steps": 1},
    }
    return launch(job | ONE_WORKER, folder / "run")


def test_a_classifier_of_text_takes_a_mask_and_rows_without_their_padding(tmp_path):
    save_text_encoder(tmp_path / "model")
    run = text_run(tmp_path, [{"text": "a " * (i + 1), "label": "ab"[i % 2]} for i in range(4)])
    exported, ours = assert_gives_our_logits(run)
    assert list(exported.shapes) == ["input_ids", "attention_mask"]
    longest = ours["attention_mask"].sum(1).max()
    assert longest < 16
    shorter = {name: ours[name][:, :longest] for name in ("inputs", "attention_mask")}
    exported.assert_gives(ours["logits"], shorter)


def test_a_model_trained_on_packed_rows_takes_plain_ones(tmp_path):
    save_chat_model(tmp_path / "model")
    run = text_run(tmp_path, [{"text": f"{i} or"} for i in range(20)], pack=True)
    exported, ours = Exported(run), logits_of(run.folder)
    assert list(exported.shapes) == ["input_ids"]
    last = ours["segment_ids"][0] == ours["segment_ids"][0].max()
    assert not last[0]
    theirs = exported({"inputs": ours["inputs"][:1, last]})
    np.testing.assert_allclose(theirs, ours["logits"][:1, last], rtol=0, atol=1e-4)


def file_run(folder, model, data):
    files = data.save(folder / "data")
    job = {
        "model": model,
        "data": {"format": "npy", "train": files, "eval": files},
        "train": {"batch": 4, "steps": 2},
    }
    return launch(job | ONE_WORKER, folder / "run")


def test_a_traced_model_that_divides_by_the_size_of_its_batch(tmp_path):
    data = Arrays(np.random.default_rng(0).normal(size=(8, 4)).astype("f4"), np.arange(8) % 3)
    path = str(ROOT / "engine/portable/testdata/format-1")
    run = file_run(tmp_path, {"type": "traced", "path": path}, data)
    exported = Exported(run)
    for count in (8, 3):
        data.split(count)[0].save(tmp_path / "data")
        ours = logits_of(run.folder)
        np.testing.assert_allclose(exported(ours), ours["logits"], rtol=0, atol=1e-4)


class Miscellany(torch.nn.Module):
    """Has the ops that no built-in model does."""

    def __init__(self):
        super().__init__()
        self.up = torch.nn.ConvTranspose2d(2, 4, 3, stride=2, padding=1, output_padding=1, groups=2)
        self.head = torch.nn.Linear(6, 3)

    def forward(self, x):
        y = functional.pad(self.up(x), (1, 0, 0, 1), mode="reflect")[:, :, ::2, 1::2]
        y = functional.softplus(y).flatten(2).cumsum(2).softmax(1)
        best = y.argmax(1)
        votes = torch.zeros_like(y[:, 0, :6]).scatter_add(1, best, y[:, 1])
        votes = votes + y[:, 2, :6].scatter(1, best, y[:, 3])
        chosen = y.gather(1, best[:, None])[:, 0, :6]
        odd = (chosen > 0.27) & ~(votes > 1.5) | (best[:, :6] == 0)
        return self.head(torch.where(odd, votes, chosen.erf()) + y.amax(1)[:, -6:])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Constant folding")
def test_an_imported_model(tmp_path):
    torch.manual_seed(0)
    torch.onnx.export(
        Miscellany().eval(),
        (torch.zeros(2, 2, 3, 4),),
        tmp_path / "source.onnx",
        dynamo=False,
        input_names=["inputs"],
        dynamic_axes={"inputs": {0: "batch"}},
    )
    data = Arrays(np.random.default_rng(0).normal(size=(8, 2, 3, 4)).astype("f4"), np.arange(8) % 3)
    run = file_run(tmp_path, {"type": "onnx", "path": str(tmp_path / "source.onnx")}, data)
    exported, _ = assert_gives_our_logits(run)
    ops = {node.op_type for node in onnx.load(exported.file).graph.node}
    assert ops >= {"Erf", "ScatterND", "ScatterElements", "ArgMax", "ReduceMax"}


def test_it_takes_a_step_and_overwrites_nothing(tmp_path):
    job = language_model(tmp_path, models.GPT2).job | ONE_WORKER
    first = launch({**job, "train": {**job["train"], "steps": 1}}, tmp_path / "first")
    run = launch({**job, "checkpoint": {"every": 1}}, tmp_path / "run")
    exported, ours = Exported(run, "--step", "1"), logits_of(first.folder)
    exported.assert_gives(ours["logits"], ours)
    assert np.abs(Exported(run)(ours) - exported(ours)).max() > 1e-3

    before = {file: file.read_bytes() for file in tmp_path.glob("*.onnx*")}
    for flags, message in (
        (["--out", exported.file], "exists, and is left as it is"),
        (["--out", tmp_path / "nowhere/model.onnx"], "there is no folder"),
        (["--out", tmp_path / "new.onnx", "--merge"], "does not take --merge"),
    ):
        assert message in trainctl("export", run.folder, "--to", "onnx", *flags, code=2).stderr
    assert {file: file.read_bytes() for file in tmp_path.glob("*.onnx*")} == before


def test_the_guide(tmp_path):
    job = ROOT / "examples/byte-gpt/job.yaml"
    trainctl("launch", job, "train.steps=1", "train.eval_samples=1", cwd=tmp_path)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", GUIDE, re.DOTALL)
    assert len(blocks) == 2
    for language, code in blocks:
        shell = ["bash", "-e"] if language == "sh" else [sys.executable]
        printed = run_command(*shell, "-c", code, cwd=tmp_path).stdout
    assert printed == "(1, 9, 256)\n"
