"""The footage that drives a pose: a video, an animated picture, or a sequence of pictures."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posable.animate.timing import FRAME_RATE, checked_seconds
from posable.core.errors import PosableError
from posable.data.frames import clip_frames, is_clip
from posable.edit.picture_sets import Pictures, opened_pictures
from posable.photo.source import Photo, open_photo

MAX_FRAMES = 15_000  # a minute of slow motion


class Footage(NamedTuple):
    """Frames that are decoded one at a time, when they are needed."""

    name: str  # for messages
    times: np.ndarray  # of each frame, in seconds from the first
    frames: Callable[[], Iterator[Photo]]
    is_cut_short: bool = False  # whether a clip goes on after these frames
    may_last: float | None = None  # the seconds to which pictures may be stretched, unless the user gave their length


def open_footage(source: Pictures, seconds: float | None, longest: float) -> Footage:
    """Open a clip, a folder, an archive or a list of pictures that lasts no more than `longest` seconds.

    With `seconds`, only that much of a clip is used, and pictures are spread over that time.
    """
    name = "the list of pictures"
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        name = str(path)
        if _is_clip(path):
            return _clip_footage(path, seconds, longest)
    with opened_pictures(source) as readers:
        count = len(readers)

    def frames() -> Iterator[Photo]:
        with opened_pictures(source, quiet=True) as readers:
            yield from (read() for read in readers)

    steps = count if seconds is None else round(checked_seconds(seconds, longest) * FRAME_RATE)
    times = np.linspace(0, (steps - 1) / FRAME_RATE, count)
    return _checked(Footage(name, times, frames, may_last=longest if seconds is None else None), longest)


def _clip_footage(path: Path, seconds: float | None, longest: float) -> Footage:
    """Open a video or an animated picture, as `open_footage` does."""
    seconds = None if seconds is None else checked_seconds(seconds, longest)
    name = str(path)
    times: list[float] = []
    is_cut_short = False
    with path.open("rb") as file, closing(clip_frames(file, name)) as clip:
        for number, frame in enumerate(islice(clip, MAX_FRAMES + 1)):
            time = number / FRAME_RATE if frame.time is None else frame.time
            elapsed = time - times[0] if times else 0
            if seconds is not None and elapsed >= seconds:
                is_cut_short = True
                break
            times.append(time)
            if elapsed > longest:
                break

    def frames() -> Iterator[Photo]:
        with path.open("rb") as file, closing(clip_frames(file, name)) as clip:
            for frame in islice(clip, len(times)):
                yield open_photo(frame.picture())

    return _checked(Footage(name, np.maximum.accumulate(times) - times[:1], frames, is_cut_short), longest)


def _is_clip(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return is_clip(file, path.name)
    except OSError:  # it is a folder, or opening it as pictures will say what is wrong
        return False


def _checked(footage: Footage, longest: float) -> Footage:
    if not 2 <= len(footage.times) <= MAX_FRAMES:
        raise PosableError(f"Cannot follow {footage.name}: driving a pose takes from 2 to {MAX_FRAMES:,} frames.")
    if footage.times[-1] > longest:
        raise PosableError(
            f"An animation lasts {longest:g} seconds at most, and {footage.name} is longer. "
            "Ask for that many seconds or fewer."
        )
    return footage
