"""One subject of a video, which is fitted once and then followed, and what an edit does to it in any frame.

The edit has two parts. Its expression is worked out once, and carried along. What moves the head as a whole or gives a
new look depends on the subject's outline and background, and is worked out again on key frames.
"""

from dataclasses import replace

import numpy as np
import torch

from posable.animate.driving.following import tracker_of
from posable.animate.video.carrying import CarriedChange, carried_mask
from posable.edit.photo_changes import pose_of
from posable.edit.renderer import Renderer
from posable.edit.state import Edit
from posable.photo.change import Change
from posable.photo.compositing import composite
from posable.photo.segmentation import masks_of
from posable.photo.source import Photo
from posable.pose.field import NO_FIELD
from posable.pose.space import pose_space
from posable.subject.fields import Field

_LEAST_SOLID_MOVE = 0.02  # of the crop: a shorter one uncovers nothing, and a warp makes it
_KEY_DEGREES = 3.0  # how far a subject may turn between two keys,
_KEY_SHIFT = 0.04  # and move, as a fraction of its crop
_MASK_SECONDS = 2.0  # for which masks are carried along by optical flow, before they are found anew


class FilmedSubject:
    """Keeps one fit on its subject by tracking it. A fit of each frame would flicker."""

    def __init__(self, edit: Edit, time: float) -> None:
        """`edit` is of the subject in one frame, whose time this is."""
        fitted = edit.inversion
        assert fitted is not None
        self._first = self._key = fitted
        self._renderer = Renderer(fitted.untuned).for_edit(edit)
        self._tracker = tracker_of(fitted.untuned, fitted.photo.pixels, fitted.crop)
        self._masked_at = self.seen_at = time
        self.sighting = self._key_sighting = self._tracker.follow(fitted.photo.pixels)
        self.crop = fitted.crop  # where it was last seen
        self.is_poor_fit = fitted.is_poor
        self.has_stopped_short = self._renderer.stops_short(edit)
        self.flaw = self._renderer.flaw(edit)  # in that frame
        expression, self._solid = _parts_of(edit, self._renderer)
        # The masks of this frame would not fit the others.
        change = self._renderer.change(replace(expression, inversion=replace(fitted, subject=None, head=None)))
        self._expression = None if change.is_nothing else CarriedChange(change, fitted.photo.pixels, fitted.crop)

    def follow(self, pixels: np.ndarray, time: float) -> None:
        """Set `sighting` and `crop` for the next frame."""
        self.sighting = self._tracker.follow(pixels)
        if self.sighting:
            self.crop, self.seen_at = self.sighting.crop, time

    def with_expression(self, pixels: np.ndarray) -> np.ndarray:
        """Return the pixels of the frame that was last followed, with the edit's expression."""
        return composite(pixels, self.crop, self._expression.on(pixels, self.crop)) if self._expression else pixels

    @property
    def needs_key(self) -> bool:
        """Whether it has come, gone, or moved too far for the change of its last key."""
        if self.sighting is None or self._key_sighting is None:
            return self.sighting is not self._key_sighting
        (cue, crop), (key_cue, key_crop) = self.sighting, self._key_sighting
        shift = key_crop.normalised(crop.frame.centre) - key_crop.box.centre
        return bool(np.abs(cue.angles - key_cue.angles).max() > _KEY_DEGREES or np.abs(shift).max() > _KEY_SHIFT)

    def key(self, photo: Photo, time: float) -> Change | None:
        """Return what the rest of the edit does in the frame that was last followed, if anything."""
        self._key_sighting = self.sighting
        if self.sighting is None or self._solid is None:
            return None
        space = pose_space(self._first.untuned)
        turn = space.change_of(torch.from_numpy(self.sighting.cue.angles[:2]).float() @ space.rotation.amounts)
        subject, head = self._masks(photo, time)
        latent = self._first.latent + turn
        self._key = replace(self._first, photo=photo, crop=self.crop, latent=latent, subject=subject, head=head)
        edit = replace(self._solid, latent=self._solid.latent + turn, inversion=self._key)
        self.has_stopped_short |= self._renderer.stops_short(edit)
        return self._renderer.change(edit)

    def _masks(self, photo: Photo, time: float) -> tuple[Field | None, Field | None]:
        """Return the masks of the whole subject and of its head in a new frame."""
        key = self._key
        if time - self._masked_at >= _MASK_SECONDS:
            self._masked_at = time
            return masks_of(key.untuned, photo, self.crop)
        frames = key.photo.pixels, key.crop, photo.pixels, self.crop
        return key.subject and carried_mask(key.subject, *frames), key.head and carried_mask(key.head, *frames)


def _parts_of(edit: Edit, renderer: Renderer) -> tuple[Edit, Edit | None]:
    """Return an edit's expression with its masked changes, and the rest unless that is too little to need keys."""
    assert edit.inversion is not None
    motion = renderer.changes_for(edit).paste_back.motion
    pose = pose_of(edit).pose_in(None)
    if torch.equal(pose.latent, edit.latent) and np.abs(motion.solid_flow(pose)).max() < _LEAST_SOLID_MOVE:
        return edit, None
    expression = motion.expression_of(pose)
    solid = replace(edit, latent=edit.latent - (expression - edit.inversion.latent), layers=())
    return replace(edit, latent=expression, drag_offset=None, pose_field=NO_FIELD), solid
