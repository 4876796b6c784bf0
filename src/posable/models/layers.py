"""Layers with equalised learning rates: weights are stored at unit scale, and scaled where they are used."""

import functools
import math
import sys
from collections.abc import Callable, Iterable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.reference import uses_reference_operations
from posable.models.ops.channels import scale_channels
from posable.models.ops.convolution import Convolution
from posable.models.ops.weight_cache import WeightCache

RELU_GAIN = math.sqrt(2)


def leaky(x: Tensor) -> Tensor:
    """Apply a leaky ReLU of slope 0.2. It works in place where x needs no gradient."""
    return F.leaky_relu(x, 0.2, inplace=not x.requires_grad)


def clamped(x: Tensor, limit: float | None) -> Tensor:
    """Clamp x to -limit..limit, if there is a limit. It works in place where x needs no gradient."""
    return x if limit is None else F.hardtanh(x, -limit, limit, inplace=not x.requires_grad)


def parameters_of(modules: Iterable[nn.Module]) -> list[nn.Parameter]:
    """List the parameters of several modules."""
    return [parameter for module in modules for parameter in module.parameters()]


class Dense(nn.Module):
    """A fully connected layer, whose weights learn `lr_multiplier` times as fast as the optimiser's rate says."""

    def __init__(self, inputs: int, outputs: int, *, bias: float = 0.0, lr_multiplier: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs).normal_(std=1 / lr_multiplier))
        self.bias = nn.Parameter(torch.full((outputs,), bias / lr_multiplier))
        self.lr_multiplier = lr_multiplier
        self.scale = lr_multiplier / math.sqrt(inputs)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.T.to(x.dtype)
        return torch.addmm(self.bias.to(x.dtype), x, weight, beta=self.lr_multiplier, alpha=self.scale)


class Conv(nn.Module):
    """A convolution over zero padding, whose result is multiplied by `gain`."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, *, stride: int = 1, bias: bool = True, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs, kernel, kernel).normal_())
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.stride = stride
        self.padding = kernel // 2
        self.gain = gain
        self.scale = gain / math.sqrt(inputs * kernel**2)

    def forward(self, x: Tensor) -> Tensor:
        bias = None if self.bias is None else (self.bias * self.gain).to(x.dtype)
        return F.conv2d(x, (self.weight * self.scale).to(x.dtype), bias, self.stride, self.padding)


class ModulatedConv(nn.Module):
    """StyleGAN2's modulated convolution: a style, made from a latent row, scales the input channels.

    `upsampling` doubles the size: "transposed" by a stride of 2, "nearest" as if each pixel were repeated first, and
    "unpadded" by a stride of 2 that keeps all 2n + 1 samples, for a filter to follow.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        row_width: int,
        *,
        kernel: int = 3,
        upsampling: Literal["transposed", "nearest", "unpadded"] | None = None,
        padding: int | None = None,
        demodulate: bool = True,
        gain: float = 1.0,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__()
        self.style = Dense(row_width, inputs, bias=1.0)
        self.weight = nn.Parameter(torch.empty(outputs, inputs, kernel, kernel).normal_())
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.upsampling = upsampling
        self.demodulate = demodulate
        self.gain = gain
        self.epsilon = epsilon
        self.padding = kernel // 2 if padding is None else padding
        self.scale = 1 / math.sqrt(inputs * kernel**2)
        self._weights = WeightCache[tuple[Convolution, Tensor]]()
        self._fixed: Callable[[Tensor], Tensor] | None = None

    def forward(self, x: Tensor, row: Tensor) -> Tensor:
        return self.styled(row, x.dtype, x.shape[2] * x.shape[3])(x)

    def styled(
        self, row: Tensor, dtype: torch.dtype, pixels: int, *, input_gain: Tensor | float = 1.0, biased: bool = True
    ) -> Callable[[Tensor], Tensor]:
        """Modulate the layer by these rows, and return it as a function of an input of `pixels` pixels, or of bands.

        It convolves in `dtype`. The activations are scaled, so that a batch shares one plain convolution, except
        for one large picture, where it is cheaper to scale the weights.
        """
        if (fixed := self._fixed) is not None:
            if isinstance(input_gain, Tensor):
                return lambda x: fixed(scale_channels(x, input_gain))
            return fixed if input_gain == 1 else lambda x: fixed(x * input_gain)
        style = self.style(row) * self.scale
        shared, energy = self._weights.get([self.weight], lambda: self._derive_weights(dtype), dtype)
        bias = self.bias * self.gain if biased else None
        after = self.gain * torch.rsqrt(style.square() @ energy + self.epsilon) if self.demodulate else None
        before = style * (input_gain if self.demodulate else input_gain * self.gain)
        if not uses_reference_operations() and len(row) == 1 and pixels > 2 * self.weight[:, 0].numel():
            scales = before if after is None else before * after.T
            return functools.partial(
                _convolve, self._convolution(self.weight * scales[:, :, None, None], dtype), bias=bias
            )

        def convolved(x: Tensor, bias: Tensor | None) -> Tensor:
            return _convolve(shared, scale_channels(x, before), bias)

        if after is None:
            return lambda x: convolved(x, bias)
        return lambda x: scale_channels(convolved(x, None), after, bias)

    def fix_style(self, row: Tensor, dtype: torch.dtype) -> None:
        """Fold the style of one row [1, width] into the kernel. From then on the layer ignores the rows it is given."""
        self._fixed = self.styled(row, dtype, pixels=sys.maxsize)

    def work(self, pixels: int) -> int:
        """Count the multiply-adds for an input of so many pixels."""
        return pixels * self.weight.numel()

    def _derive_weights(self, dtype: torch.dtype) -> tuple[Convolution, Tensor]:
        """Return the convolution in `dtype`, and what each input adds to each output's variance, for demodulation."""
        is_worth_care = dtype != self.weight.dtype and not self.weight.requires_grad and self.upsampling != "nearest"
        kernel = round_with_error_diffusion(self.weight, dtype) if is_worth_care else self.weight
        return self._convolution(kernel, dtype), self.weight.square().sum((2, 3)).T

    def _convolution(self, kernel: Tensor, dtype: torch.dtype) -> Convolution:
        """Return this layer's convolution, in `dtype`, by a kernel [outputs, inputs, side, side]."""
        if self.upsampling:
            kernel = kernel.transpose(0, 1)
        if self.upsampling == "nearest":
            kernel = _after_repeating_pixels(kernel)
        kernel = kernel.to(dtype).contiguous(memory_format=torch.channels_last)
        if self.upsampling is None:
            return Convolution(kernel, self.padding)
        if self.upsampling == "unpadded":
            return Convolution(kernel, 0, stride=2, is_transposed=True)
        return Convolution(kernel, 1, stride=2, is_transposed=True, output_padding=kernel.shape[-1] % 2)


