"""Files that PyTorch exports train with its losses, and bad ones are refused with their cause."""

import functools
import json
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import load_file
from torch import nn

from commands import trainctl, write_job
from families import LAYOUTS, SMALL_MODELS, TEXTS, FineTuning, save_small_model
from peer.runs import launch


class Logits(nn.Module):
    """Its parameters have the names of the model's own."""

    def __init__(self, model):
        super().__init__()
        self._modules.update(model._modules)
        self.__dict__["whole"] = model

    def forward(self, inputs, attention_mask=None):
        options = {} if attention_mask is None else {"attention_mask": attention_mask}
        return self.whole.forward(inputs, **options).logits


def export_onnx(model, inputs, path, any_batch=True, **options):
    options = {"dynamo": True, "optimize": False, "verbose": False, **options}
    if any_batch:
        options["dynamic_shapes"] = [{0: "batch"}] * len(inputs)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), inputs, path, **options)
    return path


@pytest.fixture(scope="module")
def imports(tmp_path_factory):
    @functools.cache
    def make(name):
        folder, kind = tmp_path_factory.mktemp(name), SMALL_MODELS[name][0]
        tuning = FineTuning(folder, kind, save_small_model(name, folder / "model"), side=32)
        tuning.start.config.use_cache = False
        first = tuning.data.batch(0, 2)[0]
        inputs = (first, (first != 0).long()) if kind is TEXTS else (first,)
        path = export_onnx(Logits(tuning.start.eval()), inputs, folder / "model.onnx")
        tuning.job["model"] = {"type": "onnx", "path": str(path)}
        return tuning

    return make


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["gpt2", "llama", "bert", "vit", "resnet"])
def test_an_exported_model_has_the_losses_of_pytorch(imports, name, layout):
    tuning = imports(name)
    workers, parallel = LAYOUTS[layout]
    run = tuning.launch(workers, **parallel)
    tuning.assert_losses_match(run)
    trained = tuning.reference.model.eval()
    theirs = trained.state_dict()
    for key, ours in load_file(run.weights).items():
        if "running" in key:
            torch.testing.assert_close(ours, theirs[key], rtol=1e-3, atol=1e-5)
    inputs, targets = tuning.eval_data.batch(0, len(tuning.eval_data))
    loss = nn.functional.cross_entropy(trained(inputs).logits.flatten(0, -2), targets.flatten())
    assert run.events("eval")[-1]["loss"] == pytest.approx(loss.item(), rel=1e-3)
    evaluated = json.loads(trainctl("eval", run.folder, "--json").stdout)
    assert evaluated["loss"] == pytest.approx(run.events("eval")[-1]["loss"], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "fused"), [("gpt2", ["attention", "gelu_tanh"]), ("llama", ["attention", "rms_norm"])]
)
def test_what_a_file_spells_out_runs_as_single_ops(imports, tmp_path, name, fused):
    result = trainctl("plan", write_job(tmp_path, **imports(name).job), "--dot")
    assert "optimized" not in result.stderr
    assert "softmax" not in result.stdout
    for op in fused:
        assert op in result.stdout


def job_for(folder, model, arrays=None, **keys):
    """`arrays` are the inputs, by name."""
    random = np.random.default_rng(0)
    arrays = arrays or {"inputs": random.normal(size=(12, 4)).astype(np.float32)}
    for name, array in {**arrays, "targets": np.arange(12) % 3}.items():
        np.save(folder / f"{name}.npy", array)
    files = {"inputs": {name: str(folder / f"{name}.npy") for name in arrays}}
    data = {"format": "npy", "shuffle": False}
    data["train"] = {**files, "targets": str(folder / "targets.npy")}
    return {
        "model": {"type": "onnx", "path": str(model)},
        "data": data,
        "train": {"batch": 5, "steps": 3},
        "optimizer": {"type": "sgd", "lr": 0.1},
        "cluster": {"workers": 1, "device": "cpu"},
        **keys,
    }


def refusal(folder, model, arrays=None):
    error = trainctl("launch", write_job(folder, **job_for(folder, model, arrays)), code=2).stderr
    assert not (folder / "run").exists()
    return error


def losses_in_pytorch(model, arrays):
    optimizer = torch.optim.SGD(model.train().parameters(), lr=0.1)
    losses = []
    for rows in torch.arange(12).split(5):
        outputs = model(*(torch.tensor(array)[rows] for array in arrays.values()))
        loss = nn.functional.cross_entropy(outputs, rows % 3)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.kinds, self.conv, self.norm = (
            nn.Embedding(5, 12),
            nn.Conv1d(2, 3, 3),
            nn.BatchNorm1d(3),
        )
        self.head = nn.Linear(12, 3)

    def forward(self, signal, kind):
        features = torch.tanh(self.norm(self.conv(signal))).view(signal.shape[0], -1)
        return self.head(features + self.kinds(kind))


