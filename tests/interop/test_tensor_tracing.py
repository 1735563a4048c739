"""The same tensor code gives a job what it gives an eager loop."""

import inspect

import numpy as np
import pytest

import lockstep
from lockstep import nn
from tensor_programs import run_program


@pytest.fixture
def job(tmp_path):
    np.save(tmp_path / "x", np.arange(8, dtype="float32").reshape(4, 2) / 8)
    np.save(tmp_path / "y", np.zeros(4, "int64"))
    files = {"inputs": str(tmp_path / "x.npy"), "targets": str(tmp_path / "y.npy")}
    return {
        "data": {"format": "npy", "shuffle": False, "train": files},
        "train": {"batch": 4, "steps": 1},
        "optimizer": {"type": "sgd", "lr": 1},
        "cluster": {"workers": 2, "device": "cpu"},
        "output": str(tmp_path / "run"),
    }


class Computing(nn.Module):
    """Its output is the sum of `function(x, cube, vector)`, with a weight for each element."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.cube = nn.Parameter(lockstep.randn(2, 3, 4))
        self.vector = nn.Parameter(lockstep.randn(5))

    def forward(self, x):
        result = self.function(x, self.cube, self.vector)
        return x + (result * lockstep.arange(result.shape[-1]).sin()).sum(-1, keepdim=True)


def launch(model, job):
    return lockstep.launch(model, job, lambda output, _: output.mean())


def programs(_, cube, vector):
    return lockstep.cat([run_program(seed, lockstep, cube, vector) for seed in range(25)])


def functions(x, cube, vector):
    rows = lockstep.zeros(len(x), 6)
    rows[:, 1::2] = x[:, :1] * vector[:3]
    rows[:, [0, -2]] += x
    rows[rows > 0.5] = 0.25
    with lockstep.no_grad():
        constant = vector[1:] * 2
    made = lockstep.tensor([1.0, 2, 3, 4])
    made[2:] *= constant[:2] + vector.detach()[0]
    (slope,) = lockstep.grad(vector.tanh().sum(), vector, create_graph=True)
    parts = [
        made * vector[:4],
        slope,
        cube.max(1).values,
        cube.var(0).clamp(0.1, 1),
        cube.log_softmax(-1).cumsum(1),
        cube[1, ::-1, np.array([True, False, True, False])],
        lockstep.einsum("ijk,ilk->jl", cube, cube).tril().atan(),
    ]
    shared = lockstep.cat([part.flatten() for part in parts])
    return lockstep.cat([rows, shared.expand(len(x), -1)], 1)


@pytest.mark.parametrize("function", [programs, functions])
def test_a_step_of_a_job_matches_the_tape(function, job):
    lockstep.manual_seed(0)
    model = Computing(function)
    run = launch(model, job)
    loss = model(lockstep.tensor(np.load(job["data"]["train"]["inputs"]))).mean()
    loss.backward()
    assert run.losses == pytest.approx([loss.item()], rel=1e-4)
    for name, before in model.named_parameters():
        np.testing.assert_allclose(before - run.weights[name], before.grad, rtol=1e-3, atol=1e-4)


class Doubled(lockstep.Function):
    forward = staticmethod(lambda _, x: x * 2)


OUTSIDE = lockstep.zeros(2)
UNTRACEABLE = {
    "if": lambda x, *_: x if x.sum() > 0 else -x,
    "item": lambda x, *_: x * x.max().item(),
    "numpy": lambda x, *_: np.asarray(x),
    "mask": lambda x, *_: x[x > 0],
    "sort": lambda x, *_: x.sort(),
    "function": lambda x, *_: Doubled.apply(x),
    "outside": lambda x, *_: OUTSIDE.add_(x[0]),
}


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_what_cannot_be_traced_names_its_line(name, job):
    line = inspect.getsourcelines(UNTRACEABLE[name])[1]
    with pytest.raises(lockstep.TraceError, match=f"test_tensor_tracing.py:{line}: "):
        launch(Computing(UNTRACEABLE[name]), job)


def test_a_shape_error_names_the_batch_and_not_its_trial_size(job):
    with pytest.raises(lockstep.Error, match=r"\[batch,2\] and \[5\] do not broadcast"):
        launch(Computing(lambda x, _, vector: x + vector), job)


def test_ranges_and_draws_need_no_float64_in_a_job(job):
    def function(x, _, vector):
        made = [lockstep.arange(0, 1, 0.3), lockstep.linspace(-1, 2, 4), lockstep.randint(1, (2,))]
        return lockstep.cat([part.float() for part in made]) * x[:, :1] * vector[0]

    model = Computing(function)
    expected = model(lockstep.arange(8.0).reshape(4, 2) / 8).mean().item()
    run = launch(model, job)
    assert run.losses == pytest.approx([expected], rel=1e-6)
    (graphs,) = run.folder.parent.rglob("model.json")
    assert "f64" not in graphs.read_text()


def test_a_traced_tensor_that_outlives_its_trace_is_an_error(job):
    kept = []
    with pytest.raises(AttributeError):
        launch(Computing(lambda x, *_: kept.append(x[0])), job)
    for use in (lambda x: x + 1, lambda x: x[0], lambda x: x.zero_(), OUTSIDE.copy_):
        with pytest.raises(lockstep.Error):
            use(kept[0])
    assert repr(kept[0]) == "tensor(<traced>, shape=(2,), dtype=lockstep.float32)"
