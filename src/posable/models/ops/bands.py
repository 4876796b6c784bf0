"""Running layers on a band of rows at a time.

A large feature map outgrows the processor's cache, and the system hands out fresh pages for each one. A band goes
through several layers while it is still in the cache.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from posable.core.reference import uses_reference_operations

Rows = Callable[[int, int], Tensor]  # gives the rows from top to bottom of a map [N, C, H, W]
BandedLayers = Callable[[Rows, Tensor], Rows]  # from the rows of an input, and a latent, to the rows of the output

BAND_VALUES = 1 << 21


def rows_of(x: Tensor) -> Rows:
    """Offer a whole map as bands."""

    def rows(top: int, bottom: int) -> Tensor:
        if bottom - top == x.shape[2]:
            return x
        # Sliced as [N, H, W, C], so that the slice's gradient is laid out channels-last too.
        return x.permute(0, 2, 3, 1)[:, top:bottom].permute(0, 3, 1, 2)

    return rows


def through(layer: Callable[[Tensor], Tensor], source: Rows, height: int, *, reach: int, scale: int = 1) -> Rows:
    """Offer `layer(source)` as bands. The layer pads with zeros, looks `reach` rows away, and enlarges by `scale`."""

    def rows(top: int, bottom: int) -> Tensor:
        first = max(top // scale - reach, 0)
        last = min(-(-bottom // scale) + reach, height)
        return rows_of(layer(source(first, last)))(top - first * scale, bottom - first * scale)

    return rows


def band_height(height: int, row_values: int) -> int:
    """Choose how many rows a band has, in a map each of whose rows holds `row_values` numbers."""
    return -(-height // max(1, height * row_values // BAND_VALUES))


def assemble(source: Rows, height: int, step: int) -> Tensor:
    """Compute a whole map, `step` rows at a time. Only a CPU may take more than one step."""
    band = source(0, min(step, height))
    if step >= height:
        return band
    count, channels, _, width = band.shape
    # NumPy asks the system for huge pages. Faulting in PyTorch's small ones can take a tenth of a picture's time.
    memory = torch.from_numpy(np.empty((count, height, width, channels * band.element_size()), np.uint8))
    whole = memory.view(band.dtype).permute(0, 3, 1, 2)
    for top in range(0, height, step):
        whole[:, :, top : top + step] = source(top, min(top + step, height)) if top else band
    return whole


def suits_bands(*inputs: Tensor) -> bool:
    """Tell whether the inputs are those of one picture on a CPU, with no gradient to keep."""
    return not uses_reference_operations() and all(len(x) == 1 and x.is_cpu and not x.requires_grad for x in inputs)


def checkpointed_bands(
    layers: BandedLayers, x: Tensor, latent: Tensor, weights: Sequence[Tensor], height: int, step: int
) -> Tensor:
    """Compute `assemble` of the layers' output, with first derivatives for x, the latent and the layers' `weights`.

    This is gradient checkpointing by bands: the backward pass computes each band again, so no inner map is ever whole.
    """
    return _CheckpointedBands.apply(layers, height, step, x, latent, *(each for each in weights if each.requires_grad))


class _CheckpointedBands(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layers: BandedLayers, height: int, step: int, *inputs: Tensor) -> Tensor:
        context.layers = layers
        context.step = step
        context.save_for_backward(*inputs)
        x, latent, *_ = inputs
        # Detached, so that callers may modify it even where it is a view of a single band.
        return assemble(layers(rows_of(x.detach()), latent.detach()), height, step).detach()

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, latent, *weights = context.saved_tensors
        others = [latent.detach().requires_grad_(), *weights]
        of_x = torch.zeros_like(x)
        of_others = [torch.zeros_like(each) for each in others]
        bands: list[Tensor] = []
        totals: list[Tensor] = []

        def source(first: int, last: int) -> Tensor:
            bands.append(x.detach()[:, :, first:last].requires_grad_())
            totals.append(of_x[:, :, first:last])
            return bands[-1]

        for top in range(0, gradient.shape[2], context.step):
            of_band = gradient[:, :, top : top + context.step]
            with torch.enable_grad():
                result = context.layers(source, others[0])(top, top + of_band.shape[2])
            found = torch.autograd.grad(result, bands + others, of_band, materialize_grads=True)
            torch._foreach_add_(totals + of_others, found)
            bands.clear()
            totals.clear()
        return None, None, None, of_x, *of_others
