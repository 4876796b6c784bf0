"""Resampling a feature map along a flow field."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import pixel_centres, sides
from posable.core.reference import uses_reference_operations

# Bilinear repeats the border; bicubic, which the paper's network uses, reads zeros outside.
Interpolation = Literal["bilinear", "bicubic"]


def warp(x: Tensor, flow: Tensor, interpolation: Interpolation) -> Tensor:
    """Sample x [N, C, H, W] at each pixel plus flow [N, 2, H, W], which is x then y with the map spanning -1..1."""
    is_narrow = interpolation == "bicubic" and x.shape[1] <= 16  # then finding 16 taps costs more than using them
    resample = warp_by_rows if x.is_cpu and not is_narrow and not uses_reference_operations() else warp_plain
    # Positions need float32: bfloat16 cannot tell neighbouring pixels of a large map apart.
    return resample(x.float(), flow.float(), interpolation).to(x.dtype)


def warp_plain(x: Tensor, flow: Tensor, interpolation: Interpolation) -> Tensor:
    """Compute `warp` by `grid_sample`."""
    grid = pixel_centres(x.shape[2:], x.device) + flow
    if interpolation == "bilinear":
        # The same as border padding, which not every backend has.
        edge = 1 - 1 / sides(x.shape[2:], x.device)
        grid = grid.clamp(-edge, edge)
    warped = F.grid_sample(x, grid.permute(0, 2, 3, 1), interpolation, align_corners=False)
    return warped.contiguous(memory_format=torch.channels_last)


def warp_by_rows(x: Tensor, flow: Tensor, interpolation: Interpolation) -> Tensor:
    """Compute `warp_plain` as weighted sums of whole channels-last pixels, which a CPU does much faster."""
    count, channels, height, width = x.shape
    across, down = ((pixel_centres((height, width), x.device) + flow + 1) / 2).unbind(1)
    find_taps = _linear_taps if interpolation == "bilinear" else _cubic_taps
    (columns, column_weights) = find_taps(across, width)
    (lines, line_weights) = find_taps(down, height)
    first_row = torch.arange(count, device=x.device).view(-1, 1, 1, 1, 1) * (height * width)
    rows = first_row + lines[..., None] * width + columns[..., None, :]
    weights = line_weights[..., None] * column_weights[..., None, :]
    per_pixel = columns.shape[-1] ** 2
    pixels = x.permute(0, 2, 3, 1).reshape(-1, channels)
    mixed = F.embedding_bag(
        rows.reshape(-1, per_pixel), pixels, mode="sum", per_sample_weights=weights.reshape(-1, per_pixel)
    )
    return mixed.view(count, height, width, channels).permute(0, 3, 1, 2)


def _linear_taps(coordinate: Tensor, size: int) -> tuple[Tensor, Tensor]:
    position = (coordinate * size - 0.5).clamp(0, size - 1)
    left = position.detach().floor()
    t = position - left
    return torch.stack([left, left + 1], -1).long().clamp(0, size - 1), torch.stack([1 - t, t], -1)


def _cubic_taps(coordinate: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the indices and weights of Keys' cubic convolution with a = -0.75, as in PyTorch."""
    position = coordinate * size - 0.5
    left = position.detach().floor()
    t = position - left
    s = 1 - t
    weights = torch.stack(
        [-0.75 * t * s * s, (1.25 * t - 2.25) * t * t + 1, (1.25 * s - 2.25) * s * s + 1, -0.75 * s * t * t], -1
    )
    taps = left.long()[..., None] + torch.arange(-1, 3, device=position.device)
    inside = taps.clamp(0, size - 1)
    return inside, weights * (inside == taps)
