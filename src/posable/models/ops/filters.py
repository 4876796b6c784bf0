"""Fixed low-pass filters, applied to each channel. All padding is zeros."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.reference import uses_reference_operations

Taps = tuple[float, ...]  # along each axis
Padding = tuple[int, int, int, int]  # left, right, top, bottom; a negative amount crops


def fir_plain(x: Tensor, taps: Tensor, padding: Padding, up: int = 1, down: int = 1) -> Tensor:
    """Upsample, filter and downsample (upfirdn2d): insert zeros, pad, convolve, and keep every `down`-th sample.

    1-D taps apply along both axes.
    """
    count, channels, height, width = x.shape
    if up > 1:
        x = F.pad(x[:, :, :, None, :, None], (0, up - 1, 0, 0, 0, up - 1))
        x = x.reshape(count, channels, height * up, width * up)
    x = F.pad(x, [max(amount, 0) for amount in padding])
    # Cropping is a step of its own, as onnxscript 0.7.0 folds a negative padding into a convolution that is invalid.
    left, right, top, bottom = (max(-amount, 0) for amount in padding)
    x = x[:, :, top : x.shape[2] - bottom, left : x.shape[3] - right]
    passes = [(taps, (down, down))] if taps.ndim == 2 else [(taps[None], (1, down)), (taps[:, None], (down, 1))]
    for kernel, stride in passes:
        x = F.conv2d(x, kernel.flip(0, 1).to(x.dtype).repeat(channels, 1, 1, 1), stride=stride, groups=channels)
    return x


def blur(x: Tensor, taps: Taps, before: int, after: int, bias: Tensor | None = None) -> Tensor:
    """Filter without resampling, and add a bias [C]. It is `fir_plain` as one convolution."""
    if uses_reference_operations():
        blurred = fir_plain(x, torch.tensor(taps, device=x.device), (before, after, before, after))
        return blurred if bias is None else blurred + bias[:, None, None]
    return _Blur.apply(x, taps, before, after, bias)


def box_blur(x: Tensor) -> Tensor:
    """Take the 3x3 mean, over zero padding."""
    if torch.compiler.is_compiling():  # which fuses this form with its neighbours
        return F.avg_pool2d(x, 3, stride=1, padding=1)
    return blur(x, (1 / 3,) * 3, 1, 1)


def double(x: Tensor, taps: Taps) -> Tensor:
    """Upsample by two at the same brightness. It is `fir_plain` with up = 2, without the arithmetic on zeros."""
    if uses_reference_operations():
        padding = ((len(taps) + 1) // 2, len(taps) // 2 - 1) * 2
        return fir_plain(x, 2 * torch.tensor(taps, device=x.device), padding, up=2)
    height, width = x.shape[2:]
    kernel = _kernel(tuple(2 * tap for tap in reversed(taps)), x.shape[1], x.dtype, x.device)
    full = F.conv_transpose2d(x, kernel, stride=2, groups=x.shape[1])
    first = len(taps) - 1 - (len(taps) + 1) // 2
    return full[:, :, first : first + 2 * height, first : first + 2 * width]


def rounded_keeping_sums(taps: Tensor, dtype: torch.dtype) -> Tensor:
    """Round rows of filter taps to `dtype`, passing each tap's error on to the next smaller tap.

    Plain rounding changes a filter's gain, by the same amount in every layer, and that adds up.
    """
    if dtype == taps.dtype:
        return taps
    order = taps.abs().argsort(dim=1, descending=True)
    error = torch.zeros_like(taps[:, 0])
    rounded = []
    for column in taps.gather(1, order).T:
        rounded.append(((column + error) * (column != 0)).to(dtype))
        error = column + error - rounded[-1]
    return torch.empty_like(taps, dtype=dtype).scatter_(1, order, torch.stack(rounded, dim=1))


class _Blur(torch.autograd.Function):
    """A blur whose gradient is another blur. A CPU's own gradient of a depthwise convolution is many times slower."""

    @staticmethod
    def forward(context: Any, x: Tensor, taps: Taps, before: int, after: int, bias: Tensor | None) -> Tensor:
        context.reverse = (taps[::-1], len(taps) - 1 - before, len(taps) - 1 - after)
        if before != after or before < 0:
            x = F.pad(x, (before, after, before, after))
            before = 0
        kernel = _kernel(taps, x.shape[1], x.dtype, x.device)
        x = x.contiguous(memory_format=torch.channels_last)
        return F.conv2d(x, kernel, bias, padding=before, groups=x.shape[1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, Tensor | None]:
        of_bias = gradient.sum((0, 2, 3)) if context.needs_input_grad[4] else None
        return blur(gradient, *context.reverse), None, None, None, of_bias


@functools.lru_cache(maxsize=256)
@torch.inference_mode(False)
def _kernel(taps: Taps, channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    line = torch.tensor(taps[::-1], device=device)
    square = rounded_keeping_sums(line.outer(line).view(1, -1), dtype)
    return square.view(len(taps), len(taps)).repeat(channels, 1, 1, 1)
