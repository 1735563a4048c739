"""Tensors to and from NumPy, PyTorch, pickles and text."""

import copy
import gc
import pickle

import numpy as np
import pytest
import torch

import lockstep
from tensor_checks import assert_same

TYPES = ["bool", "uint8", "int32", "int64", "float32", "float64"]


@pytest.mark.parametrize("dtype", TYPES)
def test_numpy_and_pytorch_share_a_tensors_memory(dtype):
    x = lockstep.zeros(4, 6, dtype=dtype)[1:, ::2].T
    shared = [x.numpy(), np.asarray(x), np.from_dlpack(x), torch.from_dlpack(x)]
    x[2, 0] = 1
    shared[0][0, 1] = shared[2][1, 1] = shared[3][1, 2] = 1
    expected = np.array([[0, 1, 0], [0, 1, 1], [1, 0, 0]], dtype)
    assert_same(x, expected)
    del x
    gc.collect()
    for array in shared:
        np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize("dtype", [*TYPES, "bfloat16"])
def test_a_tensor_shares_pytorchs_memory(dtype):
    theirs = torch.zeros(4, 6, dtype=getattr(torch, dtype))[1:, 1::2].T
    ours = lockstep.from_dlpack(theirs, copy=False)
    theirs[0, 1] = ours[2, 0] = 1
    assert ours.dtype.name == dtype
    assert ours.tolist() == theirs.tolist() == [[0, 1, 0], [0, 0, 0], [1, 0, 0]]
    assert torch.from_dlpack(ours).data_ptr() == theirs.data_ptr()


def test_only_tensor_copies_an_array():
    array = np.zeros(3)
    made = [make(array) for make in (lockstep.from_numpy, lockstep.as_tensor, lockstep.tensor)]
    array += 1
    assert [x.sum().item() for x in made] == [3, 3, 0]


def test_kernels_take_memory_at_any_element():
    array = np.random.default_rng(0).normal(size=70 * 70 + 20).astype("float32")
    for start in range(17):
        matrix = array[start : start + 70 * 70].reshape(70, 70)
        x = lockstep.from_dlpack(matrix, copy=False)
        assert_same((x @ x + x).sum(0), (matrix @ matrix + matrix).sum(0), 1e-5)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(4.0)[::-1],
        np.broadcast_to(np.arange(2.0), (2, 2)),
        np.frombuffer(bytearray(17), "float64", offset=1),
        np.arange(3, dtype="float16"),
        np.arange(3, dtype="int16"),
        np.arange(3, dtype=">f4"),
        np.ones(2, "u1,f4")["f1"],
    ],
    ids=["reversed", "read-only", "misaligned", "float16", "int16", "big-endian", "in-records"],
)
def test_memory_that_cannot_be_shared_is_copied_or_refused(array):
    x = lockstep.from_numpy(array)
    assert x.tolist() == array.tolist()
    assert not np.shares_memory(x.numpy(), array)
    with pytest.raises(BufferError, match="cannot be shared"):
        lockstep.from_dlpack(array, copy=False)


@pytest.mark.parametrize("data", [[1j], ["a"], None, [object()], 2**80])
def test_what_is_no_number_is_a_type_error(data):
    with pytest.raises(TypeError, match="holds bools, integers or floats"):
        lockstep.tensor(data)


def test_numpy_cannot_write_behind_the_tapes_back():
    with pytest.raises(ValueError, match="read-only"):
        lockstep.ones(2, requires_grad=True).numpy()[0] = 2


class Labelled(lockstep.Tensor):
    def __init__(self, label):
        super().__init__(lockstep.tensor([[1.5, 2]], dtype=lockstep.bfloat16), requires_grad=True)
        self.label = label


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_keeps_its_class_and_its_ties(duplicate):
    x = Labelled("a")
    twin, again = duplicate([x, x])
    x.data.zero_()
    assert twin is again
    assert (type(twin), twin.label, twin.dtype) == (Labelled, "a", lockstep.bfloat16)
    assert (twin.requires_grad, twin.tolist()) == (True, [[1.5, 2]])


def test_a_tensor_is_a_number_a_sequence_and_text():
    x = lockstep.tensor([[1, 2], [3, 4]])
    assert (len(x), [row.tolist() for row in x], 3 in x, "abc"[x[0, 0]]) == (
        2,
        [[1, 2], [3, 4]],
        True,
        "b",
    )
    assert (float(x[1, 0]), int(x.sum() / 4), f"{x.mean():.2f}", x == None) == (3, 2, "2.50", False)  # noqa: E711
    assert {x: 1}[x] == 1
    assert repr(x) == "tensor([[1, 2],\n        [3, 4]])"
    assert (
        repr(x[0].double().requires_grad_())
        == "tensor([1., 2.], dtype=lockstep.float64, requires_grad=True)"
    )
    assert x.to("cpu") is x.to(lockstep.int64) is x
    with pytest.raises(ValueError, match="not a single value"):
        bool(x)
    with pytest.raises(ValueError, match='unknown device "tpu"'):
        x.to("tpu")
