"""Tensors that compute on the processor, but claim to be on a GPU and refuse what that GPU refuses."""

import threading
from typing import ClassVar

import torch
from torch.nn import functional as F


class OnApple(torch.Tensor):
    """A stand-in for MPS. Whatever is computed from such a tensor is one too, until `cpu()` is called."""

    is_mps = True
    threads: ClassVar[set[str]] = set()  # the names of those that have copied from the device

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is torch.Tensor.numpy:
            raise TypeError("can't convert mps:0 device type tensor to numpy")
        if function in (torch.linalg.eigh, torch.linalg.qr):
            raise NotImplementedError("The operator is not currently implemented for the MPS device")
        result = super().__torch_function__(function, types, args, kwargs)
        if function is torch.Tensor.cpu:
            cls.threads.add(threading.current_thread().name)
            return result.as_subclass(torch.Tensor)
        with torch._C.DisableTorchFunctionSubclass():
            if function is F.adaptive_avg_pool2d and any(map(int.__mod__, args[0].shape[-2:], result.shape[-2:])):
                raise RuntimeError("Adaptive pool MPS: input sizes must be divisible by output sizes")
            if isinstance(result, cls) and result.dtype == torch.float64:
                raise TypeError("the MPS framework doesn't support float64")
        return result


class OnNvidia(torch.Tensor):
    """A stand-in for CUDA, which records the precision that cuDNN would give each convolution."""

    is_cuda = True
    precisions: ClassVar[set[str]] = set()

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function in (torch.conv2d, torch.conv_transpose2d):
            cls.precisions.add(torch.backends.cudnn.conv.fp32_precision)
        return super().__torch_function__(function, types, args, kwargs)


def moved_to(device, model):
    """Put a model's generator on a stand-in device, in place."""
    for module in model.generator.modules():
        for name, weight in module.named_parameters(recurse=False):
            setattr(module, name, torch.nn.Parameter(weight.as_subclass(device), requires_grad=False))
    return model
