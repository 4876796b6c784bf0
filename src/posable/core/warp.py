"""Resampling a feature map along a flow field."""

import functools
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from posable.core.grid import pixel_centres, sides
from posable.core.reference import uses_reference_operations

# Bilinear repeats the border; bicubic, which the paper's network uses, reads zeros outside.
Interpolation = Literal["bilinear", "bicubic"]

# The weights of a cell's four corners, in reading order, as multiples of 1, x, y and xy. Then their slopes in x and y.
_BILINEAR = torch.tensor([[1.0, 0, 0, 0], [-1, 1, 0, 0], [-1, 0, 1, 0], [1, -1, -1, 1]])
_BILINEAR_SLOPES = (
    torch.tensor([[-1.0, 1, 0, 0], [0, 0, 0, 0], [1, -1, -1, 1], [0, 0, 0, 0]]),
    torch.tensor([[-1.0, 0, 1, 0], [1, -1, -1, 1], [0, 0, 0, 0], [0, 0, 0, 0]]),
)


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
    pixels = x.permute(0, 2, 3, 1).contiguous()
    mixed = _BilinearWarp.apply(pixels, flow) if interpolation == "bilinear" else _bicubic_warp(pixels, flow)
    return mixed.view(pixels.shape).permute(0, 3, 1, 2)


class _BilinearWarp(torch.autograd.Function):
    """Samples pixels [N, H, W, C] bilinearly, as [N * H * W, C]. `embedding_bag`'s own gradients are slower."""

    @staticmethod
    def forward(context: Any, pixels: Tensor, flow: Tensor) -> Tensor:
        count, height, width, channels = pixels.shape
        grid = _bilinear_grid(count, height, width)
        wanted = torch.addcmul(grid.places, flow, grid.half_sides)
        corner = wanted.nan_to_num().clamp_(grid.zero, grid.last_corner).floor_()
        within = wanted - corner  # NaN stays in it, so that a flow which has diverged shows in the result
        clamped = within.clamp(0, 1)
        across, down = clamped.unbind(1)
        terms = torch.stack([grid.ones, across, down, across * down]).view(4, -1)
        column, line = corner.int().unbind(1)
        corners = (column.add(line, alpha=width) + grid.corners).view(4, -1)
        rows = torch.stack(corners.unbind(), dim=1).view(-1)
        pixels = pixels.detach().view(-1, channels)
        context.grid = grid
        context.save_for_backward(pixels, corners, rows, terms, within == clamped)
        return _sum_rows(pixels, rows, grid.starts, terms.T @ _BILINEAR)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        pixels, corners, rows, terms, is_inside = context.saved_tensors
        count, _, height, width = is_inside.shape
        gradient = gradient.contiguous()
        of_pixels = of_flow = None
        if context.needs_input_grad[0]:
            of_pixels = _spread(gradient, corners, _BILINEAR.T @ terms).view(count, height, width, -1)
        if context.needs_input_grad[1]:
            slopes = (_sum_rows(pixels, rows, context.grid.starts, terms.T @ each) for each in _BILINEAR_SLOPES)
            per_pixel = [slope.mul_(gradient).sum(1).view(count, height, width) for slope in slopes]
            of_flow = torch.stack(per_pixel, dim=1).mul_(is_inside).mul_(context.grid.half_sides)
        return of_pixels, of_flow


class _Grid(NamedTuple):
    """The constants of a bilinear warp. Positions are in pixels, with x and then y along their first dimension."""

    places: Tensor  # [2, H, W]
    half_sides: Tensor  # [2, 1, 1], as are the next two
    zero: Tensor
    last_corner: Tensor  # the top left one of the last cell
    ones: Tensor  # [N, H, W]
    corners: Tensor  # [4, N, 1, 1]: the row of each corner of each picture's first cell
    starts: Tensor  # of each pixel's four corners, in a list of them all


@functools.lru_cache(maxsize=32)
def _bilinear_grid(count: int, height: int, width: int) -> _Grid:
    places = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy")).float()
    lengths = sides((height, width), places.device).float()
    corners = (
        torch.tensor([0, 1, width, width + 1]).view(4, 1, 1, 1) + torch.arange(count).view(-1, 1, 1) * height * width
    )
    starts = 4 * torch.arange(count * height * width)
    ones = torch.ones(()).expand(count, height, width)
    return _Grid(places, lengths / 2, 0 * lengths, lengths - 2, ones, corners.int(), starts.int())


def _sum_rows(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    """Return weighted sums of a table's rows. `starts` says where each sum begins, in `rows` and in `weights`."""
    return F.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights.view(-1))


def _spread(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Add each row of a table [P, C] to these rows [taps, P] of an empty one, with these weights."""
    targets = rows.numpy().ravel()
    order = targets.argsort(kind="stable")  # NumPy is quick to sort what is nearly in order
    counts = np.bincount(targets, minlength=len(table))
    sums = (order % len(table), counts.cumsum() - counts, weights.numpy().ravel()[order])
    return _sum_rows(table, *map(torch.from_numpy, sums))


def _bicubic_warp(pixels: Tensor, flow: Tensor) -> Tensor:
    count, height, width, channels = pixels.shape
    across, down = ((pixel_centres((height, width), pixels.device) + flow + 1) / 2).unbind(1)
    columns, column_weights = _cubic_taps(across, width)
    lines, line_weights = _cubic_taps(down, height)
    first_row = torch.arange(count, device=pixels.device).view(-1, 1, 1, 1, 1) * (height * width)
    rows = first_row + lines[..., None] * width + columns[..., None, :]
    weights = line_weights[..., None] * column_weights[..., None, :]
    table = pixels.view(-1, channels)
    return F.embedding_bag(rows.reshape(-1, 16), table, mode="sum", per_sample_weights=weights.reshape(-1, 16))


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
