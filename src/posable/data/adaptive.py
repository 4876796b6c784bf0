"""Adaptive discriminator augmentation (Karras et al., NeurIPS 2020), for small sets of pictures.

Real and generated pictures are augmented alike before the discriminator sees them. Each augmentation is skipped often
enough that only the real distribution looks like the real one afterwards, so none leaks into the generator.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MAX_PROBABILITY = 0.7  # that paper saw leaks beyond 0.85, after far longer training
_TARGET = 0.6  # of the mean sign of real pictures' logits, which nears 1 as the discriminator learns them by heart


class AugmentParams(NamedTuple):
    """The sampled augmentation of each picture in a batch: one affine map of positions and one of colours."""

    geometry: Tensor  # [N, 2, 3]: where a pixel is read from, in widths from the centre
    colour: Tensor  # [N, 3, 4]

    @staticmethod
    def joined(several: Sequence["AugmentParams"]) -> "AugmentParams":
        return AugmentParams(*map(torch.cat, zip(*several, strict=True)))

    def take(self, rows: Tensor) -> "AugmentParams":
        return AugmentParams(self.geometry[rows], self.colour[rows])

    def apply(self, pictures: Tensor) -> Tensor:
        """Augment pictures [N, 3, size, size]. Unlike `grid_sample`, this has the second derivatives that R1 needs."""
        count = len(pictures)
        size = pictures.shape[-1]
        geometry = self.geometry.to(pictures)
        colour = self.colour.to(pictures)
        line = torch.arange(size).to(pictures) - (size - 1) / 2
        centres = torch.cartesian_prod(line, line).flip(1)
        whole_shift = (geometry[:, None, :, 2] * size).round()
        positions = centres @ geometry[:, :, :2].mT + whole_shift + (size - 1) / 2
        before = positions.floor()
        across, down = (positions - before)[..., None].unbind(2)
        left, top = _reflected(before.long(), size).unbind(2)
        right, bottom = _reflected(before.long() + 1, size).unbind(2)
        pixels = pictures.permute(0, 2, 3, 1).reshape(count, -1, 3)

        def read(row: Tensor, column: Tensor) -> Tensor:
            return pixels.gather(1, (row * size + column)[..., None].expand(-1, -1, 3))

        upper, lower = (read(row, left).lerp(read(row, right), across) for row in (top, bottom))
        changed = upper.lerp(lower, down) @ colour[:, :, :3].mT + colour[:, None, :, 3]
        return changed.view(count, size, size, 3).permute(0, 3, 1, 2)


def sample_params(count: int, probability: float, random: torch.Generator) -> AugmentParams:
    """Sample ADA's flips, rotations, translations, scalings and colour changes, each with the given probability."""

    def sometimes(amounts: Tensor) -> Tensor:
        return amounts * (torch.rand(count, 1, 1, generator=random) < probability)

    def uniform(rows: int = 1) -> Tensor:
        return sometimes(2 * torch.rand(count, rows, 1, generator=random) - 1)

    def normal() -> Tensor:
        return sometimes(torch.randn(count, 1, 1, generator=random))

    def flip() -> Tensor:
        return 1 - 2.0 * (uniform() > 0)

    angle = math.pi / 2 * (2 * uniform()).round() + math.pi * uniform()
    turn = angle.cos() * torch.eye(2) + angle.sin() * torch.tensor([[0.0, -1.0], [1.0, 0.0]])
    stretch = 2 ** (0.2 * normal())
    scales = 2 ** (0.2 * normal()) * torch.cat([flip() * stretch, 1 / stretch], dim=2)
    geometry = torch.cat([turn * scales, 0.125 * uniform(2)], dim=2)

    grey = torch.full((3, 3), 1 / 3)
    hue = math.pi * uniform()
    about_grey = (torch.eye(3).roll(1, 0) - torch.eye(3).roll(-1, 0)) / math.sqrt(3)
    chroma = hue.cos() * (torch.eye(3) - grey) + hue.sin() * about_grey
    mix = 2 ** (0.5 * normal()) * (flip() * grey + 2 ** normal() * chroma)
    return AugmentParams(geometry, F.pad(mix, (0, 1)) + 0.2 * normal() * torch.eye(4)[3])


class AdaptiveAugment(nn.Module):
    """Holds ADA's augmentation probability p, and adapts it to how much the discriminator overfits.

    p can rise by 1 while the discriminator sees `pictures_to_adapt` real pictures. It is saved in checkpoints.
    """

    probability: Tensor

    def __init__(self, pictures_to_adapt: int) -> None:
        super().__init__()
        self.pictures_to_adapt = pictures_to_adapt
        self.register_buffer("probability", torch.zeros(()))

    def draw(self, count: int, random: torch.Generator) -> AugmentParams:
        return sample_params(count, float(self.probability), random)

    def adapt(self, real_sign: float, pictures: int) -> None:
        """Move p by one step, so as to bring the mean sign of the real logits (ADA's r_t) towards its target."""
        change = math.copysign(pictures / self.pictures_to_adapt, real_sign - _TARGET)
        self.probability = (self.probability + change).clamp(0, MAX_PROBABILITY)


def _reflected(index: Tensor, size: int) -> Tensor:
    index = index % (2 * size)
    return torch.minimum(index, 2 * size - 1 - index)
