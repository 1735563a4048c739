"""lockstep.nn and lockstep.optim compute what PyTorch's do."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch

import lockstep
from lockstep import nn, optim


def ours(value):
    if not isinstance(value, torch.Tensor):
        return value
    return lockstep.tensor(value.detach().numpy(), requires_grad=value.requires_grad)


def assert_close(actual, expected, name=""):
    expected = expected.detach().numpy()
    assert actual.shape == expected.shape, name
    np.testing.assert_allclose(actual.detach().numpy(), expected, 2e-4, 2e-5, err_msg=name)


def assert_same_function(our_function, their_function, *args, **kwargs):
    """The results, and the gradients of the arguments."""
    our_args = {id(value): ours(value) for value in (*args, *kwargs.values())}
    mine = our_function(
        *(our_args[id(a)] for a in args), **{k: our_args[id(v)] for k, v in kwargs.items()}
    )
    theirs = their_function(*args, **kwargs)
    pairs = zip(mine, theirs, strict=True) if isinstance(theirs, tuple) else [(mine, theirs)]
    totals = [0, 0]
    for a, b in pairs:
        assert (a is None) == (b is None)
        if b is not None:
            assert_close(a, b)
            weights = torch.randn(b.shape)
            totals = [totals[0] + (a * ours(weights)).sum(), totals[1] + (b * weights).sum()]
    for total in totals:
        total.backward()
    for value in args:
        if getattr(value, "requires_grad", False):
            assert_close(our_args[id(value)].grad, value.grad)


def twins(name, *args, **kwargs):
    theirs = getattr(torch.nn, name)(*args, **kwargs)
    mine = getattr(nn, name)(*map(ours, args), **{k: ours(v) for k, v in kwargs.items()})
    for parameter in theirs.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    assert list(mine.state_dict()) == list(theirs.state_dict())
    mine.load_state_dict(theirs.state_dict())
    return mine, theirs


def assert_same_module(mine, theirs, *args, **kwargs):
    assert_same_function(mine, theirs, *args, **kwargs)
    for (name, a), b in zip(mine.named_parameters(), theirs.parameters(), strict=True):
        assert_close(a.grad, b.grad, name)
    for name, value in theirs.state_dict().items():
        assert_close(mine.state_dict()[name], value, name)


def floats(*shape):
    return (2 * torch.randn(shape)).requires_grad_()


@pytest.fixture(autouse=True)
def _seeds():
    torch.manual_seed(0)
    lockstep.manual_seed(0)


def layer(name, shape, *args, **kwargs):
    return pytest.param(name, shape, args, kwargs, id=f"{name}{args}{kwargs or ''}")


IMAGES, SERIES, VOLUMES = (3, 4, 9, 8), (3, 4, 11), (2, 4, 5, 4, 6)
ACTIVATIONS = "ReLU ReLU6 LeakyReLU ELU GELU SiLU Mish GLU Tanh Sigmoid LogSigmoid Hardtanh"
LAYERS = [
    layer("Linear", SERIES, 11, 5),
    layer("Linear", (11,), 11, 5, bias=False),
    layer("Conv1d", SERIES, 4, 6, 3, 2, 1),
    layer("Conv1d", SERIES, 4, 6, 4, padding="same", dilation=3),
    layer("Conv2d", IMAGES, 4, 6, (3, 2), (1, 2), (1, 0), groups=2),
    layer("Conv2d", IMAGES[1:], 4, 6, 3, bias=False),
    *(
        layer("Conv2d", IMAGES, 4, 2, 3, padding=(2, 1), padding_mode=mode)
        for mode in ("reflect", "replicate", "circular")
    ),
    layer("Conv3d", VOLUMES, 4, 2, 3, padding=1),
    layer("ConvTranspose1d", SERIES, 4, 6, 3, 2, 1, 1),
    layer("ConvTranspose2d", IMAGES, 4, 6, 3, 2, 1, groups=2),
    layer("MaxPool1d", SERIES, 2),
    layer("MaxPool2d", IMAGES, 3, 2, 1),
    layer("MaxPool2d", IMAGES, 2, ceil_mode=True),
    layer("MaxPool3d", VOLUMES, 2),
    layer("AvgPool1d", SERIES, 3, 2),
    layer("AvgPool2d", IMAGES, 3, 2, 1, count_include_pad=False),
    *(layer("AdaptiveAvgPool2d", IMAGES, size) for size in (1, (3, 2), (4, None), (5, 3))),
    *(layer("AdaptiveMaxPool1d", SERIES, size) for size in (1, 4)),
    layer("Upsample", IMAGES, scale_factor=2),
    layer("Upsample", IMAGES, (5, 13), mode="bilinear"),
    layer("Upsample", SERIES, scale_factor=1.5, mode="linear", align_corners=True),
    layer("BatchNorm1d", (6, 4), 4),
    layer("BatchNorm1d", SERIES, 4, momentum=None),
    layer("BatchNorm2d", IMAGES, 4, momentum=0.3, eps=0.01),
    layer("BatchNorm2d", IMAGES, 4, affine=False, track_running_stats=False),
    layer("BatchNorm3d", VOLUMES, 4),
    layer("LayerNorm", SERIES, 11),
    layer("LayerNorm", IMAGES, (9, 8), bias=False),
    layer("RMSNorm", SERIES, 11),
    layer("RMSNorm", SERIES, (4, 11), 0.1, False),
    layer("GroupNorm", IMAGES, 2, 4),
    *(layer(name, IMAGES) for name in ACTIVATIONS.split()),
    *(layer(name, IMAGES) for name in ("Hardsigmoid", "Hardswish", "Flatten", "Identity")),
    layer("Softplus", IMAGES, 2.0, 3.0),
    layer("GELU", IMAGES, approximate="tanh"),
    layer("Softmax", IMAGES, 1),
    layer("LogSoftmax", IMAGES, dim=-1),
    layer("Unflatten", IMAGES, -2, (3, 3)),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("name", "shape", "args", "kwargs"), LAYERS)
def test_a_layer_matches_in_training_and_then_in_evaluation(name, shape, args, kwargs):
    mine, theirs = twins(name, *args, **kwargs)
    for training in (True, True, False):
        mine.zero_grad()
        theirs.zero_grad()
        assert_same_module(mine.train(training), theirs.train(training), floats(*shape))


def test_an_embeddings_padding_row_is_zero_and_gets_no_gradient():
    assert not nn.Embedding(5, 3, padding_idx=-1).weight[4].detach().numpy().any()
    assert_same_module(*twins("Embedding", 5, 3, padding_idx=2), torch.randint(5, (4, 6)))
    with pytest.raises(IndexError, match="from 0 to 4, but one is 5"):
        nn.Embedding(5, 3)(lockstep.tensor([1, 5]))


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("case", ["self", "causal", "cross", "padded", "by-head", "unbatched"])
def test_multihead_attention_matches(case, need_weights):
    mine, theirs = twins("MultiheadAttention", 8, 2, batch_first=case != "cross")
    x, memory = floats(5, 8) if case == "unbatched" else floats(3, 5, 8), floats(4, 5, 8)
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)
    options = {
        "causal": {"attn_mask": future, "is_causal": True},
        "padded": {
            "attn_mask": future,
            "key_padding_mask": torch.arange(5) > torch.tensor([[1], [4], [2]]),
        },
        "by-head": {"attn_mask": torch.randn(6, 5, 5), "average_attn_weights": False},
    }.get(case, {})
    source = memory if case == "cross" else x
    assert_same_module(mine, theirs, x, source, source, need_weights=need_weights, **options)


@pytest.mark.parametrize(
    ("key", "size", "options"),
    [
        ((2, 4, 5, 6), 6, {"is_causal": True, "scale": 0.7}),
        ((2, 4, 7, 6), 6, {"is_causal": True}),
        ((2, 2, 5, 6), 6, {"enable_gqa": True}),
        ((2, 4, 7, 6), 3, {}),
        ((2, 4, 5, 6), 6, {"attn_mask": torch.ones(5, 5, dtype=torch.bool).tril(-1)}),
        ((2, 4, 5, 6), 6, {"attn_mask": torch.full((5, 5), -math.inf).triu()}),
    ],
    ids=["scaled", "longer-keys", "grouped", "narrow-values", "blind-query", "blind-float"],
)
def test_scaled_dot_product_attention_matches(key, size, options):
    functions = (side.functional.scaled_dot_product_attention for side in (nn, torch.nn))
    tensors = floats(2, 4, 5, 6), floats(*key), floats(*key[:-1], size)
    assert_same_function(*functions, *tensors, **options)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses_match(reduction):
    classes, shares = torch.randint(4, (6, 3)), torch.rand(6, 4, 3).softmax(1)
    weight = torch.rand(4)
    for name, target, options in [
        ("CrossEntropyLoss", classes.masked_fill(classes == 1, -100), {}),
        ("CrossEntropyLoss", classes, {"weight": weight, "ignore_index": 2}),
        ("CrossEntropyLoss", classes, {"weight": weight, "label_smoothing": 0.2}),
        ("CrossEntropyLoss", shares, {"weight": weight, "label_smoothing": 0.2}),
        ("NLLLoss", classes, {"weight": weight, "ignore_index": 0}),
        ("MSELoss", shares, {}),
        ("L1Loss", shares, {}),
        ("HuberLoss", shares, {"delta": 0.5}),
        ("SmoothL1Loss", shares, {"beta": 2.0}),
        ("BCEWithLogitsLoss", shares, {"pos_weight": torch.rand(3)}),
        ("BCELoss", shares, {}),
        ("KLDivLoss", shares * (shares > 0.2), {}),
    ]:
        scores = torch.rand(6, 4, 3).requires_grad_() if name == "BCELoss" else floats(6, 4, 3)
        how = "batchmean" if (name, reduction) == ("KLDivLoss", "mean") else reduction
        assert_same_module(*twins(name, reduction=how, **options), scores, target)


def test_a_loss_refuses_targets_that_do_not_fit():
    with pytest.raises(ValueError, match=r"outputs are \[4, 1\] and the targets \[4\]"):
        nn.MSELoss()(lockstep.zeros(4, 1), lockstep.zeros(4))
    with pytest.raises(IndexError, match="from 0 to 2, but one is 3"):
        nn.CrossEntropyLoss()(lockstep.zeros(2, 3), lockstep.tensor([0, 3]))


def test_dropout_draws_anew_in_training_and_keeps_the_mean():
    dropout, x = nn.Dropout(0.25), lockstep.ones(100, 100)
    first, second = dropout(x).numpy(), dropout(x).numpy()
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert first.mean() == pytest.approx(1, abs=0.03)
    assert (first != second).any()
    assert (dropout.eval()(x).numpy() == 1).all()
    channels = nn.Dropout2d()(lockstep.ones(8, 8, 3, 3)).numpy()
    assert set(channels.sum((2, 3)).flat) == {0, 18}


def assert_same_distribution(mine, theirs):
    quantiles = [0.02, 0.25, 0.5, 0.75, 0.98]
    a, b = (np.quantile(tensor.detach().numpy(), quantiles) for tensor in (mine, theirs))
    np.testing.assert_allclose(a, b, atol=0.1 * np.abs(b).max())


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Linear", (20, 4000)),
        ("Conv2d", (6, 4000, 3, 1, 0, 1, 2)),
        ("ConvTranspose1d", (6, 4000, 3)),
        ("Embedding", (100, 100)),
        ("MultiheadAttention", (96, 4)),
        ("BatchNorm1d", (4,)),
    ],
)
def test_first_values_have_pytorchs_distributions(name, args):
    mine, theirs = (getattr(side, name)(*args).state_dict() for side in (nn, torch.nn))
    for key, tensor in theirs.items():
        assert_same_distribution(mine[key], tensor)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("trunc_normal_", {"a": -0.5}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 2}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "relu"}),
    ],
)
def test_initializers_have_pytorchs_distributions(name, options):
    mine = getattr(nn.init, name)(nn.Parameter(lockstep.zeros(200, 20, 3)), **options)
    assert_same_distribution(mine, getattr(torch.nn.init, name)(torch.zeros(200, 20, 3), **options))


def tied_model(nn, ones):
    model = nn.Module()
    model.blocks = nn.ModuleList([nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))] * 2)
    model.ends = nn.ModuleDict({"embed": nn.Embedding(3, 2), "head": nn.Linear(2, 3, bias=False)})
    model.ends["head"].weight = model.ends["embed"].weight
    model.scale = nn.Parameter(ones(1))
    model.register_buffer("table", ones(2), persistent=False)
    return model


def test_members_have_pytorchs_names_and_order():
    mine, theirs = tied_model(nn, lockstep.ones), tied_model(torch.nn, torch.ones)
    for members in ("named_parameters", "named_buffers", "named_modules", "state_dict"):
        assert list(dict(getattr(mine, members)())) == list(dict(getattr(theirs, members)()))
    with pytest.raises(TypeError, match="'scale' must be a Parameter"):
        mine.scale = lockstep.ones(1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_keeps_its_ties_and_shares_nothing(duplicate):
    model = tied_model(nn, lockstep.ones)
    other = duplicate(model)
    assert other.ends["head"].weight is other.ends["embed"].weight
    assert other.scale is next(other.parameters())
    nn.init.zeros_(other.scale)
    assert model.scale.item() == 1


def test_a_state_that_does_not_fit_is_described_and_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))
    before = copy.deepcopy(model.state_dict())
    state = {"0.weight": np.zeros((3, 2)), "0.bias": np.zeros(4), "2.bias": np.zeros(1)}
    with pytest.raises(RuntimeError) as error:
        model.load_state_dict(state)
    assert str(error.value).splitlines()[1:] == [
        "  0.bias is [4], but the model's is [3]",
        "  missing: 1.weight, 1.bias",
        "  not in the model: 2.bias",
    ]
    assert (model[0].weight == before["0.weight"]).all()
    del state["0.bias"]
    assert model.load_state_dict(state, strict=False).unexpected_keys == ["2.bias"]
    assert (model[0].weight == 0).all()


def test_to_converts_floats_and_keeps_each_parameter():
    model = nn.BatchNorm1d(2)
    weight = model.weight
    model.to(lockstep.float64)
    assert model.weight is weight
    assert weight.requires_grad
    assert weight.dtype == model.running_var.dtype == lockstep.float64
    assert model.num_batches_tracked.dtype == lockstep.int64


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.8, "nesterov": True}),
        ("Adam", {"weight_decay": 0.1, "betas": (0.8, 0.9)}),
        ("AdamW", {"weight_decay": 0.3, "eps": 1e-3}),
    ],
)
def test_an_optimizer_matches_and_each_side_loads_the_others_state(name, options):
    models, x = twins("Linear", 4, 3), torch.randn(8, 4)

    def make(side, model):
        groups = [{"params": [model.weight]}, {"params": model.bias, "lr": 0.02}]
        return getattr(side, name)(groups, lr=0.1, **options)

    def train(optimizers):
        sides = zip((nn, torch.nn), models, optimizers, (ours(x), x), strict=True)
        for side, model, optimizer, inputs in sides:
            for _ in range(4):
                optimizer.zero_grad()
                (model(inputs) ** 2).sum().backward()
                side.utils.clip_grad_norm_(model.parameters(), 5)
                optimizer.step()
        for a, b in zip(*(model.parameters() for model in models), strict=True):
            assert_close(a, b)

    first, second = (list(map(make, (optim, torch.optim), models)) for _ in range(2))
    train(first)
    saved = first[0].state_dict()
    for state in saved["state"].values():
        state.update({k: torch.from_dlpack(v) for k, v in state.items() if k != "step"})
    second[0].load_state_dict(first[1].state_dict())
    second[1].load_state_dict(saved)
    train(second)


def test_an_optimizer_refuses_what_it_cannot_train():
    weight = nn.Parameter(lockstep.ones(2))
    for parameters, options, message in [
        ([], {}, "no parameters"),
        ([weight, weight], {}, "twice"),
        ([weight * 2], {}, "the result of an op"),
        ([weight], {"lr": -1}, "lr must be 0 or more"),
    ]:
        with pytest.raises(ValueError, match=message):
            optim.AdamW(parameters, **options)
