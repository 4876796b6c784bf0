"""Adaptive discriminator augmentation (Karras et al., NeurIPS 2020), for small sets of pictures.

Real and generated pictures are augmented alike before the discriminator sees them. Each augmentation is skipped often
enough that only the real distribution looks like the real one afterwards, so none leaks into the generator.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from posable.core.grid import sides
from posable.core.transfer import upload

MAX_PROBABILITY = 0.7  # that paper saw leaks beyond 0.85, after far longer training
_TARGET = 0.6  # of the mean sign of real pictures' logits, which nears 1 as the discriminator learns them by heart


class AugmentParams(NamedTuple):
    """The sampled augmentation of each picture in a batch: one affine map of positions and one of colours."""

    geometry: Tensor  # [N, 2, 3]: where a pixel is read from, from the centre; the shift is a fraction of each side
    colour: Tensor  # [N, 3, 4]

    @staticmethod
    def joined(several: Sequence["AugmentParams"]) -> "AugmentParams":
        return AugmentParams(*map(torch.cat, zip(*several, strict=True)))

    def take(self, rows: Tensor) -> "AugmentParams":
        return AugmentParams(self.geometry[rows], self.colour[rows])

    def apply(self, pictures: Tensor) -> Tensor:
        """Augment pictures [N, 3, H, W]. Unlike `grid_sample`, this has the second derivatives that R1 needs."""
        count, _, height, width = pictures.shape
        geometry = self.geometry.to(pictures)
        colour = self.colour.to(pictures)
        lengths = sides((height, width), pictures.device).flatten()
        lines = (torch.arange(side, device=pictures.device, dtype=pictures.dtype) for side in (height, width))
        middle = (lengths - 1) / 2
        centres = torch.cartesian_prod(*lines).flip(1) - middle
        whole_shift = (geometry[:, None, :, 2] * lengths).round()
        positions = centres @ geometry[:, :, :2].mT + whole_shift + middle
        before = positions.floor()
        across, down = (positions - before)[..., None].unbind(2)
        left, top = _reflected(before.long(), lengths).unbind(2)
        right, bottom = _reflected(before.long() + 1, lengths).unbind(2)
        pixels = pictures.permute(0, 2, 3, 1).reshape(count, -1, 3)

        def read(row: Tensor, column: Tensor) -> Tensor:
            return pixels.gather(1, (row * width + column)[..., None].expand(-1, -1, 3))

        upper, lower = (read(row, left).lerp(read(row, right), across) for row in (top, bottom))
        changed = upper.lerp(lower, down) @ colour[:, :, :3].mT + colour[:, None, :, 3]
        return changed.view(count, height, width, 3).permute(0, 3, 1, 2)


def sample_params(count: int, probability: Tensor, random: torch.Generator) -> AugmentParams:
    """Sample ADA's flips, rotations, translations, scalings and colour changes, each with the given probability.

    They are made on the probability's device, because reading it would wait for that device.
    """
    device = probability.device
    uniform = 2 * torch.rand(7, count, 1, 1, generator=random) - 1
    normal = torch.randn(5, count, 1, 1, generator=random)
    chances = torch.rand(12, count, 1, 1, generator=random)
    chances[1] = chances[0]  # both axes of a shift
    amounts = upload(torch.cat([uniform, normal]), device) * (upload(chances, device) < probability)
    across, down, quarters, turn, mirror, invert, hue, stretch, zoom, contrast, saturation, brightness = amounts

    plane = torch.eye(2, device=device)
    angle = math.pi / 2 * (2 * quarters).round() + math.pi * turn
    rotation = angle.cos() * plane + angle.sin() * torch.stack([-plane[1], plane[0]])
    stretch = 2 ** (0.2 * stretch)
    scales = 2 ** (0.2 * zoom) * torch.cat([(1 - 2.0 * (mirror > 0)) * stretch, 1 / stretch], dim=2)
    geometry = torch.cat([rotation * scales, 0.125 * torch.cat([across, down], dim=1)], dim=2)

    space = torch.eye(3, device=device)
    about_grey = (space.roll(1, 0) - space.roll(-1, 0)) / math.sqrt(3)
    chroma = (math.pi * hue).cos() * (space - 1 / 3) + (math.pi * hue).sin() * about_grey
    mix = 2 ** (0.5 * contrast) * ((1 - 2.0 * (invert > 0)) / 3 + 2**saturation * chroma)
    return AugmentParams(geometry, torch.cat([mix, 0.2 * brightness.expand(-1, 3, 1)], dim=2))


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
        return sample_params(count, self.probability, random)

    def adapt(self, real_sign: Tensor, pictures: int) -> None:
        """Move p by one step, so as to bring the mean sign of the real logits (ADA's r_t) towards its target."""
        change = pictures / self.pictures_to_adapt * (real_sign - _TARGET).sign()
        self.probability = (self.probability + change).clamp(0, MAX_PROBABILITY)


def _reflected(index: Tensor, size: Tensor) -> Tensor:
    index = index % (2 * size)
    return torch.minimum(index, 2 * size - 1 - index)
