"""ONNX's own test cases for each operator that can be imported, compiled as a job's graph is."""

import json
import re
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from commands import probe

GUIDE = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
CLAIMED = re.findall(
    r"`(\w+)`", GUIDE.split("## Operators")[1].split("\n#")[0].split("| --- |")[-1]
)
LEFT_OUT = re.findall(r"^\| `(.+?)` \|", GUIDE.split("### Cases left out")[1], re.MULTILINE)


def is_left_out(case):
    return any(re.search(pattern.replace(r"\|", "|"), case.name) for pattern in LEFT_OUT)


def as_array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def with_inputs_as_initializers(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for declared, value in zip(model.graph.input, case.data_sets[0][0], strict=True):
        model.graph.initializer.append(numpy_helper.from_array(as_array(value), declared.name))
    return model


def case_of_sequences():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20]>
        sequences (float[2,3] a, float[2,3] b, int64 place) => (float[] y, float[] z, int64 n) {
            both = SequenceConstruct(a, b, a)
            y = SequenceAt(both, place)
            z = ConcatFromSequence<axis = 1, new_axis = 1>(both)
            n = SequenceLength(both)
        }""")
    a, b = np.random.default_rng(0).normal(size=(2, 2, 3)).astype(np.float32)
    inputs = {"a": a, "b": b, "place": np.array(-2)}
    data = (list(inputs.values()), ReferenceEvaluator(model).run(None, inputs))
    return SimpleNamespace(name="sequences", model=model, data_sets=[data], rtol=0, atol=0)


@pytest.fixture(scope="module")
def cases():
    """Those of one operator, and those that spell a function out in operators that are claimed."""
    with warnings.catch_warnings(action="ignore"):
        every = [*collect_testcases(), case_of_sequences()]
    return [
        case
        for case in every
        if all(node.op_type in CLAIMED and not node.domain for node in case.model.graph.node)
    ]


@pytest.fixture(scope="module")
def results(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    kept = [case for case in cases if not is_left_out(case)]
    for case in kept:
        onnx.save(with_inputs_as_initializers(case), folder / f"{case.name}.onnx")
    lines = probe("onnx", *(folder / f"{case.name}.onnx" for case in kept)).stdout.splitlines()
    print(f"{len(kept)} cases run, and {len(cases) - len(kept)} are left out")
    return list(zip(kept, map(json.loads, lines), strict=True))


def assert_passes(case, outputs):
    assert not isinstance(outputs, str), outputs
    wanted = []
    for value in case.data_sets[0][1]:
        wanted += map(as_array, value if isinstance(value, list) else [value])
    for ours, theirs in zip(outputs, wanted, strict=True):
        assert ours["dtype"] == {"b": "bool", "i": "i64", "u": "i64"}.get(theirs.dtype.kind, "f32")
        values = np.array(ours["bits"], np.int64).view(np.float64).reshape(ours["shape"])
        assert values.shape == theirs.shape
        if ours["dtype"] == "f32":
            rounded = values.astype(theirs.dtype).astype(np.float64)
            np.testing.assert_allclose(rounded, theirs.astype(np.float64), case.rtol, case.atol)
        else:
            np.testing.assert_array_equal(values, theirs)


@pytest.mark.parametrize("operator", CLAIMED)
def test_an_operator_passes_its_cases(results, operator):
    own = [pair for pair in results if operator in {n.op_type for n in pair[0].model.graph.node}]
    assert own
    failures = []
    for case, outputs in own:
        try:
            assert_passes(case, outputs)
        except (AssertionError, ValueError) as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)


def test_the_guide_lists_the_operators_that_there_are():
    assert sorted(CLAIMED) == sorted(probe("onnx").stdout.split())


def test_each_reason_to_leave_cases_out_has_some(cases):
    for pattern in LEFT_OUT:
        assert any(re.search(pattern.replace(r"\|", "|"), case.name) for case in cases), pattern
