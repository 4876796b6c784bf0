"""A cache of values derived from frozen weights. For one picture, deriving them costs more than using them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from posable.core.reference import uses_reference_operations

Value = TypeVar("Value")


class WeightCache(Generic[Value]):
    """A weight cache keeps one value until its source tensors change. Nothing is kept while they are being trained."""

    def __init__(self) -> None:
        self._kept: tuple[object, Value] | None = None

    def __getstate__(self) -> dict[str, None]:
        """Leave a copy's cache empty: it has other sources, and a packed kernel cannot be copied."""
        return {"_kept": None}

    def get(self, sources: Sequence[Tensor], derive: Callable[[], Value], variant: Hashable = None) -> Value:
        if uses_reference_operations():
            return derive()
        if any(source.requires_grad for source in sources):
            self._kept = None
            return derive()
        state = (variant, [(source.data_ptr(), source._version) for source in sources])
        if self._kept is None or self._kept[0] != state:
            with torch.inference_mode(False):  # a later caller may want gradients through it
                self._kept = state, derive()
        return self._kept[1]
