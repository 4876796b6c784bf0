"""Editing a video as it is read.

Each frame between two keys gets the changes of both, on its own pixels and in its own crop, and fades from one result
to the other. So nothing flickers, and only those frames are held.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from posable.animate.footage import Footage
from posable.animate.video.subject import FilmedSubject
from posable.core.errors import PosableError
from posable.edit.choosing import is_same_subject
from posable.edit.session.session import Session
from posable.edit.transfer import transferred_to
from posable.photo.change import Change
from posable.photo.compositing import composite
from posable.photo.finding import find_subjects
from posable.photo.source import Photo
from posable.subject.crop import Crop

_LEAST_FRAMES = 3  # from one key to the next
_MOST_FRAMES = 12
_SEARCH_SECONDS = 1.0  # between two searches for subjects that have come into view,
_URGENT_SEARCH_SECONDS = 0.25  # and while there is none, or one is lost
_PATIENCE_SECONDS = 1.0  # for which a lost subject is awaited where it was


class _Held(NamedTuple):
    time: float
    pixels: np.ndarray
    crops: dict[FilmedSubject, Crop]  # of the subjects that are seen in it


class EditedVideo:
    """The frames of some footage, with a session's edit made on every subject, or on the largest."""

    def __init__(self, work: Session, footage: Footage, *, largest: bool = False) -> None:
        self._work = work
        self._footage = footage
        self._largest = largest
        self._subjects: list[FilmedSubject] = []
        self._searched_at = -np.inf
        # These four are complete after the last frame.
        self.is_poor_fit = False
        self.has_stopped_short = False
        self.flaw: str | None = None
        self.unedited = 0  # frames in which no subject was found

    def frames(self) -> Iterator[tuple[Image.Image, float]]:
        """Yield each edited frame, with its time in seconds."""
        held: list[_Held] = []
        last: dict[FilmedSubject, Change] = {}
        count = 0
        for count, shot in enumerate(self._footage.shots(), 1):
            photo = Photo(shot.pixels())
            for subject in self._subjects:
                subject.follow(photo.pixels, shot.time)
            has_newcomers = self._look_for_newcomers(photo, shot.time)
            seen = [each for each in self._subjects if each.sighting]
            self.unedited += not seen
            self.is_poor_fit |= any(each.is_poor_fit for each in seen)
            pixels = photo.pixels
            for subject in seen:
                pixels = subject.with_expression(pixels)
            held.append(_Held(shot.time, pixels, {each: each.crop for each in seen}))
            is_due = len(held) >= (_LEAST_FRAMES if any(each.needs_key for each in self._subjects) else _MOST_FRAMES)
            if is_due or has_newcomers or count == self._footage.count:
                key = self._key(photo, shot.time)
                yield from self._faded(held, last, key)
                held, last = [], key
        yield from self._faded(held, last, {})
        if self.unedited == count:
            raise PosableError(f"No subject like the model's own is found in {self._footage.name}.")

    def _look_for_newcomers(self, photo: Photo, time: float) -> bool:
        """Forget the subjects that are long gone, and fit any new ones if a search is due. Return whether there are."""
        self._subjects = [each for each in self._subjects if time - each.seen_at <= _PATIENCE_SECONDS]
        seen = [each for each in self._subjects if each.sighting]
        is_urgent = not seen or len(seen) < len(self._subjects)
        wait = _URGENT_SEARCH_SECONDS if is_urgent else _SEARCH_SECONDS
        is_opening = not self._subjects and time < _URGENT_SEARCH_SECONDS / 2  # clips often begin with a black frame
        if (time - self._searched_at < wait and not is_opening) or (self._largest and self._subjects):
            return False
        self._searched_at = time
        found = [each.crop for each in find_subjects(self._work.model.generator, photo)][: 1 if self._largest else None]
        new = [crop for crop in found if not any(is_same_subject(crop, each.crop) for each in seen)]
        for crop in new:
            subject = FilmedSubject(transferred_to(self._work, photo, crop), time)
            # It takes the place of one that was lost there, or that the finder framed too badly to be known again.
            self._subjects = [
                *(each for each in self._subjects if not is_same_subject(each.crop, subject.crop)),
                subject,
            ]
        return bool(new)

    def _key(self, photo: Photo, time: float) -> dict[FilmedSubject, Change]:
        changes = {each: change for each in self._subjects if (change := each.key(photo, time))}
        self.has_stopped_short |= any(each.has_stopped_short for each in self._subjects)
        self.flaw = self.flaw or next((each.flaw for each in self._subjects if each.flaw), None)
        return changes

    def _faded(
        self, held: list[_Held], before: dict[FilmedSubject, Change], after: dict[FilmedSubject, Change]
    ) -> Iterator[tuple[Image.Image, float]]:
        """Edit the frames from just after one key up to the next. A subject that only one key has keeps its change."""
        for number, (time, pixels, crops) in enumerate(held, 1):
            weight = number / len(held)
            for subject, crop in crops.items():
                changes = [key[subject] for key in (before, after) if subject in key][-1 if weight == 1 else 0 :]
                if results := [composite(pixels, crop, change) for change in changes]:
                    pixels = cv2.addWeighted(results[0], 1 - weight, results[-1], weight, 0)
            yield Image.fromarray(pixels), time
