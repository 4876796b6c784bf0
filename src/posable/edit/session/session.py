"""Everything that a user has made in one editor."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from posable.analysis.sliders import Source
from posable.core.card import MAX_TITLE
from posable.core.errors import PosableError
from posable.core.model import SEED_COUNT
from posable.edit.masks import Mask
from posable.edit.points import Size
from posable.edit.session.history import History
from posable.edit.state import Edit
from posable.edit.viewport import Viewport

MAX_KEYFRAMES = 32


class Painted(NamedTuple):
    area: np.ndarray  # Boolean, of the size of the image
    viewport: Viewport
    mask: Mask


@dataclass
class Session:
    """Its parts are replaced and never changed, so a `snapshot` is cheap and can be written by another thread."""

    history: History
    sliders: Source
    seed: int
    seeds_drawn: int = 0
    keyframes: tuple[Edit, ...] = ()
    titles: dict[str, str] = field(default_factory=dict)  # by the sliders' names
    painted: Painted | None = None
    opened: frozenset[str | None] = frozenset()  # the digests of photos that were read, which may be in no edit

    @classmethod
    def of(cls, first: Edit, seed: int, sliders: Source) -> "Session":
        return cls(History([first]), sliders, seed)

    def snapshot(self) -> "Session":
        """With a draft as its last step."""
        history = History(self.history.steps, self.history.position)
        history.current = self.history.current
        history.commit()
        return replace(self, history=history)

    def is_same(self, other: "Session | None") -> bool:
        def summary(each: Session) -> tuple[object, ...]:
            return each.history.steps, each.history.position, each.keyframes, each.titles, id(each.painted)

        return other is not None and summary(self) == summary(other)

    @property
    def edits(self) -> tuple[Edit, ...]:
        return (*self.history.steps, self.history.current, *self.keyframes)

    def painted_now(self, picture: Size) -> Painted | None:
        """A mask belongs to the photo and crop on which it was painted."""
        return (
            self.painted if self.painted and self.painted.viewport == self.history.current.viewport(picture) else None
        )

    def fresh_seed(self) -> int:
        self.seeds_drawn += 1
        return int(np.random.default_rng([self.seed, self.seeds_drawn]).integers(SEED_COUNT))

    def entitle(self, name: str, title: str) -> None:
        if not isinstance(title, str) or len(title) > MAX_TITLE or title != title.encode(errors="ignore").decode():
            raise PosableError(f"A slider's title is text of at most {MAX_TITLE} characters.")
        self.titles = {key: text for key, text in (self.titles | {name: title.strip()}).items() if text}

    def add_keyframe(self) -> None:
        if len(self.keyframes) >= MAX_KEYFRAMES:
            raise PosableError(f"There can be {MAX_KEYFRAMES} keyframes. Remove one first.")
        if self.keyframes and self.keyframes[0].fit is not self.history.current.fit:
            raise PosableError("The keyframes so far are of another photo or crop. Remove them first.")
        self.keyframes += (self.history.current,)

    def keyframe(self, index: int) -> Edit:
        if not isinstance(index, Integral) or not 0 <= index < len(self.keyframes):
            raise PosableError(f"There is no keyframe {index}: there are {len(self.keyframes)}, counted from 0.")
        return self.keyframes[index]

    def remove_keyframe(self, index: int) -> None:
        self.keyframe(index)
        self.keyframes = self.keyframes[:index] + self.keyframes[index + 1 :]
