"""A module that from_torch brings over computes the same results, gradients and state."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F  # noqa: N812

import lockstep


class Using(nn.Module):
    def __init__(self, function, **members):
        super().__init__()
        self.function, self.scale = function, nn.Parameter(torch.tensor(1.5))
        for name, member in members.items():
            (self.add_module if isinstance(member, nn.Module) else self.register_buffer)(
                name, member
            )

    def forward(self, x):
        return self.function(self, x * self.scale)


def assert_close(ours, theirs, name):
    theirs = theirs.detach().numpy()
    assert ours.detach().numpy().dtype == theirs.dtype, name
    assert ours.shape == theirs.shape, name
    tolerance = 1e-4 * max(1, np.abs(theirs).max())
    np.testing.assert_allclose(ours.detach().numpy(), theirs, 0, tolerance, err_msg=name)


def assert_same(module, imported, x):
    totals = [0, 0]
    results = zip(imported(lockstep.tensor(x.numpy())), module(x), strict=True)
    for place, (ours, theirs) in enumerate(results):
        assert_close(ours, theirs, f"result {place}")
        if theirs.requires_grad:
            weights = torch.randn(theirs.shape, dtype=theirs.dtype)
            totals[0] = totals[0] + (ours * lockstep.tensor(weights.numpy())).sum()
            totals[1] = totals[1] + (theirs * weights).sum()
    for total in totals:
        total.backward()
    for name, parameter in imported.named_parameters():
        assert_close(parameter.grad, module.get_parameter(name).grad, name)
    for name, buffer in imported.named_buffers():
        assert_close(buffer, module.get_buffer(name), name)


def arithmetic(_, x):
    size, whole = x.abs() + 0.1, (x * 3).long()
    return (
        *(f(x) for f in (torch.exp, torch.expm1, torch.erf, torch.sinh, torch.cosh, torch.square)),
        *(f(x) for f in (torch.floor, torch.ceil, torch.trunc, torch.round, torch.sign)),
        *(f(size) for f in (torch.log2, torch.log10, torch.log1p, torch.rsqrt, torch.reciprocal)),
        *(torch.add(x, size, alpha=2), 1 - x, 2 / size, 2**x, size**x, torch.lerp(x, size, 0.3)),
        *(whole // 2, whole % 3, whole.div(-2, rounding_mode="trunc"), whole.fmod(2), whole / 2),
        *(x.clamp(-1, 0.5), x.clamp_min(0), torch.max(x, size / 2), torch.addcmul(x, x, size)),
        *((x > 0) & ~(x > 1) | (x < -2), torch.logical_xor(x > 0, x > 1), x.isnan(), x.isinf()),
        *(x.masked_fill(x > 0, 2), torch.where(x > 0, x, 0.5), x.nan_to_num(), x.double()),
    )


def reductions(_, x):
    return (
        *(x.sum(), x.mean((0, 2)), x.amax(1), x.min(), x[:, :3].prod(1), x.logsumexp(-1)),
        *(
            *x.max(2),
            *x.topk(2),
            *x.topk(3, 1, False),
            x.argmin(1),
            x.argmax(),
            (x > 2).any(1),
            (x > -3).all(),
            (x > 0).sum(1),
        ),
        *(x.var(1), x.std((0, 2), correction=0), *torch.var_mean(x, 2), x.norm(dim=1), x.norm(1)),
        *(x.cumsum(1), x.softmax(1), x.log_softmax(-1), F.normalize(x), x.diff(dim=1)),
        *(F.cosine_similarity(x, x + 1), torch.einsum("bij,bkj->bik", x, x), x @ x[0, 0]),
        *(torch.baddbmm(x[..., :4], x, x.mT, alpha=0.5), torch.outer(x[0, 0], x[0, 1])),
    )


def shapes(_, x):
    order = x.argmax(-1, keepdim=True)
    return (
        *(x.flatten(1), x.permute(2, 0, 1).reshape(6, -1), x[:, None].squeeze(1), x.movedim(1, 2)),
        *(x[:, 1:, ::2], x[..., -1], *x.chunk(4, 2), *x.split([1, 3], 1), *x.unbind(1), x[0].t()),
        *(torch.stack([x, -x], 1), x.repeat(1, 2, 1), x.repeat_interleave(2, 1), x.roll(2, 2)),
        *(x.flip(1), x.tril(), x.triu(1), x.diagonal(1, 1, 2), x.unfold(2, 3, 2), x[:, [2, 0]]),
        *(x.gather(2, order), x.scatter(2, order, 0.0), x.scatter_add(2, order, x[..., :1])),
        *(x[torch.arange(x.shape[0]), order[:, 0, 0] % 4], F.one_hot(order, 6), torch.eye(3)),
        *(F.pad(x, (1, -2, 0, 1), value=3), F.pad(x, (2, 1), "reflect"), torch.linspace(0, 1, 5)),
        *(x.new_ones(x.shape[0], 2), torch.zeros_like(x), torch.full((2,), 3), torch.zeros(2)),
        x.index_add(1, torch.tensor([1, 1]), x[:, :2]),
    )


def writes(self, x):
    y = x.clone()
    y[:, 0] = 1
    y[:, 1:3, ::2] += x[:, :2, :3]
    y[:, [3], [1]] = 5
    y.view(-1, 24)[:, 5:9].neg_()
    y[x > 1] = 0
    before = self.average.clone()
    with torch.no_grad():
        frozen = x.sin()
        self.average.mul_(0.9).add_(x.mean((0, 1)), alpha=0.1)
        self.peak.copy_(torch.maximum(self.peak, x.max()))
        self.calls += 1
    return y, before * x, self.average * x, frozen * x, x.detach() * x


def activations(self, x):
    plain = (F.relu6, F.leaky_relu, F.elu, F.selu, F.celu, F.gelu, F.silu, F.mish, F.softplus)
    more = (F.hardswish, F.hardsigmoid, F.hardtanh, F.logsigmoid, F.glu, F.softsign, self.prelu)
    classes = x.argmax(1)
    return (
        *(f(x) for f in (*plain, *more)),
        *(F.cross_entropy(x, classes), F.nll_loss(x, classes), F.mse_loss(x, x.detach() / 2)),
        F.binary_cross_entropy_with_logits(x, (x > 1).float()),
    )


def vision(self, x):
    x = self.stem(x.unsqueeze(1))
    return (
        *(F.max_pool2d(x, 2), F.avg_pool2d(x, 3, 1, 1), F.adaptive_avg_pool2d(x, (3, 4))),
        *(F.adaptive_max_pool2d(x, 1), F.pixel_shuffle(x, 2), self.up(x), self.series(x[:, :, 0])),
        *(F.interpolate(x, scale_factor=2), F.interpolate(x, (5, 7), mode="bilinear")),
        *(self.groups(x), self.instances(x), self.stem[1](x), F.unfold(x, 2)),
    )


def sequences(self, x):
    future = nn.Transformer.generate_square_subsequent_mask(4)
    padding = torch.arange(4) > (x[:, :1, 0] > 0) + 1
    return (
        *(self.encoder(x, future, is_causal=True), self.encoder(x, src_key_padding_mask=padding)),
        *(*self.attention(x, x, x), self.lstm(x)[0], self.gru(x)[0], self.norm(x)),
    )


MODULES = {
    "arithmetic": lambda: Using(arithmetic),
    "reductions": lambda: Using(reductions),
    "shapes": lambda: Using(shapes),
    "writes": lambda: Using(
        writes, average=torch.ones(6), peak=torch.tensor(0.0), calls=torch.tensor(0)
    ),
    "activations": lambda: Using(activations, prelu=nn.PReLU(4)),
    "vision": lambda: Using(
        vision,
        stem=nn.Sequential(nn.Conv2d(1, 4, 3, padding="same", bias=False), nn.BatchNorm2d(4)),
        up=nn.ConvTranspose2d(4, 2, 2, 2),
        series=nn.Conv1d(4, 4, 3, dilation=2, groups=4),
        groups=nn.GroupNorm(2, 4),
        instances=nn.InstanceNorm2d(4, affine=True),
    ),
    "sequences": lambda: Using(
        sequences,
        encoder=nn.TransformerEncoderLayer(6, 2, 8, dropout=0, batch_first=True),
        attention=nn.MultiheadAttention(6, 3, batch_first=True),
        lstm=nn.LSTM(6, 3, batch_first=True),
        gru=nn.GRU(6, 3, batch_first=True),
        norm=nn.RMSNorm(6),
    ),
}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", MODULES)
def test_ops_match_at_any_size_of_batch(name):
    module = MODULES[name]()
    imported = lockstep.from_torch(module, torch.randn(1, 4, 6))
    for batch in (5, 1):
        assert_same(module, imported, torch.randn(batch, 4, 6))


def test_a_job_keeps_a_moving_average_and_indexes_as_pytorch_does(tmp_path):
    def function(self, x):
        with torch.no_grad():
            self.average.mul_(0.9).add_(x.mean((0, 1)), alpha=0.1)
        best = x.topk(2)
        x = x.scatter(2, best.indices, best.values.softmax(-1)) - self.average
        return x[torch.arange(x.shape[0]), x[..., 0].argmax(1)]

    module, x, y = Using(function, average=torch.ones(6)), torch.randn(5, 4, 6), torch.arange(5)
    imported = lockstep.from_torch(module, x)
    files = {"inputs": tmp_path / "x.npy", "targets": tmp_path / "y.npy"}
    np.save(files["inputs"], x.numpy())
    np.save(files["targets"], y.numpy())
    job = {"data": {"format": "npy", "train": files}, "train": {"batch": 5, "steps": 3}}
    job |= {"optimizer": {"type": "sgd", "lr": 0.5}, "parallel": {"data": 2}}
    run = lockstep.launch(
        imported, job | {"cluster": {"device": "cpu"}, "output": tmp_path / "run"}
    )
    for ours in run.losses:
        loss = F.cross_entropy(module(x), y)
        module.scale.data -= 0.5 * torch.autograd.grad(loss, module.scale)[0]
        assert ours == pytest.approx(loss.item(), rel=1e-4)
    assert_close(run.weights["average"], module.average, "average")


def test_it_follows_modes_shapes_and_branches_on_the_batch():
    module = Using(
        lambda self, x: (self.norm(x) * (2 if x.shape[0] % 2 else 3),), norm=nn.BatchNorm1d(4)
    )
    imported = lockstep.from_torch(module, (torch.randn(2, 4),))
    for training, shape in [(True, (2, 4)), (True, (5, 4)), (False, (3, 4)), (False, (3, 4, 5))]:
        assert_same(module.train(training), imported.train(training), torch.randn(shape))


def test_dropout_draws_only_in_training():
    imported = lockstep.from_torch(
        nn.Sequential(nn.Dropout(), nn.Dropout2d()), torch.ones(2, 9, 9, 9)
    )
    x = lockstep.ones(40, 9, 9, 9)
    assert (imported(x).numpy() == 4).mean() == pytest.approx(0.25, abs=0.05)
    assert (imported.eval()(x).numpy() == 1).all()


def test_state_keeps_its_names_ties_and_freezing_and_goes_back():
    module = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5)).bfloat16()
    module[1].weight = module[0].weight
    module[1].bias.requires_grad = False
    imported = lockstep.from_torch(module, torch.zeros(2, dtype=torch.int64))
    state = {name: p.requires_grad for name, p in imported.named_parameters()}
    assert state == {"0.weight": True, "1.bias": False}
    assert copy.deepcopy(imported)(lockstep.tensor([1, 2, 3])).dtype == lockstep.float32
    imported.load_state_dict({"1.weight": np.full((5, 3), 2), "1.bias": np.ones(5)})
    assert not (module[0].weight == 2).any()
    assert imported.to_torch() is module
    assert (module(torch.tensor([0])) == 13).all()


def test_one_error_lists_every_unsupported_op():
    module = Using(lambda _, x: (x.cummax(1).values, x.lgamma(), x.lgamma() + 1))
    with pytest.raises(NotImplementedError) as error:
        lockstep.from_torch(module, torch.ones(2, 3))
    lines = str(error.value).splitlines()[1:]
    assert [line.split(".")[1] for line in lines] == ["cummax", "lgamma"]
    assert all(__file__ in line for line in lines)


def test_a_branch_on_a_value_names_its_line():
    module = Using(lambda _, x: x if x.sum() > 0 else -x)
    line = module.function.__code__.co_firstlineno
    with pytest.raises(RuntimeError, match=f"{__file__}:{line}: .* depends on a tensor's value"):
        lockstep.from_torch(module, torch.ones(2, 3))


def test_a_custom_backward_is_refused_rather_than_dropped():
    class Reversed(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, gradient: -gradient)

    module = Using(lambda _, x: Reversed.apply(x))
    with pytest.raises(RuntimeError, match=r"Reversed is a torch\.autograd\.Function"):
        lockstep.from_torch(module, torch.ones(2, 3))
    module(torch.ones(1)).backward()
    assert module.scale.grad == -1


def test_an_input_that_would_vanish_into_kwargs_is_refused():
    class Lenient(nn.Linear):
        def forward(self, x, **_):
            return super().forward(x)

    with pytest.raises(TypeError, match="makes no use of the input 'mask'"):
        lockstep.from_torch(Lenient(3, 3), {"x": torch.ones(2, 3), "mask": torch.ones(2)})
