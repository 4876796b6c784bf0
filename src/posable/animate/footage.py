"""Footage: a video, an animated picture, or a sequence of pictures."""

import math
import os
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from posable.animate.timing import FRAME_RATE, MAX_SECONDS, checked_seconds
from posable.core.errors import PosableError
from posable.core.pictures import on_white
from posable.data.frames import clip_frames, clip_times, is_clip, is_video
from posable.data.reading import explaining_damage
from posable.edit.picture_sets import Pictures, opened_pictures
from posable.photo.source import open_photo


class Shot(NamedTuple):
    """One frame of some footage."""

    time: float  # in seconds from the first; each is later than the one before
    pixels: Callable[[], np.ndarray]  # 8-bit RGB, which is converted only if it is asked for


@dataclass(frozen=True)
class Footage:
    """Frames that are decoded one at a time, when they are needed."""

    name: str  # for messages
    count: int  # of frames, as the file lists them
    seconds: float
    frame_rate: Fraction  # on average
    shots: Callable[[], Generator[Shot]]
    sound: Path | None = None  # the file, if it is of a kind that may have sound
    is_cut_short: bool = False  # whether a clip goes on after these frames
    has_own_pace: bool = True  # False for pictures whose length the user did not give


def open_footage(source: Pictures, seconds: float | None = None) -> Footage:
    """Open a clip, a folder, an archive or a list of pictures, to be followed by an animation.

    With `seconds`, only that much of a clip is used, and pictures are spread over that time.
    """
    seconds = None if seconds is None else checked_seconds(seconds)
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and is_clip_file(path):
        footage = open_clip(path, seconds or math.inf)
    else:
        footage = _open_pictures(source, str(path or "the list of pictures"), seconds)
    if footage.count < 2:
        raise PosableError(f"Cannot follow {footage.name}: that takes two frames or more.")
    if seconds is None and footage.seconds > MAX_SECONDS:
        raise PosableError(
            f"An animation lasts {MAX_SECONDS} seconds at most, and {footage.name} is longer. "
            "Ask for that many seconds or fewer."
        )
    return footage


def is_clip_file(path: Path) -> bool:
    """Return whether a path leads to a video or an animated picture."""
    try:
        with path.open("rb") as file:
            return is_clip(file, path.name)
    except (OSError, ValueError):  # it is a folder, or opening it as pictures will say what is wrong
        return False


def open_clip(path: Path, seconds: float = math.inf) -> Footage:
    """Open the first seconds of a video or an animated picture."""
    name = str(path)
    with path.open("rb") as file:
        sound = path if is_video(file) else None
        times = np.array(clip_times(file, name))
    times -= times[:1]
    used = times[times < seconds]
    rate = Fraction((len(used) - 1) / used[-1]).limit_denominator(1001) if used.any() else None
    frame_rate = rate or Fraction(FRAME_RATE)

    def pixels(picture: Callable[[], Image.Image]) -> np.ndarray:
        with explaining_damage(name):
            return _rgb(open_photo(picture()).pixels)

    def shots() -> Generator[Shot]:
        step = float(1 / frame_rate)
        start, time = 0.0, -step
        with path.open("rb") as file, closing(clip_frames(file, name)) as clip:
            for frame in clip:
                # Times may be missing, or begin again where two recordings were joined.
                if frame.time is None or time < 0 or frame.time - start <= time:
                    start = (frame.time or 0) - (time + step)
                time = (frame.time or 0) - start
                if time >= seconds:
                    return
                yield Shot(time, partial(pixels, frame.picture))

    length = min(float(len(used) / frame_rate), seconds)
    return Footage(name, len(used), length, frame_rate, shots, sound, is_cut_short=len(used) < len(times))


def _open_pictures(source: Pictures, name: str, seconds: float | None) -> Footage:
    with opened_pictures(source) as readers:
        count = len(readers)
    # The first and the last picture are the animation's first and last frame.
    steps = count if seconds is None else round(seconds * FRAME_RATE)
    frame_rate = Fraction(FRAME_RATE * max(count - 1, 1), max(steps - 1, 1))

    def shots() -> Generator[Shot]:
        with opened_pictures(source, quiet=True) as readers:
            for number, read in enumerate(readers):
                yield Shot(float(number / frame_rate), partial(lambda read: _rgb(read().pixels), read))

    return Footage(name, count, steps / FRAME_RATE, frame_rate, shots, has_own_pace=seconds is not None)


def _rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.shape[2] == 3 else np.asarray(on_white(Image.fromarray(pixels)).convert("RGB"))
