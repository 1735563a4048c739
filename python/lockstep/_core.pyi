"""The compiled part of the package. Only what `lockstep` itself exports is public."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn

from numpy.typing import NDArray

from . import (
    _autograd,
    _conversion,
    _creation,
    _indexing,
    _linalg,
    _logic,
    _math,
    _random,
    _reductions,
    _shapes,
    _writes,
)
from ._types import Index, Operand, Sizes

class Error(RuntimeError, ValueError):
    """Operands that do not fit, or a call that is not allowed."""

class TraceError(Error):
    """Code that cannot be traced. The message names its line."""

class dtype(enum.Enum):
    bool = 0
    uint8 = 1
    int32 = 2
    int64 = 3
    bfloat16 = 4
    float32 = 5
    float64 = 6
    @property
    def is_floating_point(self) -> _Bool: ...
    @property
    def itemsize(self) -> _Int: ...

# Some methods of Tensor have the names of these.
type _Bool = bool
type _Int = int
type _Float = float
type _DType = dtype

class Tensor:
    __array_priority__: ClassVar[_Int]
    def __init__(self, data: Operand, requires_grad: _Bool = False) -> None:
        """Shares the memory of a tensor, but not its place on the tape. Other data is float32."""
    @property
    def shape(self) -> tuple[_Int, ...]: ...
    @property
    def ndim(self) -> _Int: ...
    @property
    def dtype(self) -> _DType: ...
    @property
    def device(self) -> str: ...
    @property
    def is_leaf(self) -> _Bool: ...
    @property
    def T(self) -> Tensor: ...
    @property
    def mT(self) -> Tensor: ...
    requires_grad: _Bool
    grad: Tensor | None
    data: Tensor
    def numel(self) -> _Int: ...
    def item(self) -> Any: ...
    def detach(self) -> Tensor: ...
    def clone(self) -> Tensor: ...
    def retain_grad(self) -> None: ...
    def __hash__(self) -> _Int: ...
    def __bool__(self) -> _Bool: ...
    def __getitem__(self, index: Index, /) -> Tensor: ...
    def __neg__(self) -> Tensor: ...
    def __add__(self, other: Operand, /) -> Tensor: ...
    def __radd__(self, other: Operand, /) -> Tensor: ...
    def __iadd__(self, other: Operand, /) -> Tensor: ...
    def __sub__(self, other: Operand, /) -> Tensor: ...
    def __rsub__(self, other: Operand, /) -> Tensor: ...
    def __isub__(self, other: Operand, /) -> Tensor: ...
    def __mul__(self, other: Operand, /) -> Tensor: ...
    def __rmul__(self, other: Operand, /) -> Tensor: ...
    def __imul__(self, other: Operand, /) -> Tensor: ...
    def __truediv__(self, other: Operand, /) -> Tensor: ...
    def __rtruediv__(self, other: Operand, /) -> Tensor: ...
    def __itruediv__(self, other: Operand, /) -> Tensor: ...
    def __floordiv__(self, other: Operand, /) -> Tensor: ...
    def __rfloordiv__(self, other: Operand, /) -> Tensor: ...
    def __ifloordiv__(self, other: Operand, /) -> Tensor: ...
    def __mod__(self, other: Operand, /) -> Tensor: ...
    def __rmod__(self, other: Operand, /) -> Tensor: ...
    def __imod__(self, other: Operand, /) -> Tensor: ...
    def __pow__(self, other: Operand, /) -> Tensor: ...
    def __rpow__(self, other: Operand, /) -> Tensor: ...
    def __ipow__(self, other: Operand, /) -> Tensor: ...
    def __matmul__(self, other: Operand, /) -> Tensor: ...
    def __rmatmul__(self, other: Operand, /) -> Tensor: ...
    def __eq__(self, other: object, /) -> Tensor: ...  # type: ignore[override]
    def __ne__(self, other: object, /) -> Tensor: ...  # type: ignore[override]
    def __lt__(self, other: Operand, /) -> Tensor: ...
    def __le__(self, other: Operand, /) -> Tensor: ...
    def __gt__(self, other: Operand, /) -> Tensor: ...
    def __ge__(self, other: Operand, /) -> Tensor: ...
    def abs(self) -> Tensor: ...
    def sqrt(self) -> Tensor: ...
    def exp(self) -> Tensor: ...
    def log(self) -> Tensor: ...
    def log1p(self) -> Tensor: ...
    def sin(self) -> Tensor: ...
    def cos(self) -> Tensor: ...
    def tanh(self) -> Tensor: ...
    def sigmoid(self) -> Tensor: ...
    def relu(self) -> Tensor: ...
    def erf(self) -> Tensor: ...
    def floor(self) -> Tensor: ...
    def ceil(self) -> Tensor: ...
    def round(self) -> Tensor: ...
    def sign(self) -> Tensor: ...
    def isfinite(self) -> Tensor: ...
    def expm1(self) -> Tensor: ...
    def trunc(self) -> Tensor: ...

    # Written in Python.
    backward = _autograd.backward
    requires_grad_ = _autograd.requires_grad_
    numpy = _conversion.numpy
    __array__ = _conversion.__array__
    __dlpack__ = _conversion.__dlpack__
    __dlpack_device__ = _conversion.__dlpack_device__
    tolist = _conversion.tolist
    __float__ = _conversion.__float__
    __int__ = _conversion.__int__
    __index__ = _conversion.__index__
    __repr__ = _conversion.__repr__
    __format__ = _conversion.__format__
    __reduce__ = _conversion.__reduce__
    __deepcopy__ = _conversion.__deepcopy__
    cpu = _conversion.cpu
    cuda = _conversion.cuda
    is_floating_point = _conversion.is_floating_point
    astype = _conversion.astype
    type_as = _conversion.type_as
    bool = _conversion.bool
    int = _conversion.int
    long = _conversion.long
    bfloat16 = _conversion.bfloat16
    float = _conversion.float
    double = _conversion.double
    to = _creation.to
    new_full = _creation.new_full
    new_zeros = _creation.new_zeros
    new_ones = _creation.new_ones
    new_tensor = _creation.new_tensor
    __setitem__ = _indexing.__setitem__
    nonzero = _indexing.nonzero
    index_select = _indexing.index_select
    gather = _indexing.gather
    scatter = _indexing.scatter
    scatter_add = _indexing.scatter_add
    index_add = _indexing.index_add
    matmul = _linalg.matmul
    dot = _linalg.dot
    mm = _linalg.mm
    bmm = _linalg.bmm
    outer = _linalg.outer
    diagonal = _linalg.diagonal
    diag = _linalg.diag
    trace = _linalg.trace
    eq = _logic.eq
    ne = _logic.ne
    lt = _logic.lt
    le = _logic.le
    gt = _logic.gt
    ge = _logic.ge
    isnan = _logic.isnan
    isinf = _logic.isinf
    isclose = _logic.isclose
    allclose = _logic.allclose
    equal = _logic.equal
    logical_not = _logic.logical_not
    logical_and = _logic.logical_and
    logical_or = _logic.logical_or
    logical_xor = _logic.logical_xor
    __invert__ = _logic.__invert__
    __and__ = _logic.__and__
    __or__ = _logic.__or__
    __xor__ = _logic.__xor__
    __rand__ = _logic.__rand__
    __ror__ = _logic.__ror__
    __rxor__ = _logic.__rxor__
    __contains__ = _logic.__contains__
    add = _math.add
    sub = _math.sub
    mul = _math.mul
    div = _math.div
    remainder = _math.remainder
    fmod = _math.fmod
    pow = _math.pow
    neg = _math.neg
    square = _math.square
    reciprocal = _math.reciprocal
    rsqrt = _math.rsqrt
    log2 = _math.log2
    log10 = _math.log10
    tan = _math.tan
    sinh = _math.sinh
    cosh = _math.cosh
    maximum = _math.maximum
    minimum = _math.minimum
    clamp = _math.clamp
    clip = _math.clip
    lerp = _math.lerp
    addcmul = _math.addcmul
    addcdiv = _math.addcdiv
    masked_fill = _math.masked_fill
    nan_to_num = _math.nan_to_num
    softmax = _math.softmax
    log_softmax = _math.log_softmax
    __abs__ = _math.__abs__
    __pos__ = _math.__pos__
    bernoulli = _random.bernoulli
    multinomial = _random.multinomial
    uniform_ = _random.uniform_
    normal_ = _random.normal_
    sum = _reductions.sum
    mean = _reductions.mean
    prod = _reductions.prod
    amax = _reductions.amax
    amin = _reductions.amin
    logsumexp = _reductions.logsumexp
    any = _reductions.any
    all = _reductions.all
    var = _reductions.var
    std = _reductions.std
    norm = _reductions.norm
    argmax = _reductions.argmax
    argmin = _reductions.argmin
    max = _reductions.max
    min = _reductions.min
    cumsum = _reductions.cumsum
    argsort = _reductions.argsort
    sort = _reductions.sort
    topk = _reductions.topk
    size = _shapes.size
    dim = _shapes.dim
    stride = _shapes.stride
    is_contiguous = _shapes.is_contiguous
    contiguous = _shapes.contiguous
    __len__ = _shapes.__len__
    __iter__ = _shapes.__iter__
    reshape = _shapes.reshape
    view = _shapes.view
    view_as = _shapes.view_as
    reshape_as = _shapes.reshape_as
    flatten = _shapes.flatten
    unflatten = _shapes.unflatten
    squeeze = _shapes.squeeze
    unsqueeze = _shapes.unsqueeze
    permute = _shapes.permute
    transpose = _shapes.transpose
    swapaxes = _shapes.swapaxes
    t = _shapes.t
    movedim = _shapes.movedim
    expand = _shapes.expand
    expand_as = _shapes.expand_as
    broadcast_to = _shapes.broadcast_to
    select = _shapes.select
    narrow = _shapes.narrow
    split = _shapes.split
    chunk = _shapes.chunk
    unbind = _shapes.unbind
    repeat = _shapes.repeat
    tile = _shapes.tile
    repeat_interleave = _shapes.repeat_interleave
    flip = _shapes.flip
    roll = _shapes.roll
    tril = _shapes.tril
    triu = _shapes.triu
    copy_ = _writes.copy_
    fill_ = _writes.fill_
    zero_ = _writes.zero_
    add_ = _writes.add_
    sub_ = _writes.sub_
    mul_ = _writes.mul_
    pow_ = _writes.pow_
    abs_ = _writes.abs_
    addcdiv_ = _writes.addcdiv_
    addcmul_ = _writes.addcmul_
    clamp_ = _writes.clamp_
    div_ = _writes.div_
    exp_ = _writes.exp_
    index_add_ = _writes.index_add_
    lerp_ = _writes.lerp_
    log_ = _writes.log_
    masked_fill_ = _writes.masked_fill_
    neg_ = _writes.neg_
    relu_ = _writes.relu_
    scatter_ = _writes.scatter_
    scatter_add_ = _writes.scatter_add_
    sigmoid_ = _writes.sigmoid_
    sqrt_ = _writes.sqrt_
    tanh_ = _writes.tanh_
    tril_ = _writes.tril_
    triu_ = _writes.triu_
    __iand__ = _writes.__iand__
    __ior__ = _writes.__ior__
    __ixor__ = _writes.__ixor__

# What the package's functions are made of.

def full(
    shape: Sizes | tuple[Sizes, ...], value: float, dtype: dtype, device: str, /
) -> Tensor: ...
def iota(size: int, dtype: dtype, device: str, /) -> Tensor: ...
def uniform(shape: Sizes | tuple[Sizes, ...], device: str, /) -> Tensor: ...
def normal(shape: Sizes | tuple[Sizes, ...], device: str, /) -> Tensor: ...
def seed(seed: int, /) -> None: ...
def cast(x: Tensor, dtype: dtype, /) -> Tensor: ...
def move(x: Tensor, device: str, /) -> Tensor | None: ...
def copy_from(x: Tensor, source: Operand, /) -> None: ...
def strides(x: Tensor, /) -> tuple[int, ...]: ...
def version(x: Tensor, /) -> int: ...
def borrow(source: object, /) -> Tensor | None: ...
def lend(x: Tensor, /) -> Any: ...
def lend_to_numpy(x: Tensor, /) -> NDArray[Any]: ...
def view_at(x: Tensor, index: Index, /) -> Tensor | None: ...
def reshape(x: Tensor, shape: Sizes | tuple[Sizes, ...], must_share: bool, /) -> Tensor: ...
def permute(x: Tensor, axes: Sizes | tuple[Sizes, ...], /) -> Tensor: ...
def expand(x: Tensor, shape: Sizes | tuple[Sizes, ...], /) -> Tensor: ...
def transpose(x: Tensor, a: int, b: int, /) -> Tensor: ...
def unsqueeze(x: Tensor, axis: int, /) -> Tensor: ...
def split(x: Tensor, axis: int, sizes: Sequence[int], /) -> list[Tensor]: ...
def concat(parts: Sequence[Tensor], axis: int, /) -> Tensor: ...
def triangle(x: Tensor, upper: bool, diagonal: int, /) -> Tensor: ...
def pad(x: Tensor, axis: int, before: int, after: int, mode: str, value: float, /) -> Tensor: ...
def index(x: Tensor, indices: Sequence[Tensor], /) -> Tensor: ...
def index_put(x: Tensor, indices: Sequence[Tensor], values: Tensor, add: bool, /) -> Tensor: ...
def clamp(x: Tensor, low: float, high: float, /) -> Tensor | None: ...
def where(condition: Tensor, then: Operand, otherwise: Operand, /) -> Tensor: ...
def maximum(a: Operand, b: Operand, /) -> Tensor: ...
def minimum(a: Operand, b: Operand, /) -> Tensor: ...
def trunc_divide(a: Operand, b: Operand, /) -> Tensor: ...
def fmod(a: Operand, b: Operand, /) -> Tensor: ...
def sum(x: Tensor, axes: Sizes | None, keep: bool, /) -> Tensor: ...
def prod(x: Tensor, axes: Sizes | None, keep: bool, /) -> Tensor: ...
def mean(x: Tensor, axes: Sizes | None, keep: bool, /) -> Tensor: ...
def logsumexp(x: Tensor, axes: Sizes | None, keep: bool, /) -> Tensor: ...
def amax(x: Tensor, axes: Sizes | None, keep: bool, /) -> Tensor: ...
def amin(x: Tensor, axes: Sizes | None, keep: bool, /) -> Tensor: ...
def argmax(x: Tensor, axis: int, /) -> Tensor: ...
def argmin(x: Tensor, axis: int, /) -> Tensor: ...
def flip(x: Tensor, axis: int, /) -> Tensor: ...
def cumsum(x: Tensor, axis: int, /) -> Tensor: ...
def softmax(x: Tensor, axis: int, /) -> Tensor: ...
def log_softmax(x: Tensor, axis: int, /) -> Tensor: ...
def backward(
    outputs: Sequence[Tensor], seeds: Sequence[Tensor], retain: bool, record: bool, /
) -> None: ...
def grad(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor],
    inputs: Sequence[Tensor],
    retain: bool,
    record: bool,
    /,
) -> list[Tensor | None]: ...
def record_step(
    inputs: Sequence[Tensor],
    results: Sequence[Tensor],
    backward: Callable[[list[Tensor]], list[Tensor | None]],
    /,
) -> list[Tensor]: ...
def get_num_threads() -> int: ...
def set_num_threads(threads: int, /) -> None: ...
def reset_after_fork() -> None: ...
def set_plugin_folder(folder: str, /) -> None: ...

# The layers' primitives.

def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x @ weight + bias, for a weight of [in, out]."""

