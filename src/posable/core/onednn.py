"""Direct use of oneDNN, the library of x86 kernels inside PyTorch, by the operations that PyTorch's compiler calls."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.reference import uses_reference_operations

_IS_PRESENT = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
_TYPES = (torch.float32, torch.bfloat16) if torch.cpu._is_avx512_bf16_supported() else (torch.float32,)


def suits_onednn(x: Tensor, *weights: Tensor | None) -> bool:
    """Tell whether oneDNN can be called on this input, with these weights. It gives them no gradient."""
    if uses_reference_operations() or torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"):
        return False
    is_trained = any(weight is not None and weight.requires_grad for weight in weights)
    # A subclass of Tensor cannot wrap what oneDNN packs.
    return _IS_PRESENT and type(x) is Tensor and x.is_cpu and x.dtype in _TYPES and x.numel() > 0 and not is_trained


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `F.linear`. PyTorch gives float32 to MKL, which on an AMD processor has half the speed of oneDNN."""
    if not x.requires_grad and suits_onednn(x, weight, bias):
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight.contiguous(), bias, "none", [], "")
    return F.linear(x, weight, bias)


def leaky_linear(x: Tensor, weight: Tensor, bias: Tensor, slope: float) -> Tensor:
    """Compute `F.linear` and a leaky ReLU. Where no gradient is needed, that is one pass over the result."""
    if not x.requires_grad and suits_onednn(x, weight, bias):
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight.contiguous(), bias, "leaky_relu", [slope], "")
    return F.leaky_relu_(F.linear(x, weight, bias), slope)
