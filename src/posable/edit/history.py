"""Undo and redo. History holds results, not gestures, so going back is exact."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from posable.core.generator import Kind

DEPTH = 1000


@dataclass(frozen=True, eq=False)
class Edit:
    latent: Tensor  # [1, latent_dim]
    # The latent as last drawn from seeds. Sliders begin at its values, and drags leave them alone.
    seeded: Tensor
    turned: dict[tuple[Kind, str], float] = field(default_factory=dict)  # the sliders that were set since
    pulled: np.ndarray | float = 0.0  # how far drags have taken this pose, which the solver bounds


class History:
    """`current` may be a draft, which a gesture replaces many times before it becomes one step of the history."""

    def __init__(self, first: Edit) -> None:
        self.current = self._committed = first
        self._past: deque[Edit] = deque(maxlen=DEPTH)
        self._future: list[Edit] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._past) or self.current is not self._committed

    @property
    def can_redo(self) -> bool:
        return bool(self._future) and self.current is self._committed

    def commit(self) -> None:
        if self.current is not self._committed:
            self._past.append(self._committed)
            self._future.clear()
            self._committed = self.current

    def undo(self) -> None:
        self.commit()
        if self._past:
            self._future.append(self._committed)
            self.current = self._committed = self._past.pop()

    def redo(self) -> None:
        if self.can_redo:
            self._past.append(self._committed)
            self.current = self._committed = self._future.pop()
