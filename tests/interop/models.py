"""The `model` sections that several tests use."""


def sequential(*layers):
    return {"type": "sequential", "layers": list(layers)}


def linear(features, **options):
    return {"linear": {"features": features, **options}}


def conv(channels, kernel, **options):
    return {"conv2d": {"channels": channels, "kernel": kernel, **options}}


def resnet(depth, stem):
    return {"type": "resnet", "depth": depth, "classes": 10, "stem": stem}


MLP = sequential("flatten", linear(64), "relu", linear(32), "relu", linear(10))

# Smooth, so that rounding cannot flip a unit and any optimizer's run can be compared.
SMOOTH_MLP = sequential("flatten", linear(32), "layer_norm", "tanh", linear(16), "gelu", linear(10))

RELU_CNN = sequential(
    *(conv(8, 3, padding=1), "relu", {"max_pool": {"kernel": 2}}),
    *(conv(16, 3, padding=1), "relu", {"max_pool": {"kernel": 2}}),
    *("flatten", linear(32), "relu", linear(10)),
)

BATCH_NORM_CNN = sequential(
    *(conv(8, 3, padding=1), "batch_norm", "silu", {"avg_pool": {"kernel": 2}}),
    *(conv(16, 3, padding=1, bias=False), "batch_norm", "silu", {"avg_pool": {"kernel": 2}}),
    *("flatten", linear(32), "batch_norm", "silu", linear(10)),
)

GPT2 = {"type": "gpt2", "vocab": 101, "context": 32, "layers": 2, "heads": 4, "width": 64}

LLAMA = {**GPT2, "type": "llama", "kv_heads": 2, "hidden": 90, "rope_theta": 500.0}
