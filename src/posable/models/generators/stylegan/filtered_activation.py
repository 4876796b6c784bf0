"""StyleGAN3's filtered leaky ReLU: upsample, apply the leaky ReLU and the clamp, and downsample."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from posable.core.grid import Shape
from posable.core.reference import uses_reference_operations
from posable.models.generators.stylegan.config import AliasFreeConfig
from posable.models.layers import clamped, leaky
from posable.models.ops.filters import fir_plain, rounded_keeping_sums
from posable.models.ops.weight_cache import WeightCache

TILE = 40  # output samples along each side, at most
MOST_HELD = 1 << 25  # values of the upsampled map, which at 1024 px has over 700 million


class Axis(NamedTuple):
    """The samples along one axis: of the input, of the upsampled map and of the output."""

    inputs: int
    enlarged: int
    outputs: int
    pad_before: int


class Span(NamedTuple):
    """A span is a tile's extent along one axis, with the matrix that upsamples it."""

    inputs: slice
    outputs: slice
    enlarge: Tensor  # [enlarged samples, inputs]


class Plan(NamedTuple):
    rows: list[Span]
    columns: list[Span]
    shrinking: list[tuple[Tensor, tuple[int, int]]]  # kernels and their strides


class FilteredActivation(nn.Module):
    up_filter: Tensor
    down_filter: Tensor

    def __init__(self, input_shape: Shape, shape: Shape, config: AliasFreeConfig) -> None:
        super().__init__()
        self.config = config
        paddings = config.pad_before, config.pad_before if config.pad_left is None else config.pad_left
        self.axes = [
            Axis(inputs, (outputs - 1) * config.down + config.down_taps, outputs, padding)
            for inputs, outputs, padding in zip(input_shape, shape, paddings, strict=True)
        ]
        self.register_buffer("up_filter", torch.ones(config.up_taps))
        self.register_buffer("down_filter", torch.ones((config.down_taps,) * (2 if config.radial else 1)))
        self._plan = WeightCache[Plan]()

    def forward(self, x: Tensor) -> Tensor:
        if uses_reference_operations():
            return self.plain(x)
        return self.by_tiles(x) if x.is_cpu else self.by_channels(x)

    def plain(self, x: Tensor) -> Tensor:
        config = self.config
        vertical, horizontal = (
            (axis.pad_before, axis.enlarged + config.up_taps - 1 - axis.inputs * config.up - axis.pad_before)
            for axis in self.axes
        )
        x = fir_plain(x, config.up * self.up_filter, horizontal + vertical, up=config.up)
        return fir_plain(clamped(leaky(x), config.clamp), self.down_filter, (0, 0, 0, 0), down=config.down)

    def by_channels(self, x: Tensor) -> Tensor:
        """Compute `plain` on a few channels at a time, which suits a GPU better than many small tiles."""
        parts = x.split(max(1, MOST_HELD // self._enlarged_values(len(x))), dim=1)
        return torch.cat([self._within_memory(self.plain, x)(part) for part in parts], dim=1)

    def by_tiles(self, x: Tensor) -> Tensor:
        """Compute `plain` a tile at a time, so that the upsampled map never leaves the processor's cache.

        Upsampling is a small matrix product along each axis, which spends nothing on the zeros between samples.
        """
        filters = [self.up_filter, self.down_filter]
        plan = self._plan.get(filters, lambda: self._make_plan(x.dtype), x.dtype)
        height, width = (axis.outputs for axis in self.axes)
        result = x.new_empty(len(x), height, width, x.shape[1])
        for index, pixels in enumerate(x.permute(0, 2, 3, 1)):
            for rows in plan.rows:
                band = self._within_memory(partial(self._row_of_tiles, plan, rows), x)
                result[index, rows.outputs] = band(pixels[rows.inputs])
        return result.permute(0, 3, 1, 2)

    def _row_of_tiles(self, plan: Plan, rows: Span, pixels: Tensor) -> Tensor:
        """Return the outputs [h, w, C] of one span of rows, given the inputs that it reads in the same layout."""
        channels = pixels.shape[2]
        band = (rows.enlarge @ pixels.flatten(1)).unflatten(1, (-1, channels))
        tiles = []
        for columns in plan.columns:
            tile = torch.bmm(columns.enlarge.expand(len(band), -1, -1), band[:, columns.inputs])
            tile = clamped(leaky(tile), self.config.clamp)[None].permute(0, 3, 1, 2)
            if tile.requires_grad:  # a CPU is very slow at this gradient in bfloat16
                tile = tile.float()
            for kernel, stride in plan.shrinking:
                tile = F.conv2d(tile, kernel.to(tile.dtype), stride=stride, groups=channels)
            tiles.append(tile[0].permute(1, 2, 0))
        return torch.cat(tiles, dim=1)

    def _within_memory(self, part: Callable[[Tensor], Tensor], x: Tensor) -> Callable[[Tensor], Tensor]:
        """Return a part of the work on x. If x is large, it keeps nothing, and the backward pass does it again."""
        if x.requires_grad and self._enlarged_values(len(x) * x.shape[1]) > MOST_HELD:
            return partial(checkpoint, part, use_reentrant=False, preserve_rng_state=False)
        return part

    def _enlarged_values(self, maps: int) -> int:
        return maps * math.prod(axis.enlarged for axis in self.axes)

    def _make_plan(self, dtype: torch.dtype) -> Plan:
        config = self.config
        down = config.down
        rows, columns = (self._spans(axis, dtype) for axis in self.axes)
        flat = rounded_keeping_sums(self.down_filter.flatten().flip(0)[None], dtype).repeat(config.channels, 1)
        side = config.down_taps
        passes = [((side, side), (down, down))] if config.radial else [((side, 1), (down, 1)), ((1, side), (1, down))]
        return Plan(rows, columns, [(flat.view(-1, 1, *shape), stride) for shape, stride in passes])

    def _spans(self, axis: Axis, dtype: torch.dtype) -> list[Span]:
        config = self.config
        spans = []
        for outputs in torch.arange(axis.outputs).tensor_split(-(-axis.outputs // TILE)):
            start = int(outputs[0])
            stop = int(outputs[-1]) + 1
            enlarged = torch.arange(start * config.down, (stop - 1) * config.down + config.down_taps)
            # Which tap each input sample meets, for each enlarged sample.
            taps = torch.arange(axis.inputs) * config.up + axis.pad_before - enlarged[:, None]
            met = (taps >= 0) & (taps < config.up_taps)
            matrix = (config.up * self.up_filter.flip(0))[taps.clamp(0, config.up_taps - 1)] * met
            used = met.any(0).nonzero()[:, 0].tolist() or [0]
            inputs = slice(used[0], used[-1] + 1)
            spans.append(Span(inputs, slice(start, stop), rounded_keeping_sums(matrix[:, inputs], dtype)))
        return spans
