"""Tensors as a file describes them. They take memory only when read, so a discriminator or an optimiser costs none."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from posable.importers.limits import ReadBudget, damage

_MOST_AXES = 8


@dataclass(frozen=True)
class ElementType:
    dtype: np.dtype
    is_bfloat16: bool = False  # NumPy has none, so it travels as uint16


@dataclass(eq=False)
class Storage:
    element: ElementType
    count: int
    fetch: Callable[[], bytes]


@dataclass(frozen=True, eq=False)
class StoredTensor:
    """A stored tensor is a strided view of a storage in a file."""

    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    budget: ReadBudget

    def __post_init__(self) -> None:
        if not len(self.shape) == len(self.strides) <= _MOST_AXES:
            raise damage("a tensor has impossible axes")
        if not all(is_count(number) for number in (self.storage.count, self.offset, *self.shape, *self.strides)):
            raise damage("a tensor has an impossible size")
        last = self.offset + sum((side - 1) * stride for side, stride in zip(self.shape, self.strides, strict=True))
        if math.prod(self.shape) and last >= self.storage.count:
            raise damage("a tensor reaches past the end of its data")

    def read(self) -> Tensor:
        """Read the tensor into memory, as float32."""
        element = self.storage.element
        # A stride of zero, or many views of one storage, could stand for any amount of memory.
        self.budget.take_bytes(math.prod(self.shape) * element.dtype.itemsize)
        data = self.storage.fetch()
        if len(data) < self.storage.count * element.dtype.itemsize:
            raise damage("a tensor has less data than it claims")
        flat = np.frombuffer(data, element.dtype, self.storage.count)[self.offset :]
        view = as_strided(flat, self.shape, [stride * flat.itemsize for stride in self.strides], writeable=False)
        if element.is_bfloat16:
            return torch.from_numpy(np.array(view, order="C")).view(torch.bfloat16).float()
        with np.errstate(all="ignore"):  # values that do not fit are refused later, by name
            return torch.from_numpy(np.array(view, np.float32, order="C"))


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 48