def embedding(table: Tensor, indices: Tensor, /) -> Tensor: ...
def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding_before: Sequence[int],
    padding_after: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> Tensor:
    """In one to three dimensions. Each sequence has a number for each."""

def convolve_transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    output_padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> Tensor: ...
def max_pool(
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
) -> Tensor: ...
def avg_pool(
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    count_include_pad: bool,
) -> Tensor: ...
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, /) -> Tensor:
    """Over the last axis, as is rms_norm."""

def rms_norm(x: Tensor, weight: Tensor, eps: float, /) -> Tensor: ...
def batch_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, /) -> list[Tensor]:
    """The result, the mean and the biased variance, for [N,C] or [N,C,H,W]."""

def batch_norm_with(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float, /
) -> Tensor: ...
def fold_(state: Tensor, decay: float, sample: Tensor, /) -> None:
    """Sets state to decay * state + sample, off the tape."""

def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, dropout: float) -> Tensor:
    """Over [batch, heads, length, size], scaled by size ** -0.5."""

def cross_entropy(logits: Tensor, targets: Tensor, /) -> Tensor:
    """The loss of each target, with the classes on the last axis. 0 where it is no class."""

def dropout(x: Tensor, p: float, /) -> Tensor: ...
def gelu(x: Tensor, /) -> Tensor: ...
def gelu_tanh(x: Tensor, /) -> Tensor: ...
def silu(x: Tensor, /) -> Tensor: ...
def softplus(x: Tensor, /) -> Tensor: ...
def adamw_step(
    state: Sequence[Tensor],
    gradient: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> None:
    """Updates the parameter, exp_avg and exp_avg_sq in place. Steps count from 1."""

def sgd_step(
    state: Sequence[Tensor],
    gradient: Tensor,
    lr: float,
    momentum: float,
    nesterov: bool,
    weight_decay: float,
) -> None:
    """Updates the parameter in place, and with momentum its buffer, which starts at zero."""

# What the calling thread's ops run under.

def is_tracing() -> bool: ...
def refuse_trace(problem: str, /) -> NoReturn: ...
def is_traced(x: Tensor, /) -> bool: ...
def is_grad_enabled() -> bool: ...
def set_grad_enabled(enabled: bool, /) -> None: ...
def name_scope() -> str: ...
def set_name_scope(path: str, /) -> str:
    """Gives later ops this dotted module path, and returns the one before."""
