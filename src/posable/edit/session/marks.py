"""The pins, arrows and mask that are drawn over a picture. They change no pixel, but Undo must take them back."""

from typing import NamedTuple

from posable.core.sizes import Point

Arrow = tuple[Point, Point]  # its tail and its head

ARROWS_ACTION = "Arrows"  # of the step that moves all arrows, and so uses them up
_DEPTH = 100


class Marks(NamedTuple):
    """What is drawn over the picture at one moment, in the pixels of the editor's image."""

    pins: tuple[Point, ...] = ()
    arrows: tuple[Arrow, ...] = ()
    mask: bytes | None = None  # as a PNG


class MarkHistory(NamedTuple):
    """The marks that one step of the history has had, from the oldest, with a cursor."""

    states: tuple[Marks, ...] = (Marks(),)
    position: int = 0

    @property
    def shown(self) -> Marks:
        return self.states[self.position]

    def can_move(self, by: int) -> bool:
        return 0 <= self.position + by < len(self.states)

    def without_undone(self) -> "MarkHistory":
        return MarkHistory(self.states[: self.position + 1], self.position)

    def changed(self, before: Marks, after: Marks) -> "MarkHistory":
        """Return the history with one more change. `before` replaces `shown`, as a mask outlasts its step."""
        states = (*self.states[: self.position], before, after)[-_DEPTH - 1 :]
        return MarkHistory(states, len(states) - 1)
