"""The rate and the length of animations."""

from posable.edit.keyframes import MAX_SECONDS
from posable.edit.points import checked_number

FRAME_RATE = 25


def checked_seconds(seconds: float, longest: float = MAX_SECONDS) -> float:
    """Return an animation's length, or raise an error if it is out of range."""
    return checked_number(seconds, "An animation's length in seconds", 0.2, longest)
