"""LC-GAN's discriminator: a residual trunk, a real-or-fake head and two projection heads (section 3.1)."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.models.layers import RELU_GAIN, Conv, Dense, leaky
from posable.models.ops.filters import box_blur

_SLOW_RATE = 0.01  # the learning-rate multiplier of the dense layers


class Embeddings(NamedTuple):
    """Unit vectors [N, width], each named for what it ignores."""

    geometry_blind: Tensor  # the paper's h^g
    appearance_blind: Tensor  # the paper's h^a

    def take(self, rows: Tensor | slice) -> "Embeddings":
        return Embeddings(self.geometry_blind[rows], self.appearance_blind[rows])

    def thirds(self) -> tuple["Embeddings", "Embeddings", "Embeddings"]:
        first, second, third = map(Embeddings, self.geometry_blind.chunk(3), self.appearance_blind.chunk(3))
        return first, second, third

    def in_groups(self) -> tuple["Embeddings", "Embeddings", "Embeddings"]:
        """Of groups of two geometries by two appearances: each, that with the other geometry, and the other look."""
        rows = torch.arange(len(self.geometry_blind), device=self.geometry_blind.device)
        return self, self.take(rows ^ 2), self.take(rows ^ 1)


class ProjectionHeads(nn.Module):
    def __init__(self, widths: Sequence[int], rate: float) -> None:
        super().__init__()
        self.geometry_blind = _perceptron(widths, rate)
        self.appearance_blind = _perceptron(widths, rate)

    def forward(self, x: Tensor) -> Embeddings:
        x = x.flatten(1)
        return Embeddings(F.normalize(self.geometry_blind(x).float()), F.normalize(self.appearance_blind(x).float()))


def _perceptron(widths: Sequence[int], rate: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [Dense(inputs, outputs, rate=rate), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers[:-1])


class ResidualBlock(nn.Module):
    """Halves the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.skip = Conv(inputs, outputs, 1, bias=False, gain=math.sqrt(0.5))
        self.conv0 = Conv(inputs, inputs, 3, gain=RELU_GAIN)
        self.conv1 = Conv(inputs, outputs, 3, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(F.avg_pool2d(x, 2)) + leaky(self.conv1(box_blur(leaky(self.conv0(x)))))


class Discriminator(nn.Module):
    def __init__(self, widths: Sequence[int], embedding_width: int, channels: int = 3) -> None:
        """`widths` are the channels at 4, 8, 16, ... px, as for the generator."""
        super().__init__()
        top = widths[0]
        self.from_picture = Conv(channels, widths[-1], 1)
        self.blocks = nn.Sequential(*(ResidualBlock(*pair) for pair in pairwise(reversed(widths))))
        self.last_conv = Conv(top + 1, top, 3)
        self.score = _perceptron([16 * top, top, 1], _SLOW_RATE)
        self.projections = ProjectionHeads([16 * top, 4 * top, top, embedding_width], _SLOW_RATE)

    def trunk(self, pictures: Tensor) -> Tensor:
        """The 4 px map that all three heads read."""
        return self.blocks(leaky(self.from_picture(pictures)))

    def logits(self, trunk: Tensor, group: int) -> Tensor:
        """Each run of `group` pictures is judged together."""
        x = leaky(self.last_conv(torch.cat([trunk, _minibatch_deviation(trunk, group)], dim=1)))
        return self.score(x.flatten(1)).float()[:, 0]

    def early_parameters(self, smallest_size: int) -> list[nn.Parameter]:
        """What FreezeD freezes: every layer that reads a map of this size or larger."""
        resolution = 4 << len(self.blocks)
        early = [block for depth, block in enumerate(self.blocks) if resolution >> depth >= smallest_size]
        return [parameter for layer in (self.from_picture, *early) for parameter in layer.parameters()]


def _minibatch_deviation(x: Tensor, group: int) -> Tensor:
    """A channel [N, 1, H, W] that tells how much each picture's group varies, which exposes a collapse."""
    deviation = (x.float().reshape(len(x) // group, group, -1).var(1, correction=0) + 1e-8).sqrt().mean(1)
    return deviation.repeat_interleave(group).view(-1, 1, 1, 1).expand(-1, 1, *x.shape[2:]).to(x.dtype)
