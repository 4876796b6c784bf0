"""Layers with equalised learning rates: weights are stored at unit scale and scaled where they are used."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.models.ops.weight_cache import WeightCache

RELU_GAIN = math.sqrt(2)


def leaky(x: Tensor) -> Tensor:
    """May overwrite x."""
    return F.leaky_relu(x, 0.2, inplace=not x.requires_grad)


def clamped(x: Tensor, limit: float | None) -> Tensor:
    """May overwrite x."""
    return x if limit is None else F.hardtanh(x, -limit, limit, inplace=not x.requires_grad)


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, bias: float = 0.0, rate: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs).normal_(std=1 / rate))
        self.bias = nn.Parameter(torch.full((outputs,), bias / rate))
        self.rate = rate
        self.scale = rate / math.sqrt(inputs)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias.to(x.dtype), x, self.weight.T.to(x.dtype), beta=self.rate, alpha=self.scale)


class Conv(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int, *, stride: int = 1, bias: bool = True, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs, kernel, kernel).normal_())
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.stride, self.padding, self.gain = stride, kernel // 2, gain
        self.scale = gain / math.sqrt(inputs * kernel**2)

    def forward(self, x: Tensor) -> Tensor:
        bias = None if self.bias is None else (self.bias * self.gain).to(x.dtype)
        return F.conv2d(x, (self.weight * self.scale).to(x.dtype), bias, self.stride, self.padding)


class ModulatedConv(nn.Module):
    """A convolution whose input channels a latent row scales.

    `doubling` doubles the size: "transposed" by a stride of 2, "nearest" as if each pixel were repeated first, and
    "unpadded" by a stride of 2 that keeps all 2n + 1 samples, for a filter to follow.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        row_width: int,
        *,
        kernel: int = 3,
        doubling: Literal["transposed", "nearest", "unpadded"] | None = None,
        padding: int | None = None,
        demodulate: bool = True,
        gain: float = 1.0,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__()
        self.style = Dense(row_width, inputs, bias=1.0)
        self.weight = nn.Parameter(torch.empty(outputs, inputs, kernel, kernel).normal_())
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.doubling, self.demodulate, self.gain, self.epsilon = doubling, demodulate, gain, epsilon
        self.padding = kernel // 2 if padding is None else padding
        self.scale = 1 / math.sqrt(inputs * kernel**2)
        self._weights = WeightCache[tuple[Tensor, Tensor]]()

    def forward(self, x: Tensor, row: Tensor) -> Tensor:
        return self.styled(row, x.dtype, x.shape[2] * x.shape[3])(x)

    def styled(
        self, row: Tensor, dtype: torch.dtype, pixels: int, *, input_gain: Tensor | float = 1.0, biased: bool = True
    ) -> Callable[[Tensor], Tensor]:
        """The layer for these rows, ready for an input of so many pixels, or for parts of it. It convolves in `dtype`.

        Activations are scaled, so that a batch shares one plain convolution. For one large picture it is
        cheaper to scale the weights.
        """
        style = self.style(row) * self.scale
        kernel, energy = self._weights.get([self.weight], lambda: self._derive_weights(dtype), dtype)
        bias = self.bias * self.gain if biased else None
        after = self.gain * torch.rsqrt(style.square() @ energy + self.epsilon) if self.demodulate else None
        before = style * (input_gain if self.demodulate else input_gain * self.gain)
        if len(row) == 1 and pixels > 2 * self.weight[:, 0].numel():
            scales = before if after is None else before * after.T
            scaled = self._arranged(self.weight * scales[:, :, None, None], dtype)
            return lambda x: self._convolve(x, scaled, bias)

        def convolved(x: Tensor, bias: Tensor | None) -> Tensor:
            return self._convolve(scale_channels(x, before), kernel, bias)

        if after is None:
            return lambda x: convolved(x, bias)
        return lambda x: scale_channels(convolved(x, None), after, bias)

    def work(self, pixels: int) -> int:
        """Multiply-adds for an input of so many pixels."""
        return pixels * self.weight.numel()

    def _derive_weights(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The kernel, and each input's share of each output's variance."""
        is_worth_care = dtype != self.weight.dtype and not self.weight.requires_grad and self.doubling != "nearest"
        kernel = _rounded_in_turn(self.weight, dtype) if is_worth_care else self.weight
        return self._arranged(kernel, dtype), self.weight.square().sum((2, 3)).T

    def _arranged(self, kernel: Tensor, dtype: torch.dtype) -> Tensor:
        """As the convolution takes it."""
        if self.doubling == "nearest":
            # Repeating pixels and then a 3x3 kernel is one strided 4x4 kernel, at 4/9 of the arithmetic.
            kernel = F.pad(kernel.flip(2, 3), (1, 1, 1, 1))
            kernel = kernel[:, :, 1:] + kernel[:, :, :-1]
            kernel = kernel[..., 1:] + kernel[..., :-1]
        if self.doubling:
            kernel = kernel.transpose(0, 1)
        return kernel.to(dtype).contiguous(memory_format=torch.channels_last)

    def _convolve(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        """In the kernel's precision, with a result in that of x."""
        reduced, bias = x.to(kernel.dtype), None if bias is None else bias.to(kernel.dtype)
        if self.doubling == "unpadded":
            y = F.conv_transpose2d(reduced, kernel, bias, stride=2)
        elif self.doubling:
            y = F.conv_transpose2d(reduced, kernel, bias, stride=2, padding=1, output_padding=kernel.shape[-1] % 2)
        else:
            y = F.conv2d(reduced, kernel, bias, padding=self.padding)
        return y.to(x.dtype)


def _rounded_in_turn(kernel: Tensor, dtype: torch.dtype) -> Tensor:
    """Each tap passes its rounding error on to the next. Neighbouring pixels are alike, so the errors mostly cancel."""
    owed, taps = torch.zeros_like(kernel[:, :, 0, 0]), []
    for tap in kernel.flatten(2).unbind(2):
        taps.append((tap + owed).to(dtype))
        owed = tap + owed - taps[-1]
    return torch.stack(taps, dim=2).view(kernel.shape)


def scale_channels(x: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
    """x [N, C, H, W] times scale [N, C], plus shift [C], in channels-last layout.

    It works on whole rows of pixels, because a CPU does not vectorise a loop over a few channels.
    """
    count, channels, height, width = x.shape
    rows = x.permute(0, 2, 3, 1).reshape(count, height, width * channels) * scale.to(x.dtype).repeat(1, width)[:, None]
    if shift is not None:
        rows += shift.to(x.dtype).repeat(width)
    return rows.view(count, height, width, channels).permute(0, 3, 1, 2)
