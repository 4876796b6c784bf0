"""Building a network's structure without memory or values, for a file's tensors to fill."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _WithoutRandomValues(TorchFunctionMode):
    """Skips normal initialisation. On the meta device it imports PyTorch's compiler, which takes over a second."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in (torch.Tensor.normal_, torch.nn.init.normal_, torch.Tensor.mul_):
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta:
                return tensor
        return function(*args, **kwargs)


@contextmanager
def skeleton() -> Iterator[None]:
    """Put the tensors that are made inside the block on the meta device, where they have only a shape."""
    with torch.device("meta"), _WithoutRandomValues():
        yield
