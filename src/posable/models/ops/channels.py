"""Scaling and shifting each channel of a feature map."""

import torch
from torch import Tensor

from posable.core.reference import uses_reference_operations

_WIDE = 64  # channels


def scale_channels(x: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
    """Multiply x [N, C, H, W] by scale [N, C] and add shift [C]. The result is laid out channels-last.

    A narrow map is scaled by whole rows of pixels, because a CPU does not vectorise a loop over a few channels.
    """
    if uses_reference_operations():
        return scale_channels_plain(x, scale, shift)
    count, channels, height, width = x.shape
    if channels >= _WIDE or not x.is_cpu:
        scaled = x.contiguous(memory_format=torch.channels_last) * scale.to(x.dtype).view(len(scale), channels, 1, 1)
        return scaled if shift is None else scaled.add_(shift.to(x.dtype).view(channels, 1, 1))
    rows = x.permute(0, 2, 3, 1).reshape(count, height, width * channels) * _repeated(scale.to(x.dtype), width)
    if shift is not None:
        rows += _repeated(shift.to(x.dtype)[None], width)
    return rows.view(count, height, width, channels).permute(0, 3, 1, 2)


def scale_channels_plain(x: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
    """Compute `scale_channels` by broadcasting."""
    scaled = x * scale.to(x.dtype)[:, :, None, None]
    return scaled if shift is None else scaled + shift.to(x.dtype)[:, None, None]


def _repeated(values: Tensor, width: int) -> Tensor:
    """Repeat values [N, C] for each pixel of a row, as [N, 1, width * C]. `Tensor.repeat` has a slower gradient."""
    count, channels = values.shape
    return values.unsqueeze(1).expand(count, width, channels).reshape(count, 1, width * channels)
