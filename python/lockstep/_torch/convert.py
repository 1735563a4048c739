"""Types and tensors, between PyTorch's and ours."""

import torch

import lockstep
from lockstep import Tensor

_SAME = {
    torch.bool: lockstep.bool,
    torch.uint8: lockstep.uint8,
    torch.int32: lockstep.int32,
    torch.int64: lockstep.int64,
    torch.float32: lockstep.float32,
    torch.float64: lockstep.float64,
}
# A job keeps f32 weights, and its train.precision says what is rounded.
_WIDENED = {
    torch.int8: torch.int32,
    torch.int16: torch.int32,
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
}


def our_dtype(dtype: torch.dtype) -> lockstep.dtype:
    if (ours := _SAME.get(_WIDENED.get(dtype, dtype))) is None:
        raise NotImplementedError(f"the module uses {dtype}, which Lockstep lacks")
    return ours


def torch_dtype(dtype: lockstep.dtype) -> torch.dtype:
    return next(theirs for theirs, ours in _SAME.items() if ours == dtype)


def our_tensor(tensor: torch.Tensor) -> Tensor:
    """A copy."""
    dtype = torch_dtype(our_dtype(tensor.dtype))
    copy = tensor.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
    return lockstep.from_dlpack(copy)
