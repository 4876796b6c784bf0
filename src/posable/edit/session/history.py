"""Undo and redo. The history holds results, not gestures, so going back is exact."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from posable.core.errors import PosableError
from posable.edit.session.marks import ARROWS_ACTION, MarkHistory, Marks
from posable.edit.state import Edit

DEPTH = 1000


class History:
    """A list of edits with a cursor. `current` may be a draft, which becomes a step when it is committed."""

    def __init__(self, steps: Sequence[Edit], position: int = 0) -> None:
        self.steps = tuple(steps)
        self.position = position
        self.current = self.steps[position]
        self.marks: Mapping[Edit, MarkHistory] = {}  # of the steps that have any
        self._draft_marks: MarkHistory | None = None  # if the draft has marks of its own

    @property
    def committed(self) -> Edit:
        """The step at the cursor, on which any draft is based."""
        return self.steps[self.position]

    @property
    def has_draft(self) -> bool:
        return self.current is not self.committed

    @property
    def can_undo(self) -> bool:
        return self.position > 0 or self.has_draft

    @property
    def can_redo(self) -> bool:
        return self.position + 1 < len(self.steps) and not self.has_draft

    @property
    def current_marks(self) -> MarkHistory:
        """The marks of `current`. A draft takes over the pins and arrows, unless it shows another pose or photo."""
        marks = self.marks.get(self.committed, MarkHistory())
        if not self.has_draft:
            return marks
        if self._draft_marks:
            return self._draft_marks
        if _subject_of(self.current) != _subject_of(self.committed):
            return MarkHistory()
        return MarkHistory((Marks(marks.shown.pins, marks.shown.arrows),))

    def set_marks(self, marks: MarkHistory) -> None:
        """Replace the marks of `current`."""
        if self.has_draft:
            self._draft_marks = marks
        else:
            self.marks = {**self.marks, self.committed: marks}

    def recorded_marks(self) -> Marks | None:
        """Return the marks that tell which mask the current step had, or None if no step on its crop changed any."""
        changed = [
            (index, self.marks[step])
            for index, step in enumerate(self.steps)
            if step.inversion is self.committed.inversion and len(self.marks.get(step, MarkHistory()).states) > 1
        ]
        for index, marks in reversed(changed):
            if index <= self.position:
                return marks.shown if index == self.position else marks.states[-1]
        return changed[0][1].states[0] if changed else None

    def commit(self) -> None:
        """Make the draft a step, in place of any that were undone.

        Beyond DEPTH steps the oldest is forgotten, but never the last one made on a photo or crop.
        """
        pins, arrows, _ = self.current_marks.shown
        self._draft_marks = None
        if not self.has_draft:
            return
        if self.committed in self.marks:
            self.marks = {**self.marks, self.committed: self.marks[self.committed].without_undone()}
        inherited = Marks(pins, () if self.current.action == ARROWS_ACTION else arrows)
        steps = [*self.steps[: self.position + 1], self.current]
        if len(steps) > DEPTH + 1:
            last_on_each = {step.inversion: step for step in steps}
            if oldest := next((step for step in steps if last_on_each[step.inversion] is not step), None):
                steps.remove(oldest)
        self._end_with(steps)
        if any(inherited):
            self.set_marks(MarkHistory((inherited,)))

    def amend(self, edit: Edit) -> None:
        """Put another account of the same picture in place of the step at the cursor."""
        old = self.committed
        self.steps = tuple(edit if step is old else step for step in self.steps)
        self.marks = {edit if step is old else step: marks for step, marks in self.marks.items()}
        self.current = edit

    def merge_last_steps(self) -> None:
        """Make the last two steps one, by forgetting the earlier."""
        self._end_with([*self.steps[:-2], self.steps[-1]])

    def go_to(self, step: int) -> None:
        """Move the cursor, and drop any draft."""
        if not isinstance(step, Integral) or not 0 <= step < len(self.steps):
            raise PosableError(f"The history has steps 0 to {len(self.steps) - 1}, and no step {step}.")
        self.position = int(step)
        self.current = self.committed
        self._draft_marks = None

    def _end_with(self, steps: Sequence[Edit]) -> None:
        self.steps = tuple(steps)
        self.position = len(steps) - 1
        self.marks = {step: self.marks[step] for step in steps if step in self.marks}


def _subject_of(edit: Edit) -> tuple[object, int | None]:
    """Return the photo and the seed of the pose, which together decide what lies under a pin."""
    return edit.photo, edit.seeds.pose
