"""LC-GAN's discriminator: a residual trunk, a real-or-fake head and two projection heads (section 3.1)."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.stored_names import accept_stored_names, stored_name
from posable.models.layers import RELU_GAIN, Conv, Dense, leaky
from posable.models.ops.filters import box_blur

_DENSE_LR_MULTIPLIER = 0.01


class Embeddings(NamedTuple):
    """The projection heads' outputs are unit vectors [N, width], each named for what it should ignore."""

    geometry_blind: Tensor  # the paper's h^g
    appearance_blind: Tensor  # the paper's h^a

    def take(self, rows: Tensor | slice) -> "Embeddings":
        return Embeddings(self.geometry_blind[rows], self.appearance_blind[rows])

    def thirds(self) -> tuple["Embeddings", "Embeddings", "Embeddings"]:
        first, second, third = map(Embeddings, self.geometry_blind.chunk(3), self.appearance_blind.chunk(3))
        return first, second, third

    def in_groups(self) -> tuple["Embeddings", "Embeddings", "Embeddings"]:
        """Return these embeddings, those of the other geometry, and those of the other appearance.

        The rows come in groups of four: two geometries by two appearances.
        """
        rows = torch.arange(len(self.geometry_blind), device=self.geometry_blind.device)
        return self, self.take(rows ^ 2), self.take(rows ^ 1)


class ProjectionHeads(nn.Module):
    def __init__(self, widths: Sequence[int], lr_multiplier: float) -> None:
        super().__init__()
        self.geometry_blind = _mlp(widths, lr_multiplier)
        self.appearance_blind = _mlp(widths, lr_multiplier)

    def forward(self, x: Tensor) -> Embeddings:
        x = x.flatten(1)
        return Embeddings(F.normalize(self.geometry_blind(x).float()), F.normalize(self.appearance_blind(x).float()))


def _mlp(widths: Sequence[int], lr_multiplier: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [Dense(inputs, outputs, lr_multiplier=lr_multiplier), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers[:-1])


class ResidualBlock(nn.Module):
    """A residual block of StyleGAN2's discriminator, which halves the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.skip = Conv(inputs, outputs, 1, bias=False, gain=math.sqrt(0.5))
        self.conv0 = Conv(inputs, inputs, 3, gain=RELU_GAIN)
        self.conv1 = Conv(inputs, outputs, 3, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(F.avg_pool2d(x, 2)) + leaky(self.conv1(box_blur(leaky(self.conv0(x)))))


class Discriminator(nn.Module):
    def __init__(self, widths: Sequence[int], embedding_width: int, channels: int = 3) -> None:
        """Build it for `widths`, the channels at 4, 8, 16, ... px, as for the generator."""
        super().__init__()
        accept_stored_names(self)
        top = widths[0]
        self.from_rgb = Conv(channels, widths[-1], 1)
        self.blocks = nn.Sequential(*(ResidualBlock(*pair) for pair in pairwise(reversed(widths))))
        self.last_conv = Conv(top + 1, top, 3)
        self.score = _mlp([16 * top, top, 1], _DENSE_LR_MULTIPLIER)
        self.projections = ProjectionHeads([16 * top, 4 * top, top, embedding_width], _DENSE_LR_MULTIPLIER)

    def trunk(self, pictures: Tensor) -> Tensor:
        """Compute the 4 px feature map that all three heads read."""
        return self.blocks(leaky(self.from_rgb(pictures)))

    def logits(self, trunk: Tensor, group: int) -> Tensor:
        """Score each picture as real or fake. Each run of `group` pictures shares a minibatch standard deviation."""
        x = leaky(self.last_conv(torch.cat([trunk, _minibatch_std(trunk, group)], dim=1)))
        return self.score(x.flatten(1)).float()[:, 0]

    def inherit_weights(self, state: Mapping[str, Tensor], added_blocks: int) -> None:
        """Load the state dict of a discriminator that has `added_blocks` fewer blocks.

        The added blocks come first. They keep their fresh weights, and so does the layer before them.
        """
        moved = {
            re.sub(r"(?<=^blocks\.)[0-9]+", lambda depth: str(int(depth[0]) + added_blocks), name): value
            for name, value in state.items()
            if not added_blocks or not stored_name(name).startswith(stored_name("from_rgb."))
        }
        self.load_state_dict(self.state_dict() | moved)

    def early_parameters(self, smallest_size: int) -> list[nn.Parameter]:
        """List the parameters that FreezeD freezes: those of every layer that reads a map of this size or larger."""
        resolution = 4 << len(self.blocks)
        early = [block for depth, block in enumerate(self.blocks) if resolution >> depth >= smallest_size]
        return [parameter for layer in (self.from_rgb, *early) for parameter in layer.parameters()]


def _minibatch_std(x: Tensor, group: int) -> Tensor:
    """Compute the minibatch standard deviation of each picture's group, as a channel [N, 1, H, W]."""
    deviation = (x.float().reshape(len(x) // group, group, -1).var(1, correction=0) + 1e-8).sqrt().mean(1)
    return deviation.repeat_interleave(group).view(-1, 1, 1, 1).expand(-1, 1, *x.shape[2:]).to(x.dtype)
