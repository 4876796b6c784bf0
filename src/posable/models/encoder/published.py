"""The encoders of ReStyle-pSp and ReStyle-e4e. Their parts are named as the published files name them."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.encoder import Encoder, View
from posable.core.generator import Generator
from posable.models.encoder.config import PublishedConfig
from posable.models.layers import Dense

GROUP_LENGTHS = {"ir-se": (3, 4, 14, 3), "resnet-34": (3, 4, 6, 3)}
_LETTERBOX = slice(32, 224)


class PublishedEncoder(Encoder):
    config: PublishedConfig
    size = 256

    def __init__(self, config: PublishedConfig, generator: Generator) -> None:
        super().__init__()
        self.config = config
        self.passes = config.passes
        first = config.widths[0]
        stem = _conv(6, first, 3) if config.kind == "ir-se" else _conv(6, first, 7, stride=2)
        self.input_layer = nn.Sequential(stem, _Norm(first), nn.PReLU(first))
        self.body = nn.Sequential(*_units(config))
        self.styles = nn.ModuleList(_Head(config.widths[-1], config.head_width, slot.width) for slot in generator.slots)

    def forward(self, wanted: View, current: View) -> Tensor:
        both = torch.cat([wanted.pictures, current.pictures], dim=1)
        x = self.body(self.input_layer(both[:, :, _LETTERBOX] if self.config.letterboxed else both))
        first, *others = (head(x) for head in self.styles)
        return torch.cat([first, *(first + row if self.config.progressive else row for row in others)], dim=1)


def _units(config: PublishedConfig) -> Iterator[nn.Module]:
    inputs = config.widths[0]
    for group, (length, width) in enumerate(zip(GROUP_LENGTHS[config.kind], config.widths, strict=True)):
        for position in range(length):
            if config.kind == "ir-se":
                yield _GatedUnit(inputs, width, 1 if position else 2, config.gate_widths[group])
            else:
                yield _BasicUnit(inputs, width, 1 if position or not group else 2)
            inputs = width


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)


class _Norm(nn.Module):
    """A batch normalisation that always uses its running statistics."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)


class _Gate(nn.Module):
    """A squeeze-and-excitation gate."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.fc1 = _conv(width, inner, 1)
        self.fc2 = _conv(inner, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(self.fc1(x.mean((2, 3), keepdim=True)).relu()).sigmoid()


class _GatedUnit(nn.Module):
    """A residual unit of the IR-SE backbone."""

    def __init__(self, inputs: int, width: int, stride: int, gate_width: int) -> None:
        super().__init__()
        self.shortcut_layer: nn.Module = nn.MaxPool2d(1, stride)
        if inputs != width:
            self.shortcut_layer = nn.Sequential(_conv(inputs, width, 1, stride), _Norm(width))
        convolutions = _conv(inputs, width, 3), nn.PReLU(width), _conv(width, width, 3, stride)
        self.res_layer = nn.Sequential(_Norm(inputs), *convolutions, _Norm(width), _Gate(width, gate_width))

    def forward(self, x: Tensor) -> Tensor:
        return self.res_layer(x) + self.shortcut_layer(x)


class _BasicUnit(nn.Module):
    """A residual unit of ResNet-34."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = _conv(inputs, width, 3, stride)
        self.bn1 = _Norm(width)
        self.conv2 = _conv(width, width, 3)
        self.bn2 = _Norm(width)
        self.downsample = nn.Identity() if stride == 1 else nn.Sequential(_conv(inputs, width, 1, stride), _Norm(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x))


class _Head(nn.Module):
    """A map2style head, which reduces the 16 px feature map to one row of the latent."""

    def __init__(self, inputs: int, width: int, row_width: int) -> None:
        super().__init__()
        convolutions = (nn.Conv2d(each, width, 3, stride=2, padding=1) for each in (inputs, width, width, width))
        self.convs = nn.Sequential(*(part for conv in convolutions for part in (conv, nn.LeakyReLU(0.01))))
        self.linear = Dense(width, row_width)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.convs(x).flatten(1))
