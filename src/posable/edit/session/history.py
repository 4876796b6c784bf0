"""Undo and redo. History holds results, not gestures, so going back is exact."""

from collections.abc import Sequence
from numbers import Integral

from posable.core.errors import PosableError
from posable.edit.state import Edit

DEPTH = 1000
MOST_FITS = 4  # each holds a photo and perhaps a tuned generator


class History:
    """`current` may be a draft, which a gesture replaces many times before it becomes one step of the history."""

    def __init__(self, steps: Sequence[Edit], position: int = 0) -> None:
        self.steps, self.position = tuple(steps), position
        self.current = self.steps[position]

    @property
    def can_undo(self) -> bool:
        return self.position > 0 or self.current is not self.committed

    @property
    def can_redo(self) -> bool:
        return self.position + 1 < len(self.steps) and self.current is self.committed

    @property
    def committed(self) -> Edit:
        return self.steps[self.position]

    def commit(self) -> None:
        if self.current is not self.committed:
            steps = (*self.steps[: self.position + 1], self.current)[-DEPTH - 1 :]
            while len({edit.fit for edit in steps} - {None}) > MOST_FITS:
                steps = steps[1:]
            self.steps, self.position = steps, len(steps) - 1

    def go_to(self, step: int) -> None:
        if not isinstance(step, Integral) or not 0 <= step < len(self.steps):
            raise PosableError(f"The history has steps 0 to {len(self.steps) - 1}, and no step {step}.")
        self.position = int(step)
        self.current = self.committed
