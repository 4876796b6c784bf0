"""Convolutions that keep a frozen kernel in the processor's own layout.

PyTorch lays a kernel out anew on every call. For a wide layer on a small map, that takes longer than the arithmetic.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.onednn import suits_onednn
from posable.models.ops import winograd


@dataclass(eq=False)
class Convolution:
    """A kernel and the way to apply it, as `conv2d` or `conv_transpose2d` takes them. The kernel must not change."""

    kernel: Tensor
    padding: int
    stride: int = 1
    is_transposed: bool = False
    output_padding: int = 0  # of the transposed one, be it this convolution or its adjoint
    _packed_kernel: Tensor | None = field(default=None, init=False, repr=False)

    def __call__(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        if not suits_onednn(x, self.kernel, bias):
            return self.plain(x, bias)
        is_usual = (*self.kernel.shape[2:], self.padding, self.stride, self.is_transposed) == (3, 3, 1, 1, False)
        if is_usual and winograd.pays(x, self.kernel):
            return winograd.convolve(x, self._winograd_kernel, bias)
        if x.numel() >= self.kernel.numel():
            return self.plain(x, bias)
        return _Packed.apply(x, bias, self) if x.requires_grad else self.packed(x, bias)

    def plain(self, x: Tensor, bias: Tensor | None) -> Tensor:
        if self.is_transposed:
            return F.conv_transpose2d(x, self.kernel, bias, self.stride, self.padding, self.output_padding)
        return F.conv2d(x, self.kernel, bias, self.stride, self.padding)

    def packed(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """Compute `plain`, with no gradient, on a kernel that is packed at the first call."""
        onednn = torch.ops.mkldnn
        if self.is_transposed:
            pack, convolve = onednn._reorder_convolution_transpose_weight, onednn._convolution_transpose_pointwise
        else:
            pack, convolve = onednn._reorder_convolution_weight, onednn._convolution_pointwise
        x = x.contiguous(memory_format=torch.channels_last)
        if self._packed_kernel is None:
            self._packed_kernel = pack(self.kernel, *self._geometry, list(x.shape))
        return convolve(x, self._packed_kernel, bias, *self._geometry, "none", [], "")

    @cached_property
    def adjoint(self) -> "Convolution":
        """The convolution that takes the gradient of this one's result to the gradient of its input."""
        return replace(self, is_transposed=not self.is_transposed)

    @cached_property
    def _winograd_kernel(self) -> Tensor:
        return winograd.transform_kernel(self.kernel)

    @cached_property
    def _geometry(self) -> tuple[object, ...]:
        """The paddings, stride, dilation and groups, in oneDNN's order."""
        paddings = (self.padding, self.output_padding) if self.is_transposed else (self.padding,)
        return *([each, each] for each in (*paddings, self.stride, 1)), 1


class _Packed(torch.autograd.Function):
    """A packed convolution, whose gradient is its adjoint."""

    @staticmethod
    def forward(context: Any, x: Tensor, bias: Tensor | None, convolution: Convolution) -> Tensor:
        context.convolution = convolution
        return convolution.packed(x.detach(), bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.convolution.adjoint(gradient), None, None
