"""Keyframes as data, and the rules for their times. `animate/timeline.py` moves between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from posable.core.errors import PosableError
from posable.edit.points import checked_number
from posable.edit.state import Edit

Easing = Literal["smooth", "linear", "ease-in", "ease-out", "step"]

MAX_KEYFRAMES = 500
MAX_SECONDS = 600
LOOP_SECONDS = 3.0  # over which keyframes without times are spread
ANGLE_TITLES = {"yaw": "Turn", "pitch": "Nod", "roll": "Tilt"}

_USUAL_GAP = 1.0  # seconds


@dataclass(frozen=True)
class Keyframe:
    """One key of the timeline. Either all have times, or none has, and they then make an even loop."""

    edit: Edit
    time: float | None = None  # in seconds
    easing: Easing = "smooth"  # of the way to it
    hold: float = 0.0  # the seconds for which it stays
    only: tuple[str, ...] = ()  # the names of the sliders and angles that it sets; with none, it sets everything


def with_times(keys: Sequence[Keyframe]) -> tuple[Keyframe, ...]:
    """Return the keys, each with the time at which it comes."""
    gap = LOOP_SECONDS / max(len(keys), 1)
    return tuple(replace(key, time=index * gap) if key.time is None else key for index, key in enumerate(keys))


def seconds_of(keys: Sequence[Keyframe]) -> float:
    """Return how long the keys last."""
    return max((LOOP_SECONDS if key.time is None else key.time + key.hold for key in keys), default=0.0)


def inserted(keys: Sequence[Keyframe], key: Keyframe) -> tuple[Keyframe, ...]:
    """Return the keys with one more, in order of time. It replaces any that sets the same things at the same time."""
    if key.easing not in get_args(Easing):
        raise PosableError(f"Unknown easing {key.easing!r}. Use {', '.join(map(repr, get_args(Easing)))}.")
    key = replace(key, hold=checked_number(key.hold, "A hold in seconds", 0, MAX_SECONDS))
    if key.time is None and not key.hold and not key.only and all(each.time is None for each in keys):
        result = (*keys, key)
    else:
        keys = with_times(keys)
        time = seconds_of(keys) + _USUAL_GAP * bool(keys) if key.time is None else key.time
        key = replace(key, time=round(checked_number(time, "A keyframe's time", 0, MAX_SECONDS - key.hold), 3))
        others = (each for each in keys if not _coincide(each, key))
        result = tuple(sorted((*others, key), key=lambda each: each.time or 0))
    if len(result) > MAX_KEYFRAMES:
        raise PosableError(f"There can be {MAX_KEYFRAMES} keyframes. Remove one first.")
    return result


def changed(keys: Sequence[Keyframe], index: int, key: Keyframe) -> tuple[Keyframe, ...]:
    """Return the keys with another in the place of one. Unlike `inserted`, this replaces no other."""
    if key.time is None and not key.hold:
        return *keys[:index], *inserted((), key), *keys[index + 1 :]
    others = [*with_times(keys)]
    old = others.pop(index)
    result = inserted(others, replace(key, time=old.time) if key.time is None else key)
    if len(result) < len(keys):
        raise PosableError("Another keyframe sets the same at that time. Choose another time, or remove that one.")
    return result


def _coincide(one: Keyframe, other: Keyframe) -> bool:
    return one.time == other.time and set(one.only) == set(other.only)
