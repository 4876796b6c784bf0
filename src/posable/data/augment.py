"""Augmentations that run on the device. Those of LC-GAN's equation 1 sample new parameters for every picture.

Pictures are [N, 3, H, W] in -1..1. Random numbers come from a CPU generator, so a seed means the same everywhere.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import pixel_centres

_CORNERS = ((-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0))
_LUMA = (0.299, 0.587, 0.114)


def _uniform(low: float, high: float, shape: tuple[int, ...], random: torch.Generator) -> Tensor:
    return torch.empty(shape).uniform_(low, high, generator=random)


def random_perspective(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Warp by a random homography that moves each corner by 0.05 to 0.1 of the size on each axis, reflecting edges."""
    count = len(pictures)
    size = pictures.shape[-1]
    corners = torch.tensor(_CORNERS).expand(count, 4, 2)
    signs = _uniform(-1, 1, (count, 4, 2), random).sign()
    matrix = _homography(corners, corners + 2 * signs * _uniform(0.05, 0.1, (count, 4, 2), random))
    points = F.pad(pixel_centres((size, size), pictures.device).permute(1, 2, 0), (0, 1), value=1.0)
    moved = torch.einsum("nij,hwj->nhwi", matrix.to(pictures.device), points)
    return F.grid_sample(pictures, moved[..., :2] / moved[..., 2:], padding_mode="reflection", align_corners=False)


def random_similarity(pictures: Tensor, strength: float, random: torch.Generator) -> Tensor:
    """Translate, rotate and scale at random. At strength 1 the standard deviations are 4%, 7 degrees and 7%."""
    zoom, angle, across, down = strength * torch.randn(4, len(pictures), generator=random)
    scale = (0.07 * zoom).exp()
    cos = scale * (0.12 * angle).cos()
    sin = scale * (0.12 * angle).sin()
    matrix = torch.stack([cos, -sin, 0.08 * across, sin, cos, 0.08 * down], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrix.to(pictures.device), list(pictures.shape), align_corners=False)
    return F.grid_sample(pictures, grid, "bicubic", "reflection", align_corners=False).clamp(-1, 1)


def random_shift(batches: list[Tensor], random: torch.Generator) -> list[Tensor]:
    """Move every picture by the same few whole pixels."""
    across, down = torch.randint(-4, 5, (2,), generator=random).tolist()
    size = batches[0].shape[-1]
    padded = (F.pad(pictures, (4, 4, 4, 4), mode="reflect") for pictures in batches)
    return [
        each.narrow(2, 4 + down, size).narrow(3, 4 + across, size).contiguous(memory_format=torch.channels_last)
        for each in padded
    ]


def random_crop(batches: list[Tensor], side: int, random: torch.Generator) -> list[Tensor]:
    """Cut the same random square, of this side, from every picture."""
    top, left = torch.randint(batches[0].shape[-1] - side + 1, (2,), generator=random).tolist()
    return [pictures[:, :, top : top + side, left : left + side] for pictures in batches]


def _homography(sources: Tensor, targets: Tensor) -> Tensor:
    """Solve for the homographies [N, 3, 3] that take four points [N, 4, 2] to four others."""
    lifted = F.pad(sources, (0, 1), value=1.0)
    blank = torch.zeros_like(lifted)
    for_x = torch.cat([lifted, blank, -sources * targets[..., :1]], dim=2)
    for_y = torch.cat([blank, lifted, -sources * targets[..., 1:]], dim=2)
    entries = torch.linalg.solve(torch.cat([for_x, for_y], dim=1), targets.mT.flatten(1))
    return F.pad(entries, (0, 1), value=1.0).view(-1, 3, 3)


def erase_or_jitter(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Apply LC-GAN's appearance augmentation: each picture gets either random erasing or a colour jitter."""
    erased = (_uniform(0, 1, (len(pictures), 1, 1, 1), random) < 0.5).to(pictures.device)
    return torch.where(erased, erase(pictures, random), jitter_colour(pictures, random))


def erase(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Fill one random rectangle of each picture with black. It covers 0.3 to 0.5 of each side."""
    count = len(pictures)
    size = pictures.shape[-1]
    extent = _uniform(0.3, 0.5, (count, 2, 1), random)
    start = _uniform(0, 1, (count, 2, 1), random) * (1 - extent)
    line = (torch.arange(size) + 0.5) / size
    inside = ((line >= start) & (line < start + extent)).to(pictures.device)
    return pictures.masked_fill(inside[:, 0, None, :, None] & inside[:, 1, None, None, :], -1.0)


def jitter_colour(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Change brightness, contrast and saturation by up to 0.2, and hue by up to 0.2 of a turn."""
    brightness, contrast, saturation, hue = _uniform(-0.2, 0.2, (4, len(pictures), 1, 1, 1), random).to(pictures.device)
    luma = pictures.new_tensor(_LUMA).view(3, 1, 1)
    x = (pictures + 1) * (1 + brightness) - 1
    x = x.lerp((x * luma).sum(1, keepdim=True).mean((2, 3), keepdim=True), -contrast)
    x = x.lerp((x * luma).sum(1, keepdim=True), -saturation)
    # Rodrigues' rotation about the grey axis.
    grey = x.mean(1, keepdim=True)
    angle = 2 * math.pi * hue
    x = grey + (x - grey) * angle.cos() + (x.roll(1, 1) - x.roll(-1, 1)) * (angle.sin() / math.sqrt(3))
    return x.clamp(-1, 1)


def recolour(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Mix the colour channels at random and add a smooth field of brightness.

    This is a stronger appearance augmentation than `jitter_colour`, for projection heads on frozen features.
    """
    count = len(pictures)
    device = pictures.device
    mix = torch.eye(3) + 0.3 * torch.randn(count, 3, 3, generator=random)
    light = 0.3 * torch.randn(count, 1, 4, 4, generator=random) + 0.25 * torch.randn(count, 1, 1, 1, generator=random)
    field = F.interpolate(light.to(device), pictures.shape[-1], mode="bilinear")
    return (torch.einsum("nij,njhw->nihw", mix.to(device), pictures) + field).clamp(-1, 1)
