"""The timeline, which gives the edit at any time, and the animations that are drawn from one.

The keys that set everything make one track of whole edits. Each slider or angle that some key sets alone has a track of
its own too, through those keys and the others, and the edit is moved to that track's value.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from PIL import Image

from posable.animate.interpolation import interpolate
from posable.animate.timing import FRAME_RATE, checked_seconds
from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.edit.keyframes import ANGLE_TITLES, LOOP_SECONDS, Easing, Keyframe, seconds_of, with_times
from posable.edit.renderer import Renderer
from posable.edit.session.session import Session
from posable.edit.sliders import shown_values, with_slider_at
from posable.edit.state import Edit, Scope
from posable.pose.angles import Angles
from posable.pose.drawing import PictureCache
from posable.pose.rotation import angles_of
from posable.pose.steadying import steady_drawing

_EASINGS: dict[Easing, Callable[[float], float]] = {
    "smooth": lambda part: (1 - math.cos(math.pi * part)) / 2,
    "linear": lambda part: part,
    "ease-in": lambda part: 1 - math.cos(math.pi * part / 2),
    "ease-out": lambda part: math.sin(math.pi * part / 2),
    "step": lambda part: 0,
}


class _Leg(NamedTuple):
    """A place between two keys of a track."""

    start: Edit
    end: Edit
    fraction: float


class Timeline:
    """Moves through a session's keys. Keys without times make a loop, which ends at the first one again."""

    def __init__(self, session: Session, keys: Sequence[Keyframe], renderer: Renderer | None = None) -> None:
        """A `renderer` that has drawn the keys' photo saves taking that apart again."""
        self.session = session.snapshot()
        self.seconds = seconds_of(keys)
        self.keys = with_times(keys) + ((replace(keys[0], time=LOOP_SECONDS),) if keys[0].time is None else ())
        self._bank = session.bank
        self._renderer = renderer or Renderer(session.model.generator)
        self._sliders = {slider.name: slider for slider in session.sliders}
        self._values = cache(lambda edit: shown_values(self._bank, edit, None))
        self._angles = cache(lambda edit: angles_of(session.model.generator, edit.pose_in(None), edit.seeded))
        self._whole = [key for key in self.keys if not key.only] or self.keys[:1]
        self._tracks = {
            name: sorted((key for key in self.keys if name in key.only or not key.only), key=_order)
            for name in dict.fromkeys(name for key in self.keys for name in key.only)
            if name in self._sliders or name in ANGLE_TITLES  # a slider may have been removed since
        }

    def at(self, time: float) -> Edit:
        """Return the edit at a time in seconds."""
        whole = _leg(self._whole, time)
        edit = interpolate(self._bank, *whole)
        turns = dict.fromkeys(ANGLE_TITLES, 0.0)
        for name, track in self._tracks.items():
            value = self._value(name, _leg(track, time))
            if name in turns:
                turns[name] = math.remainder(value - self._value(name, whole), 360)
            else:
                edit = with_slider_at(self._bank, edit, None, self._sliders[name], value)
        if any(turns.values()):
            scope = Scope(edit, None)
            self._renderer = self._renderer.for_edit(edit)
            edit = scope.posed(self._renderer.rotated(edit, scope.pose, Angles(**turns)))
        return edit

    def in_frames(self, count: int) -> "Timeline":
        """Return the timeline that lasts `count` units of time, with each key at a whole one, so that it is drawn."""
        scale = count / self.seconds
        times = ((round((key.time or 0) * scale), key.hold * scale) for key in self.keys)
        keys = [replace(key, time=time, hold=hold) for key, (time, hold) in zip(self.keys, times, strict=True)]
        return Timeline(self.session, keys)

    def _value(self, name: str, leg: _Leg) -> float:
        start, end = (
            getattr(self._angles(edit), name) if name in ANGLE_TITLES else self._values(edit)[name] for edit in leg[:2]
        )
        return start + leg.fraction * (end - start)


