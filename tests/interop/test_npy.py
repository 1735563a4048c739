"""Arrays that NumPy wrote keep their values in any type, order, endianness and file version."""

import numpy as np
import pytest

from experiment import Experiment
from models import SMOOTH_MLP
from peer.data import Arrays


def make_experiment(folder, low, high):
    """Inputs are whole numbers in [low, high], so that every type holds them exactly."""
    random = np.random.default_rng(0)
    inputs = random.integers(low, high + 1, (24, 2, 3, 5)).astype(np.float32)
    data = Arrays(inputs, random.integers(0, 10, 24))
    return Experiment(folder, SMOOTH_MLP, data, ({"type": "sgd", "lr": 0.05}, 3), batch=8)


def rewrite(experiment, name, dtype, order="C", version=None):
    array = getattr(experiment.data, name).astype(dtype, order=order)
    with open(experiment.job["data"]["train"][name], "wb") as file:
        np.lib.format.write_array(file, array, version)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "dtype", ["<f2", ">f2", ">f4", "<f8", ">f8", "i1", ">i2", "<i4", ">i8", "u1", ">u2", "<u8", "?"]
)
def test_inputs(tmp_path, dtype, order):
    low, high = {"u": (0, 255), "b": (0, 1)}.get(np.dtype(dtype).kind, (-128, 127))
    experiment = make_experiment(tmp_path, low, high)
    rewrite(experiment, "inputs", dtype, order)
    experiment.assert_losses_match(experiment.launch())


@pytest.mark.parametrize("dtype", ["u1", ">i2", "<i4", ">u4", ">i8"])
def test_labels(tmp_path, dtype):
    experiment = make_experiment(tmp_path, -3, 3)
    rewrite(experiment, "targets", dtype)
    experiment.assert_losses_match(experiment.launch())


@pytest.mark.parametrize("version", [2, 3])
def test_later_file_versions(tmp_path, version):
    experiment = make_experiment(tmp_path, -3, 3)
    rewrite(experiment, "inputs", "<f4", version=(version, 0))
    experiment.assert_losses_match(experiment.launch())