@pytest.mark.parametrize(
    "options",
    [{}, {"any_batch": False}, {"any_batch": False, "dynamo": False, "do_constant_folding": False}],
    ids=["dynamic", "saved-for-one-sample", "older-exporter"],
)
def test_several_inputs_train_on_batches_of_any_size(tmp_path, options):
    torch.manual_seed(0)
    model = TwoInputs()
    arrays = {"signal": torch.randn(12, 2, 6).numpy(), "kind": np.arange(12) % 5}
    first = tuple(torch.tensor(array[: 1 if options else 2]) for array in arrays.values())
    path = export_onnx(model, first, tmp_path / "m.onnx", input_names=list(arrays), **options)
    job = job_for(tmp_path, path, arrays, cluster={"workers": 2, "device": "cpu"})
    run = launch({**job, "parallel": {"data": 2}}, tmp_path / "run", timeout=120)
    assert run.series("loss") == pytest.approx(losses_in_pytorch(model, arrays), rel=1e-4)
    torch.testing.assert_close(load_file(run.weights)["norm.running_var"], model.norm.running_var)


class Sequences(nn.Module):
    """The encoder's layers start as equal copies, which the older exporter saves as one."""

    def __init__(self):
        super().__init__()
        self.tokens, self.head = nn.Embedding(9, 8), nn.Linear(4, 3)
        layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.lstm = nn.LSTM(8, 3, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(6, 4, batch_first=True)

    def forward(self, x):
        return self.head(self.gru(self.lstm(self.encoder(self.tokens(x)))[0])[0][:, -1])


class Pictures(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(1, 4, 3, padding=1, padding_mode="reflect")
        self.wide = nn.Conv2d(4, 4, 3, dilation=2, padding=2, groups=4)
        self.norm, self.up = nn.GroupNorm(2, 4), nn.ConvTranspose2d(4, 4, 2, 2)
        self.head = nn.Linear(12, 3)

    def forward(self, x):
        fine = nn.functional.silu(self.norm(self.stem(x)))
        coarse = self.wide(nn.functional.max_pool2d(fine, 2))
        smooth = nn.functional.interpolate(coarse, scale_factor=2, mode="bilinear")
        joined = nn.functional.hardswish(torch.cat([fine, self.up(coarse), smooth], 1))
        return self.head(joined.mean((2, 3)))


@pytest.mark.parametrize("kind", [Sequences, Pictures])
@pytest.mark.parametrize("dynamo", [True, False])
def test_other_layers_train_on_every_layout(tmp_path, kind, dynamo):
    torch.manual_seed(0)
    model = kind()
    x = torch.randn(12, 1, 8, 8) if kind is Pictures else torch.randint(0, 9, (12, 6))
    older = {"dynamo": False, "do_constant_folding": False, "dynamic_axes": {"x": {0: "batch"}}}
    options = {"input_names": ["x"], **({} if dynamo else older)}
    path = export_onnx(model, (x[:2],), tmp_path / "m.onnx", any_batch=dynamo, **options)
    job = job_for(tmp_path, path, {"x": x.numpy()})
    losses = losses_in_pytorch(model, {"x": x.numpy()})
    for name, (workers, parallel) in LAYOUTS.items():
        job["cluster"]["workers"] = workers
        run = launch({**job, "parallel": parallel}, tmp_path / name, timeout=120)
        assert run.series("loss") == pytest.approx(losses, rel=1e-4), name


def test_a_file_that_was_optimized_gets_a_warning_with_the_call_that_works(tmp_path):
    model = nn.Sequential(nn.Conv1d(1, 3, 4), nn.BatchNorm1d(3), nn.Flatten())
    path = export_onnx(model, (torch.ones(2, 1, 4),), tmp_path / "m.onnx", optimize=True)
    job = job_for(tmp_path, path, {"inputs": np.ones((12, 1, 4), np.float32)})
    result = trainctl("launch", write_job(tmp_path, **job))
    assert "optimize=False" in result.stdout + result.stderr


def save_graph(path, nodes, batch="n", functions=(), **options):
    """From x, of four features, and the weight w, to y."""
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, 4])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.eye(4, dtype=np.float32), "w")],
    )
    onnx.save(helper.make_model(graph, functions=functions), path, **options)
    return path


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], f"to {output}", **attributes)


PRODUCT = node("MatMul", "x w", "y")


def test_nodes_may_be_out_of_order_and_in_functions(tmp_path):
    body = node("LeakyRelu", "a", "b")
    body.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    body.attribute[0].ref_attr_name = "slope"
    function = helper.make_function("own", "Leak", ["a"], ["b"], [body], [], ["slope"])
    called = [node("Leak", "h", "y", domain="own", slope=0.5), node("MatMul", "x w", "h")]
    plain = [node("MatMul", "x w", "h"), node("LeakyRelu", "h", "y", alpha=0.5)]
    ours, theirs = (
        launch(job_for(tmp_path, path), tmp_path / path.stem, timeout=120).series("loss")
        for path in (
            save_graph(tmp_path / "called.onnx", called, functions=[function]),
            save_graph(tmp_path / "plain.onnx", plain),
        )
    )
    assert ours == theirs


