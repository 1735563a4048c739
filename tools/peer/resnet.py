"""ResNet with torchvision's parameter names and initialisation.

conda-forge has no torchvision that installs beside the pinned PyTorch.
"""

from collections import OrderedDict

import torch
from torch import nn

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


def conv(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        else:
            shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.pairs = [(conv(*shape), nn.BatchNorm2d(shape[1])) for shape in shapes]
        for number, (convolution, norm) in enumerate(self.pairs, start=1):
            self.add_module(f"conv{number}", convolution)
            self.add_module(f"bn{number}", norm)
        self.downsample = nn.Sequential()
        if stride != 1 or inputs != self.outputs:
            self.downsample.extend(
                [conv(inputs, self.outputs, 1, stride), nn.BatchNorm2d(self.outputs)]
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = x
        for convolution, norm in self.pairs[:-1]:
            y = norm(convolution(y)).relu_()
        convolution, norm = self.pairs[-1]
        return torch.relu_(norm(convolution(y)).add_(self.downsample(x)))


def resnet(depth: int, classes: int, stem: str, channels: int) -> nn.Sequential:
    small = stem == "small"
    layers = OrderedDict[str, nn.Module](
        conv1=conv(channels, 64, 3, 1) if small else conv(channels, 64, 7, 2),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.Identity() if small else nn.MaxPool2d(3, stride=2, padding=1),
    )
    channels = 64
    for stage, count in enumerate(BLOCKS[depth]):
        layers[f"layer{stage + 1}"] = blocks = nn.Sequential()
        for index in range(count):
            stride = 2 if stage > 0 and index == 0 else 1
            block = Block(channels, 64 << stage, stride, bottleneck=depth >= 50)
            blocks.append(block)
            channels = block.outputs
    layers.update(
        avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(channels, classes)
    )
    return nn.Sequential(layers)
