"""Saving an animation under a name that the user chose, as one file or as a folder of PNG files."""

from collections.abc import Collection, Iterable
from itertools import count, takewhile
from pathlib import Path

from PIL import Image

from posable.animate.encoding.encoder import ANIMATIONS, Encoder, Rate, frame_file, frame_name
from posable.animate.timing import FRAME_RATE
from posable.core.errors import PosableError
from posable.core.files import explaining_failure
from posable.core.outputs import check_output, write_output
from posable.edit.export import format_of

Frames = Iterable[Image.Image | tuple[Image.Image, float]]  # with their times in seconds, if the frame rate varies


def is_folder(path: Path) -> bool:
    """Tell whether a path asks for a folder of frames."""
    return not path.suffix or (path.suffix.lower() not in ANIMATIONS and path.is_dir())


def check_target(path: Path, *, overwrite: bool, inputs: Collection[str] = ()) -> None:
    """Raise the error that `save_frames` would, before any frame is drawn."""
    if not is_folder(path):
        format_of(path, ANIMATIONS)
    elif path.is_file():
        raise PosableError(f"{path} is a file. Name a folder for the frames, or end the name in .gif, .webp or .mp4.")
    for file in path.glob("frame[0-9][0-9][0-9][0-9][0-9].png") if is_folder(path) else [path]:
        check_output(file, overwrite=overwrite, inputs=inputs)


def save_frames(
    path: Path,
    frames: Frames,
    *,
    frame_rate: Rate = FRAME_RATE,
    sound: Path | None = None,
    overwrite: bool = False,
    inputs: Collection[str] = (),
    marks: Collection[str] = (),
    allowed: int = 0o777,
) -> None:
    """Encode frames as they come. See `Encoder` for the rate and the sound, and `write_output` for the rest."""
    check_target(path, overwrite=overwrite, inputs=inputs)
    timed = (each if isinstance(each, tuple) else (each, None) for each in frames)
    if not is_folder(path):
        encoder = Encoder(format_of(path, ANIMATIONS), frame_rate, sound)
        for frame, time in timed:
            encoder.add(frame, time)
        with encoder.finish() as file:
            write_output(path, file, overwrite=overwrite, inputs=inputs, marks=marks, allowed=allowed)
        return
    files = (path / frame_name(number) for number in count())
    for (frame, _), name in zip(timed, files, strict=False):
        write_output(name, frame_file(frame), overwrite=overwrite, inputs=inputs, marks=marks, allowed=allowed)
    with explaining_failure(path):
        for stale in takewhile(Path.exists, files):  # of an earlier, longer animation
            stale.unlink()
