"""Everything that a user has made in one editor."""

import copy
import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, takewhile
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from posable.core.card import MAX_TITLE
from posable.core.errors import PosableError
from posable.core.model import SEED_COUNT, Model
from posable.core.sizes import Point
from posable.edit.keyframes import ANGLE_TITLES, Easing, Keyframe, changed, inserted
from posable.edit.masks import Area, Mask, PaintedMask
from posable.edit.points import MAX_POINTS, checked
from posable.edit.session.history import History
from posable.edit.session.marks import Arrow, Marks
from posable.edit.sliders import find_slider, sweep
from posable.edit.state import Edit
from posable.edit.viewport import Viewport
from posable.photo.inversion import Inversion
from posable.photo.source import file_digest
from posable.pose.angles import Angles
from posable.pose.controls import controls_of
from posable.pose.rotation import angles_of
from posable.pose.sliders import Slider, SliderBank, Source, extended, origin_of, replaces, slider_bank, titled


class SessionFile(NamedTuple):
    """A file that holds this session, and so may be saved over."""

    digest: str
    edit_ids: frozenset[str]  # of its steps and keyframes, which saving again must not drop


@dataclass(eq=False)
class Session:
    """The history, keyframes, masks and slider titles of one editor, with the model that they were made on.

    Its parts are replaced and never changed, so a `snapshot` is cheap, and another thread can write it.
    """

    model: Model
    history: History
    slider_source: Source
    seed: int
    seeds_drawn: int = 0
    keyframes: tuple[Keyframe, ...] = ()
    titles: dict[str, str] = field(default_factory=dict)  # by the sliders' names
    masks: dict[Inversion | None, PaintedMask] = field(default_factory=dict)  # by the photo and crop, if any
    inputs: frozenset[str] = frozenset()  # the SHA-256 of each photo or mask file, which exports must not replace
    files: dict[Path, SessionFile] = field(default_factory=dict)  # those that it was read from or saved to
    added_sliders: tuple[Slider, ...] = ()  # those that the user made
    stored_controls: tuple[Slider, ...] = ()  # as they were solved for this work, so that it can still undo them

    def snapshot(self) -> "Session":
        """Return a copy that later changes do not reach. A draft becomes its last step."""
        history = copy.copy(self.history)
        history.commit()
        return replace(self, history=history)

    def is_same(self, other: "Session | None") -> bool:
        """Return whether saving this session would store nothing new over saving `other`."""

        def summary(each: Session) -> tuple[object, ...]:
            history = each.history
            sliders = each.titles, each.added_sliders
            return history.steps, history.position, history.marks, each.keyframes, sliders, each.masks, each.inputs

        return other is not None and summary(self) == summary(other)

    @property
    def edit(self) -> Edit:
        """The edit that is shown, which may be a draft."""
        return self.history.current

    @property
    def viewport(self) -> Viewport:
        return Viewport.of(self.edit.inversion, self.model.size)

    @property
    def angles(self) -> Angles:
        """How the shown subject is turned. While there is a mask, that is the masked part's."""
        return angles_of(self.model.generator, self.edit.pose_in(self.mask), self.edit.seeded)

    @property
    def inversions(self) -> list[Inversion]:
        """The photos and crops that any step or keyframe shows, each once."""
        edits = *self.history.steps, self.edit, *(key.edit for key in self.keyframes)
        return list(dict.fromkeys(part.inversion for edit in edits for part in (edit, *edit.others) if part.inversion))

    def commit(self) -> None:
        """Make the draft, if there is one, a step of the history."""
        self.history.commit()
        self._offload_hidden_photos()

    def go_to(self, step: int) -> None:
        self.history.go_to(step)
        self._offload_hidden_photos()

    def fresh_seed(self) -> int:
        """Return the next seed of this session's own repeatable stream."""
        self.seeds_drawn += 1
        return int(np.random.default_rng([self.seed, self.seeds_drawn]).integers(SEED_COUNT))

    # Masks

    @property
    def painted(self) -> PaintedMask | None:
        """What is painted on the photo and crop now shown. Each keeps a mask of its own."""
        return self.masks.get(self.edit.inversion)

    @property
    def mask(self) -> Mask | None:
        """The mask of the photo and crop now shown, as the generator sees it."""
        return self.painted.mask if self.painted else None

    def paint(self, area: Area | None) -> None:
        """Replace the mask of the photo and crop now shown."""
        shown = self.edit.inversion
        others = {key: painted for key, painted in self.masks.items() if key is not shown}
        self.masks = others if area is None else others | {shown: PaintedMask.of(area, self.viewport)}
        self.inputs |= {digest} if (digest := file_digest(area)) else set()

    # Marks. Only pins and arrows may be changed while the history has a draft.

    @property
    def marks(self) -> Marks:
        return self.history.current_marks.shown._replace(mask=self.painted.png if self.painted else None)

    def mark_mask(self, area: Area | None) -> None:
        """Replace the mask, as a change that `step_marks` can take back."""
        before = self.marks
        self.paint(area)
        self._record_marks(before, self.marks)

    def mark_points(self, pins: Sequence[Point], arrows: Sequence[Arrow]) -> None:
        """Replace the pins and the arrows, as a change that `step_marks` can take back."""
        if len(pins) + len(arrows) > MAX_POINTS:
            raise PosableError(f"A picture holds at most {MAX_POINTS} pins and arrows together. Remove one first.")
        checked([*pins, *(end for arrow in arrows for end in arrow)], "point", self.viewport.size)
        self._record_marks(self.marks, self.marks._replace(pins=tuple(pins), arrows=tuple(arrows)))

    def step_marks(self, by: int) -> bool:
        """Undo (-1) or redo (1) one change of this step's marks, and return whether there was one."""
        old = self.history.current_marks
        if not old.can_move(by):
            return False
        new = old._replace(position=old.position + by)
        if (mask := new.shown.mask) != old.shown.mask:
            self._paint_file(mask)
        self.history.set_marks(new)
        return True

    def restore_mask(self) -> None:
        """Bring back the mask that the current step had, after a move through the history."""
        if (recorded := self.history.recorded_marks()) and recorded.mask != self.marks.mask:
            self._paint_file(recorded.mask)

    def _paint_file(self, png: bytes | None) -> None:
        self.paint(None if png is None else Image.open(io.BytesIO(png)))

    def _record_marks(self, before: Marks, after: Marks) -> None:
        if after != before:
            self.history.set_marks(self.history.current_marks.changed(before, after))

    # Sliders

    @property
    def bank(self) -> SliderBank:
        """The added sliders, the pose sliders that the model's card names, the controls, and then the rest."""
        own = slider_bank(self.model.generator, self.slider_source)
        titles = self.model.card.slider_titles
        named = takewhile(lambda slider: slider.kind == "geometry" and slider.name in titles, own.sliders)
        return extended(extended(own, self.controls, after=len([*named])), self.added_sliders)

    @property
    def controls(self) -> tuple[Slider, ...]:
        """The controls of the rig that comes with posable, except those whose titles an added slider has taken."""
        controls = {each.name: each for each in (*controls_of(self.model.generator), *self.stored_controls)}
        taken = {self.titles.get(each.name, each.title) for each in self.added_sliders}
        return tuple(each for name, each in controls.items() if self.titles.get(name, name) not in taken)

    @property
    def sliders(self) -> tuple[Slider, ...]:
        """The bank's sliders, with the titles that the model or the user gave them.

        Added sliders that were made under one title, in different work, are told apart by a number.
        """
        titles = self.model.card.slider_titles | self.titles
        for slider in self.added_sliders:
            numbered = chain([slider.title], (f"{slider.title[: MAX_TITLE - 5]} {number}" for number in count(2)))
            titles.setdefault(slider.name, next(title for title in numbered if title not in titles.values()))
        return titled(self.bank, titles)

    def rename_slider(self, name: str, title: str) -> None:
        """Give the slider of this name or title a new title. An empty one gives it its first title back."""
        name = find_slider(self.sliders, name).name
        self.titles = {key: text for key, text in (self.titles | {name: _checked_title(title)}).items() if text}

    def unused_title(self, title: str) -> str:
        """Return a title for a new slider, without surrounding spaces, or raise an error if it cannot have it."""
        if not (title := _checked_title(title)):
            raise PosableError("Give the new slider a title.")
        replaceable = {control.name for control in self.controls}
        if any(title in (slider.name, slider.title) for slider in self.sliders if slider.name not in replaceable):
            raise PosableError(f"The title {title!r} belongs to another slider. Choose another one.")
        return title

    def add_slider(self, slider: Slider) -> None:
        """Add a slider that the user made. A rig's control replaces an earlier rig's of the same title."""
        kept = tuple(each for each in self.added_sliders if not replaces(slider, each))
        if twin := next((each for each in kept if each.name == slider.name), None):
            source = "These examples have" if origin_of(slider) == "examples" else f"This {origin_of(slider)} has"
            title = find_slider(self.sliders, twin.name).title
            raise PosableError(f"{source} given the slider {title!r} already. Use that one.")
        self.added_sliders = (*kept, slider)
        self.rename_slider(slider.name, "")  # the same examples may have had another title before they were removed

    def added_slider(self, name: str) -> Slider:
        """Return the slider of this name or title, or raise an error if the user did not make it."""
        slider = find_slider(self.sliders, name)
        if all(each.name != slider.name for each in self.added_sliders):
            raise PosableError(f"{name!r} is one of the model's own sliders. Only added ones can be removed.")
        return slider

    def remove_slider(self, name: str) -> None:
        """Remove a slider that the user made. The picture stays as it is."""
        name = self.added_slider(name).name
        self.added_sliders = tuple(each for each in self.added_sliders if each.name != name)

    def sweep(self, name: str, between: tuple[float, float] | None = None) -> list[Edit]:
        """Return the current edit at two values of a slider, by default its ends."""
        if between is not None and np.shape(between) != (2,):
            raise PosableError("Give a sweep's range as two values, such as (0, 1).")
        return sweep(self.model.generator, self.bank, self.edit, self.mask, find_slider(self.sliders, name), between)

    def last_step(self) -> tuple[Edit, Edit]:
        """Return the edits before and after the current step."""
        position = self.history.position
        before, after = self.history.steps[max(position - 1, 0)], self.history.committed
        if before is after or before.inversion is not after.inversion:
            raise PosableError("This picture has no last step yet. Drag it, or change it in another way.")
        return before, after

    # Keyframes

    def add_keyframe(self, time: float | None, easing: Easing, hold: float, only: Sequence[str]) -> None:
        """Keep the shown edit as a key. `only` has the names or titles of the sliders and angles that it sets."""
        edit = self.edit
        keyed = self.keyframes[0].edit.inversion if self.keyframes else edit.inversion
        if other := next((each for each in edit.others if each.inversion is keyed), None):
            if only:
                raise PosableError("Only the first keyframe's subject has keys of single sliders. Key everything here.")
            edit = edit.selecting(other)
        if edit.inversion is not keyed:
            raise PosableError("The keyframes so far are of another photo or crop. Remove them first.")
        if only and self.mask:
            raise PosableError("A keyframe of single sliders sets them for the whole picture. Clear the mask first.")
        names = tuple(dict.fromkeys(map(self._keyed_name, only)))
        self.keyframes = inserted(self.keyframes, Keyframe(edit, time, easing, hold, names))

    def keyframe(self, index: int) -> Keyframe:
        """Return a keyframe. One of the open photo and crop has the subject as it is now corrected."""
        if not isinstance(index, Integral) or not 0 <= index < len(self.keyframes):
            raise PosableError(f"There is no keyframe {index}: there are {len(self.keyframes)}, counted from 0.")
        key = self.keyframes[index]
        is_outdated = key.edit.inversion is self.edit.inversion and key.edit.subject is not self.edit.subject
        return replace(key, edit=replace(key.edit, subject=self.edit.subject)) if is_outdated else key

    def change_keyframe(self, index: int, time: float | None, easing: Easing | None, hold: float | None) -> None:
        """Give a keyframe another time, easing or hold. None keeps each as it is."""
        self.keyframe(index)
        old = self.keyframes[index]
        key = replace(old, time=old.time if time is None else time, easing=easing or old.easing)
        self.keyframes = changed(self.keyframes, index, key if hold is None else replace(key, hold=hold))

    def remove_keyframe(self, index: int) -> None:
        self.keyframe(index)
        self.keyframes = self.keyframes[:index] + self.keyframes[index + 1 :]

    def _keyed_name(self, name: str) -> str:
        angle = next((each for each, title in ANGLE_TITLES.items() if name in (each, title)), None)
        is_slider = any(name in (slider.name, slider.title) for slider in self.sliders)
        return angle if angle and not is_slider else find_slider(self.sliders, name).name

    def _offload_hidden_photos(self) -> None:
        """Move every photo and tuned generator but those now shown to disk, and drop masks that no step can show."""
        shown = self.edit.inversion
        inversions = self.inversions
        for inversion in inversions:
            if inversion is not shown and inversion.tuned:
                inversion.tuned.offload()
            if shown is None or inversion.photo is not shown.photo:
                inversion.photo.storage.offload()
        self.masks = {key: painted for key, painted in self.masks.items() if key is None or key in inversions}


def _checked_title(title: str) -> str:
    if not isinstance(title, str) or len(title) > MAX_TITLE or title != title.encode(errors="ignore").decode():
        raise PosableError(f"A slider's title is text of at most {MAX_TITLE} characters.")
    return title.strip()
