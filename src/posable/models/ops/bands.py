"""Running layers on a band of rows at a time.

A large feature map outgrows the processor's cache, and the system hands out fresh pages for each one. A band goes
through several layers while it is still in the cache.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from posable.core.reference import uses_reference_operations

Rows = Callable[[int, int], Tensor]  # gives the rows from top to bottom of a map [N, C, H, W]

BAND_VALUES = 1 << 21


def rows_of(x: Tensor) -> Rows:
    return lambda top, bottom: x if bottom - top == x.shape[2] else x[:, :, top:bottom]


def through(layer: Callable[[Tensor], Tensor], source: Rows, height: int, *, reach: int, scale: int = 1) -> Rows:
    """The rows of `layer(source)`. The layer pads with zeros, looks `reach` rows away, and enlarges by `scale`."""

    def rows(top: int, bottom: int) -> Tensor:
        first, last = max(top // scale - reach, 0), min(-(-bottom // scale) + reach, height)
        return rows_of(layer(source(first, last)))(top - first * scale, bottom - first * scale)

    return rows


def assemble(source: Rows, height: int, row_values: int, *, banded: bool) -> Tensor:
    """The whole map, each of whose rows holds `row_values` numbers."""
    count = max(1, height * row_values // BAND_VALUES) if banded else 1
    step = -(-height // count)
    band = source(0, step)
    if step == height:
        return band
    shape = (*band.shape[:2], height, band.shape[3])
    whole = torch.empty(shape, dtype=band.dtype, device=band.device, memory_format=torch.channels_last)
    for top in range(0, height, step):
        whole[:, :, top : top + step] = source(top, min(top + step, height)) if top else band
    return whole


def suits_bands(*inputs: Tensor) -> bool:
    """One picture on a CPU, with no gradient to keep."""
    return not uses_reference_operations() and all(len(x) == 1 and x.is_cpu and not x.requires_grad for x in inputs)
