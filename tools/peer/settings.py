"""What "the losses match" means, and the settings in which rounding alone stays well inside it."""

LOSS_TOLERANCE = 1e-4
BF16_LOSS_TOLERANCE = 2e-2  # Also for TF32.
TRANSFORMER_SETTING = ({"type": "adamw", "lr": 1e-3}, 20)
RELU_SETTING = ({"type": "sgd", "lr": 0.01, "momentum": 0.9}, 20)
BATCH_NORM_SETTING = ({"type": "sgd", "lr": 1e-3}, 20)
RESNET_SETTING = ({"type": "sgd", "lr": 1e-4}, 3)