def _convolve(convolution: Convolution, x: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve in the kernel's precision, and return the result in that of x."""
    dtype = convolution.kernel.dtype
    return convolution(x.to(dtype), None if bias is None else bias.to(dtype)).to(x.dtype)


def _after_repeating_pixels(kernel: Tensor) -> Tensor:
    """Return the 4x4 kernel whose transposed convolution equals repeating each pixel and then this 3x3 kernel.

    It takes 4/9 of the arithmetic. Each of its taps is a sum of the old ones, so one matrix product makes them all.
    """
    inputs, outputs = kernel.shape[:2]
    sums = (_tap_sums if uses_reference_operations() else _cached_tap_sums)(kernel.dtype, kernel.device)
    taps = torch.bmm(sums.expand(inputs, -1, -1), kernel.permute(0, 2, 3, 1).reshape(inputs, 9, outputs).contiguous())
    return taps.view(inputs, 4, 4, outputs).permute(0, 3, 1, 2)


def _tap_sums(dtype: torch.dtype, device: torch.device) -> Tensor:
    along_one_axis = torch.tensor([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]], dtype=dtype, device=device)
    return (along_one_axis[:, None, :, None] * along_one_axis[:, None]).view(1, 16, 9)


_cached_tap_sums = functools.cache(torch.inference_mode(False)(_tap_sums))


def round_with_error_diffusion(kernel: Tensor, dtype: torch.dtype) -> Tensor:
    """Round a kernel to `dtype`, passing each tap's error on to the next tap.

    Neighbouring pixels are alike, so the errors mostly cancel.
    """
    error = torch.zeros_like(kernel[:, :, 0, 0])
    taps = []
    for tap in kernel.flatten(2).unbind(2):
        taps.append((tap + error).to(dtype))
        error = tap + error - taps[-1]
    return torch.stack(taps, dim=2).view(kernel.shape)
