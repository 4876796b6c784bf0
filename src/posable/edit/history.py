"""Undo and redo. History holds results, not gestures, so going back is exact."""

from collections import deque

from posable.edit.state import Edit

DEPTH = 1000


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

    @property
    def committed(self) -> Edit:
        return self._committed

    def commit(self) -> None:
        if self.current is not self._committed:
            self._past.append(self._committed)
            self._future.clear()
            self._committed = self.current

    def undo(self) -> None:
        """From the last committed step."""
        if self._past:
            self._future.append(self._committed)
            self.current = self._committed = self._past.pop()

    def redo(self) -> None:
        if self.can_redo:
            self._past.append(self._committed)
            self.current = self._committed = self._future.pop()
