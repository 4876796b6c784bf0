"""Augmentations that run on the device. Those of LC-GAN's equation 1 sample new parameters for every picture.

Pictures are [N, 3, H, W] in -1..1. Random numbers come from a CPU generator, so a seed means the same everywhere.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import pixel_centres
from posable.core.transfer import upload

_CORNERS = ((-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0))
_LUMA = (0.299, 0.587, 0.114)


def _uniform(low: float, high: float, shape: tuple[int, ...], random: torch.Generator) -> Tensor:
    return torch.empty(shape).uniform_(low, high, generator=random)


def random_perspective(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Warp by a random homography that moves each corner by 0.05 to 0.1 of the size on each axis, reflecting edges."""
    count = len(pictures)
    corners = torch.tensor(_CORNERS).expand(count, 4, 2)
    signs = _uniform(-1, 1, (count, 4, 2), random).sign()
    matrix = _homography(corners, corners + 2 * signs * _uniform(0.05, 0.1, (count, 4, 2), random))
    points = F.pad(pixel_centres(pictures.shape[2:], pictures.device).permute(1, 2, 0), (0, 1), value=1.0)
    moved = torch.einsum("nij,hwj->nhwi", upload(matrix, pictures.device), points)
    return F.grid_sample(pictures, moved[..., :2] / moved[..., 2:], padding_mode="reflection", align_corners=False)


def random_similarity(pictures: Tensor, strength: float, random: torch.Generator) -> Tensor:
    """Translate, rotate and scale at random. At strength 1 the standard deviations are 4%, 7 degrees and 7%."""
    zoom, angle, across, down = strength * torch.randn(4, len(pictures), generator=random)
    scale = (0.07 * zoom).exp()
    cos = scale * (0.12 * angle).cos()
    sin = scale * (0.12 * angle).sin()
    aspect = pictures.shape[2] / pictures.shape[3]  # each side spans -1..1, so a plain rotation would shear
    matrix = torch.stack([cos, -sin * aspect, 0.08 * across, sin / aspect, cos, 0.08 * down], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(upload(matrix, pictures.device), list(pictures.shape), align_corners=False)
    return F.grid_sample(pictures, grid, "bicubic", "reflection", align_corners=False).clamp(-1, 1)


def random_shift(batches: list[Tensor], random: torch.Generator) -> list[Tensor]:
    """Move every picture by the same few whole pixels."""
    across, down = torch.randint(-4, 5, (2,), generator=random).tolist()
    height, width = batches[0].shape[2:]
    padded = (F.pad(pictures, (4, 4, 4, 4), mode="reflect") for pictures in batches)
    return [
        each.narrow(2, 4 + down, height).narrow(3, 4 + across, width).contiguous(memory_format=torch.channels_last)
        for each in padded
    ]


def random_crop(batches: list[Tensor], side: int, random: torch.Generator) -> list[Tensor]:
    """Cut the same random square, of this side, from every picture. A narrower picture keeps its whole width."""
    top, left = (int(torch.randint(max(0, each - side) + 1, (), generator=random)) for each in batches[0].shape[2:])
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
    erased = upload(_uniform(0, 1, (len(pictures), 1, 1, 1), random) < 0.5, pictures.device)
    return torch.where(erased, erase(pictures, random), jitter_colour(pictures, random))


def erase(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Fill one random rectangle of each picture with black. It covers 0.3 to 0.5 of each side."""
    count = len(pictures)
    extent = _uniform(0.3, 0.5, (count, 2, 1, 1), random)
    start = _uniform(0, 1, (count, 2, 1, 1), random) * (1 - extent)
    places = (pixel_centres(pictures.shape[2:], pictures.device) + 1) / 2 - upload(start, pictures.device)
    is_inside = ((places >= 0) & (places < upload(extent, pictures.device))).all(1, keepdim=True)
    return pictures.masked_fill(is_inside, -1.0)


def jitter_colour(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Change brightness, contrast and saturation by up to 0.2, and hue by up to 0.2 of a turn."""
    amounts = _uniform(-0.2, 0.2, (4, len(pictures), 1, 1, 1), random)
    brightness, contrast, saturation, hue = upload(amounts, pictures.device)
    luma = upload(torch.tensor(_LUMA).view(3, 1, 1), pictures.device)
    x = (pictures + 1) * (1 + brightness) - 1
    x = x.lerp((x * luma).sum(1, keepdim=True).mean((2, 3), keepdim=True), -contrast)
    x = x.lerp((x * luma).sum(1, keepdim=True), -saturation)
    # Rodrigues' rotation about the grey axis.
    grey = x.mean(1, keepdim=True)
    angle = 2 * math.pi * hue
    x = grey + (x - grey) * angle.cos() + (x.roll(1, 1) - x.roll(-1, 1)) * (angle.sin() / math.sqrt(3))
    return x.clamp(-1, 1)
