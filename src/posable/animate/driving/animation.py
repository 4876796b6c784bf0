"""An animation in which an edit acts out what the subject of some footage does."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
from PIL import Image

from posable.animate.driving.following import Follower, first_subject
from posable.animate.driving.puppet import Puppet
from posable.animate.driving.smoothing import resampled, smoothed
from posable.animate.driving.tracker import Cue, Sighting
from posable.animate.footage import Footage
from posable.animate.timeline import drawn_frames
from posable.animate.timing import FRAME_RATE, MAX_SECONDS
from posable.core.errors import PosableError
from posable.edit.session.session import Session
from posable.edit.state import Edit, Scope
from posable.pose.controls import controls_of, solve_control
from posable.pose.rigs import rig_for
from posable.pose.space import measure_pose_space, pose_space

_SMOOTHING_SECONDS = 0.04, 0.02, 0.04  # a Gaussian's deviation for each part of a cue; lids and lips are quick
_JUMP_SECONDS = 0.6
_JUMP_DEGREES = 10.0  # no head turns this far between two frames of a film,
_JUMP_SHIFT = 0.08  # or moves by this much of its crop


class DrivenAnimation:
    """Moves a session's picture, or its masked part, as the footage's subject moves. Frames are drawn as it is read."""

    def __init__(self, session: Session, footage: Footage, *, steady: bool = True) -> None:
        """If it is to be `steady`, a turn keeps the picture's hair and background."""
        self._generator = session.model.generator
        self._scope = Scope(session.edit, session.mask)
        self._footage = footage
        self._is_steady = steady
        self.sound = footage.sound
        self.count = max(2, round(footage.seconds * FRAME_RATE))  # it grows if there are jumps to make time for
        self.warnings: list[str] = []  # complete after the last frame

    def prepare(self) -> Iterator[None]:
        """Do in small pieces what a model needs once, and what the first frame would otherwise wait for."""
        solving = (solve_control(self._generator, control) for control in rig_for(self._generator))
        for _ in chain(measure_pose_space(self._generator), *solving):
            yield

    def frames(self) -> Iterator[Image.Image]:
        return drawn_frames(self._generator, self.edits(), steady=self._is_steady)

    def edits(self) -> Iterator[Edit]:
        """Yield each frame's edit."""
        yield from map(Puppet(self._generator, self._scope).edit, self.cues())

    def cues(self) -> Iterator[Cue]:
        """Yield each frame's cue, smoothed in time."""
        sizes = 3, len(controls_of(self._generator)), len(pose_space(self._generator).flows)
        deviations = np.repeat(_SMOOTHING_SECONDS, sizes) * FRAME_RATE
        for row in smoothed(resampled(self._samples(np.zeros(sum(sizes))), FRAME_RATE), deviations):
            yield Cue(*np.split(row, np.cumsum(sizes)[:-1]))

    def _samples(self, row: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the footage's times, each with its cue in one row. Where the subject is lost, the last cue is held."""
        footage = self._footage
        start = first_subject(self._generator, footage)
        if not start.is_recognised:
            self.warnings.append(
                f"No face, and no subject like the model's own, is found in {footage.name}, so the motion may be "
                "wrong. Give a clear, close view of one."
            )
        follow = Follower(start.tracker)
        last: Sighting | None = None
        lost: list[int] = []
        seen = 0
        delay, time = 0.0, -math.inf
        for number, shot in enumerate(footage.shots(), 1):
            if shot.time + delay - time < 0.5 / FRAME_RATE and number < footage.count:
                continue  # more frames than the animation can show
            if shot.time >= start.time and (sighting := follow(shot.pixels())):
                may_wait = not footage.has_own_pace and self.count / FRAME_RATE + _JUMP_SECONDS <= MAX_SECONDS
                if may_wait and last and _is_jump(last, sighting):
                    delay += _JUMP_SECONDS
                    self.count += round(_JUMP_SECONDS * FRAME_RATE)
                last, row, seen = sighting, np.concatenate(sighting.cue), seen + 1
            else:
                lost.append(number)
            yield (time := shot.time + delay), row
        self._check_lost(lost, seen)
        if (end := (self.count - 1) / FRAME_RATE) > time:
            yield end, row

    def _check_lost(self, lost: list[int], seen: int) -> None:
        """Warn of the frames in which the subject was not found, or raise an error if that is all but one."""
        name = self._footage.name
        way_out = "Give views of one subject, each turned by at most 45 degrees."
        if lost and seen < 2:
            raise PosableError(f"The subject of {name} is not found in more than one frame. {way_out}")
        if lost:
            self.warnings.append(
                f"The subject is not found in {len(lost)} of the {len(lost) + seen} frames of {name}, first in frame "
                f"{lost[0]}, so the pose is held there. {way_out}"
            )


def _is_jump(before: Sighting, after: Sighting) -> bool:
    turn = np.abs(after.cue.angles - before.cue.angles).max()
    shift = np.linalg.norm(after.crop.frame.centre - before.crop.frame.centre) / before.crop.frame.extent.max()
    return bool(turn > _JUMP_DEGREES or shift > _JUMP_SHIFT)
