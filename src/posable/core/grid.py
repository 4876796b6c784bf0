"""Positions on a map, as `grid_sample` takes them, and resizing a map."""

import functools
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
    if maps.shape[-2:] == (rows, columns):
        return maps
    if maps.is_mps and (maps.shape[-2] % rows or maps.shape[-1] % columns):
        return F.adaptive_avg_pool2d(maps.cpu(), (rows, columns)).to(maps.device)
    return F.adaptive_avg_pool2d(maps, (rows, columns))


def antialiased(pictures: Tensor, shape: Sequence[int], mode: str = "bilinear") -> Tensor:
    """Resize pictures as `interpolate` does with antialiasing, but by two matrix products: MPS has their gradient."""
    if pictures.shape[2:] == tuple(shape):
        return pictures
    down, across = (_resizing(*lengths, mode).to(pictures) for lengths in zip(pictures.shape[2:], shape, strict=True))
    return down.T @ pictures @ across


@functools.lru_cache(maxsize=16)
@torch.inference_mode(False)
def _resizing(inputs: int, outputs: int, mode: str) -> Tensor:
    impulses = torch.eye(inputs)[None, None]
    return F.interpolate(impulses, (inputs, outputs), mode=mode, antialias=True)[0, 0]