@dataclass(frozen=True)
class Animation:
    """A timeline as `count` frames."""

    timeline: Timeline
    count: int
    is_steady: bool = False  # whether a turn keeps the first key's hair and background

    def frames(self) -> Iterator[Image.Image]:
        timeline = self.timeline.in_frames(self.count)
        generator, first = timeline.session.model.generator, timeline.at(0)
        geometry = generator.columns_of("geometry")
        is_one_subject = not any(((key.edit.seeded - first.seeded) * geometry).any() for key in timeline.keys)
        return drawn_frames(generator, map(timeline.at, range(self.count)), steady=self.is_steady and is_one_subject)


def drawn_frames(generator: Generator, edits: Iterable[Edit], *, steady: bool) -> Iterator[Image.Image]:
    """Draw edits of one picture or photo. If they are to be `steady`, a turn keeps the first one's surroundings."""
    renderer = Renderer(generator)
    draw = None
    for edit in edits:
        if steady and draw is None and edit.inversion is None:  # a photo keeps its own
            draw = PictureCache(steady_drawing(generator, edit.latent))
        renderer = renderer.for_edit(edit)
        yield renderer.image(edit, draw, preview=True)


def timeline_of(session: Session, renderer: Renderer | None = None) -> Timeline:
    """Return the timeline of a session's keyframes."""
    if not session.keyframes:
        raise PosableError("There are no keyframes. Add one first.")
    if _is_of_other_photo(session):
        raise PosableError("The keyframes are of another picture or photo. Go to one of them first, or remove them.")
    return Timeline(session, [*map(session.keyframe, range(len(session.keyframes)))], renderer)


def loop_through(session: Session, stops: Sequence[Edit]) -> Timeline:
    """Return the timeline that eases through some edits, and back to the first."""
    return Timeline(session, [*map(Keyframe, stops)])


def animation_of(
    session: Session,
    of: str | None = None,
    seconds: float | None = None,
    between: tuple[float, float] | None = None,
    *,
    steady: bool = True,
) -> Animation:
    """Plan an animation of a session's "keyframes", its last "step", or the sweep of a slider between two values.

    Unless it is `steady`, each frame is drawn as a picture of its own would be.
    """
    of = of or ("keyframes" if len(session.keyframes) > 1 and not _is_of_other_photo(session) else "step")
    if of not in ("step", "keyframes"):
        timeline = loop_through(session, session.sweep(of, between))
    elif between is not None:
        raise PosableError("Only a slider's sweep has a range. Name the slider to animate.")
    elif of == "step":
        try:
            timeline = loop_through(session, session.last_step())
        except PosableError as error:
            raise PosableError("There is nothing to animate yet. Drag the picture, or add two keyframes.") from error
    elif len(session.keyframes) < 2 or not seconds_of(session.keyframes):
        raise PosableError("An animation of keyframes needs two or more, at different times. Add another.")
    else:
        timeline = timeline_of(session)
    seconds = timeline.seconds if seconds is None else checked_seconds(seconds)
    return Animation(timeline, max(2, round(seconds * FRAME_RATE)), steady)


def _is_of_other_photo(session: Session) -> bool:
    return any(key.edit.photo is not session.edit.photo for key in session.keyframes)


def _order(key: Keyframe) -> tuple[float, bool]:
    """Of two keys at one time, that which sets a slider alone has the last word."""
    return key.time or 0, bool(key.only)


def _leg(track: Sequence[Keyframe], time: float) -> _Leg:
    """Return where a track is at a time. It rests before its first key and after its last."""
    index = bisect_right(track, time, key=lambda key: key.time or 0)
    before = track[max(index - 1, 0)]
    if index in (0, len(track)):
        return _Leg(before.edit, before.edit, 0)
    after = track[bisect_right(track, track[index].time or 0, key=lambda key: key.time or 0) - 1]
    leaves, arrives = (before.time or 0) + before.hold, after.time or 0
    part = (time - leaves) / (arrives - leaves) if time > leaves else 0
    return _Leg(before.edit, after.edit, _EASINGS[after.easing](part))
