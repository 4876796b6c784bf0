"""Layers with equalised learning rates: weights are stored at unit scale and scaled where they are used."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

RELU_GAIN = math.sqrt(2)


def leaky(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2)


def box_blur(x: Tensor) -> Tensor:
    """The 3x3 mean over zero padding."""
    return F.avg_pool2d(x, 3, stride=1, padding=1)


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

    Activations are scaled instead of weights, so that the whole batch shares one plain convolution.
    `doubling` doubles the size: "transposed" by a stride of 2, "nearest" as if each pixel were repeated first.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        row_width: int,
        *,
        kernel: int = 3,
        doubling: Literal["transposed", "nearest"] | None = None,
        demodulate: bool = True,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.style = Dense(row_width, inputs, bias=1.0)
        self.weight = nn.Parameter(torch.empty(outputs, inputs, kernel, kernel).normal_())
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.doubling, self.demodulate, self.gain = doubling, demodulate, gain
        self.scale = 1 / math.sqrt(inputs * kernel**2)
        self._kept: tuple[object, tuple[Tensor, Tensor]] | None = None

    def forward(self, x: Tensor, row: Tensor) -> Tensor:
        style = self.style(row) * self.scale
        kernel, energy = self._weights(x.dtype)
        bias = (self.bias * self.gain).to(x.dtype)
        if not self.demodulate:
            return self._convolve(scale_channels(x, style * self.gain), kernel, bias)
        y = self._convolve(scale_channels(x, style), kernel, None)
        return scale_channels(y, self.gain * torch.rsqrt(style.square() @ energy + 1e-8), bias)

    def _weights(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """For one picture, deriving them costs more than using them, so a frozen layer keeps them."""
        if self.weight.requires_grad:
            self._kept = None
            return self._derive_weights(dtype)
        state = (self.weight.data_ptr(), self.weight._version, dtype)
        if self._kept is None or self._kept[0] != state:
            with torch.inference_mode(False):  # a later caller may want gradients through them
                self._kept = state, self._derive_weights(dtype)
        return self._kept[1]

    def _derive_weights(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The kernel as the convolution takes it, and each input's share of each output's variance."""
        kernel: Tensor = self.weight
        if self.doubling == "nearest":
            # Repeating pixels and then a 3x3 kernel is one strided 4x4 kernel, at 4/9 of the arithmetic.
            kernel = F.pad(kernel.flip(2, 3), (1, 1, 1, 1))
            kernel = kernel[:, :, 1:] + kernel[:, :, :-1]
            kernel = kernel[..., 1:] + kernel[..., :-1]
        if self.doubling:
            kernel = kernel.transpose(0, 1)
        return kernel.to(dtype).contiguous(memory_format=torch.channels_last), self.weight.square().sum((2, 3)).T

    def _convolve(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        side = kernel.shape[-1]
        if self.doubling:
            return F.conv_transpose2d(x, kernel, bias, stride=2, padding=1, output_padding=side % 2)
        return F.conv2d(x, kernel, bias, padding=side // 2)


def scale_channels(x: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
    """x [N, C, H, W] times scale [N, C], plus shift [C], in channels-last layout.

    It works on whole rows of pixels, because a CPU does not vectorise a loop over a few channels.
    """
    count, channels, height, width = x.shape
    rows = x.permute(0, 2, 3, 1).reshape(count, height, width * channels) * scale.to(x.dtype).repeat(1, width)[:, None]
    if shift is not None:
        rows += shift.repeat(width)
    return rows.view(count, height, width, channels).permute(0, 3, 1, 2)