def test_dropout_drops_in_training_whatever_its_flag(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("Dropout", "h", "y")]
    dropped, plain = (
        launch(job_for(tmp_path, path), tmp_path / path.stem, timeout=120).series("loss")
        for path in (
            save_graph(tmp_path / "a.onnx", nodes),
            save_graph(tmp_path / "b.onnx", [PRODUCT]),
        )
    )
    assert dropped[0] != pytest.approx(plain[0], rel=1e-2)


def test_dropout_on_merged_axes_does_not_depend_on_the_micro_batch(tmp_path):
    nodes = [
        node("Constant", "", "pairs", value_ints=[-1, 2]),
        node("Constant", "", "rows", value_ints=[-1, 4]),
        node("MatMul", "x w", "h"),
        node("Reshape", "h pairs", "merged"),
        node("Dropout", "merged", "dropped"),
        node("Reshape", "dropped rows", "y"),
    ]
    job = job_for(tmp_path, save_graph(tmp_path / "m.onnx", nodes))
    whole = launch(job, tmp_path / "whole", timeout=120)
    job["train"]["micro_batch"] = 2
    parts = launch(job, tmp_path / "parts", timeout=120)
    assert parts.series("loss") == pytest.approx(whole.series("loss"), rel=1e-5)


def test_one_message_lists_every_unsupported_operator_with_a_node(tmp_path):
    nodes = [node("Loop", "x w w", "a"), node("Own", "a", "b", domain="my"), node("Det", "b", "y")]
    error = refusal(tmp_path, save_graph(tmp_path / "m.onnx", nodes))
    for part in ('"Loop" in node "to a"', '"my.Own" in node "to b"', '"Det" in node "to y"'):
        assert part in error


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("Add", "x y", "h"), node("MatMul", "h w", "y")], "has a cycle"),
        ([node("MatMul", "lost w", "y")], 'reads "lost", which nothing makes'),
        ([node("MatMul", "x w", "h")], 'no node makes its output "y"'),
        ([PRODUCT, PRODUCT], 'defines "y" twice'),
        ([node("Reshape", "w x", "y")], "may depend only on shapes"),
        ([node("Concat", "x w", "y", axis=7)], 'Concat in node "to y"'),
    ],
)
def test_a_graph_that_makes_no_sense_is_refused(tmp_path, nodes, cause):
    assert cause in refusal(tmp_path, save_graph(tmp_path / "m.onnx", nodes))


def test_a_file_for_one_batch_size_that_mixes_its_samples_is_refused(tmp_path):
    nodes = [node("Softmax", "x", "h", axis=0), node("MatMul", "h w", "y")]
    assert "dynamic first axis" in refusal(
        tmp_path, save_graph(tmp_path / "m.onnx", nodes, batch=1)
    )


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    whole = save_graph(tmp_path / "m.onnx", [PRODUCT]).read_bytes()
    for size in [0, 2, 20, len(whole) // 2, len(whole) - 6, len(whole) - 1]:
        (tmp_path / "m.onnx").write_bytes(whole[:size])
        assert "truncated" in refusal(tmp_path, tmp_path / "m.onnx")


def test_inputs_that_do_not_fit_are_named(tmp_path):
    path = save_graph(tmp_path / "m.onnx", [PRODUCT])
    rows = np.ones((12, 4), np.float32)
    assert "samples of [4], but the data's are [3]" in refusal(tmp_path, path, {"x": rows[:, :3]})
    assert "the data's are {a, b}" in refusal(tmp_path, path, {"a": rows, "b": rows})


@pytest.mark.parametrize("location", ["../weights", "ABSOLUTE", "link", "cut"])
def test_external_data_must_be_whole_and_in_the_folder(tmp_path, location):
    folder = tmp_path / "model"
    folder.mkdir()
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    path = save_graph(folder / "m.onnx", [PRODUCT], **options)
    (folder / "cut").write_bytes((folder / "weights").read_bytes()[:-1])
    (folder / "weights").rename(tmp_path / "weights")
    (folder / "link").symlink_to(tmp_path / "weights")
    model = onnx.load(path, load_external_data=False)
    entry = next(e for e in model.graph.initializer[0].external_data if e.key == "location")
    entry.value = location.replace("ABSOLUTE", str(tmp_path / "weights"))
    path.write_bytes(model.SerializeToString())
    assert ("truncated" if location == "cut" else "outside") in refusal(tmp_path, path)
