"""Positions on a map, as `grid_sample` takes them, and averaging a map over a grid of cells."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

Shape = tuple[int, int]  # height, width


def pixel_centres(shape: Sequence[int], device: torch.device) -> Tensor:
    """Return the positions [2, height, width] of a map's pixel centres: x and then y, each in -1..1."""
    down, across = ((torch.arange(side, device=device) + 0.5) * (2 / side) - 1 for side in shape)
    return torch.stack(torch.meshgrid(across, down, indexing="xy"))


def sides(shape: Sequence[int], device: torch.device) -> Tensor:
    """Return a map's width and height as a tensor [2, 1, 1], by which positions can be scaled."""
    return torch.cat([torch.full((1, 1, 1), side, device=device) for side in (shape[1], shape[0])])  # with no copy


def adaptive_pool(maps: Tensor, size: int | Sequence[int]) -> Tensor:
    """Compute `adaptive_avg_pool2d` on any device. Apple's MPS takes only sizes that divide the map's."""
    rows, columns = (size, size) if isinstance(size, int) else size
    if maps.is_mps and (maps.shape[-2] % rows or maps.shape[-1] % columns):
        return F.adaptive_avg_pool2d(maps.cpu(), (rows, columns)).to(maps.device)
    return F.adaptive_avg_pool2d(maps, (rows, columns))
