"""Turns videos and animations into training pictures, leaving out frames that nearly repeat an earlier one."""

import hashlib
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator
from typing import IO, NamedTuple

import numpy as np
from PIL import Image

from posable.core.pictures import encoded
from posable.core.terminal import one_line
from posable.data.entries import DIGEST_BYTES, Entry, refused
from posable.data.reading import MAX_MEGAPIXELS, UnreadablePictureError, explaining_damage, open_image, to_srgb
from posable.data.spool import Spool
from posable.data.video import THUMBNAIL_SIDE, Frame, video_format, video_frames, video_times

_BLOCK = 8  # pixels of a thumbnail
_LEAST_CHANGE = 6  # of 255: the mean difference, in the block that differs most, that makes a frame new
_DEFAULT_MILLISECONDS = 100  # for which browsers show an animation's frame that gives no time
_REMEMBERED = 100  # kept frames with which each new one is compared


class Clip(NamedTuple):
    """How many frames a video or an animation has, and how many of them are used."""

    file: str
    frames: int
    kept: int


def is_animation(file: IO[bytes], name: str, start: bytes) -> bool:
    """Return whether a file that begins with `start` is a GIF, PNG, WebP or AVIF with more than one frame."""
    if not (start.startswith((b"GIF8", b"\x89PNG")) or start[8:16] == b"WEBPVP8X" or start[4:12] == b"ftypavis"):
        return False
    try:
        with explaining_damage(name):
            return getattr(open_image(file, name, MAX_MEGAPIXELS), "is_animated", False)
    except UnreadablePictureError:
        return False  # it is reported when it is read as a picture


def is_clip(file: IO[bytes], name: str) -> bool:
    """Return whether a file is a video or an animation."""
    start = file.read(512)
    return video_format(start) is not None or is_animation(file, name, start)


def clip_frames(file: IO[bytes], name: str) -> Generator[Frame, None, None]:
    """Yield every frame of a video or an animation."""
    demuxer = _demuxer_for(file)
    yield from video_frames(file, name, demuxer) if demuxer else _animation_frames(file, name)


def clip_times(file: IO[bytes], name: str) -> list[float]:
    """Return the times of the frames of a video or an animation, in seconds."""
    demuxer = _demuxer_for(file)
    return video_times(file, name, demuxer) if demuxer else [each.time or 0 for each in _animation_frames(file, name)]


def is_video(file: IO[bytes]) -> bool:
    """Return whether a newly opened file is a video, which unlike an animation may have sound."""
    return _demuxer_for(file) is not None


def frame_entries(
    clip: Entry, used_digests: Collection[str], spool: Spool, on_progress: Callable[[], None], file: IO[bytes]
) -> tuple[list[Entry], Clip]:
    """Decode a clip, which is open as `file`, and spool its distinct frames. Damage adds an entry that reports it.

    If `used_digests` name frames of this clip, exactly those are kept, so a run resumes under any decoder.
    """
    clip_digest = clip.digest()

    def digest_of(number: int) -> bytes:
        return hashlib.sha256(clip_digest + number.to_bytes(8)).digest()

    def was_used(number: int) -> bool:
        return digest_of(number)[:DIGEST_BYTES].hex() in used_digests

    is_lossless = _demuxer_for(file) is None
    is_resumed = was_used(0)  # the first frame is always kept
    recent: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
    entries: list[Entry] = []
    count = 0
    try:
        for frame in clip_frames(file, clip.name):
            on_progress()
            if was_used(count) if is_resumed else not any(is_near(frame.thumbnail, each) for each in recent):
                recent.appendleft(frame.thumbnail.copy())
                with explaining_damage(clip.name):
                    content = _stored(frame.picture(), is_lossless=is_lossless)
                entries.append(Entry(f"{clip.name}#{count:06d}", spool.open, spool.add([content]), digest_of(count)))
            count += 1
    except UnreadablePictureError as error:
        cause = f"{error.cause}; its {count} sound frames are used" if count else error.cause
        return [*entries, refused(clip.name, cause)], Clip(clip.name, count, len(entries))
    return entries or [refused(clip.name, "it has no frames")], Clip(clip.name, count, len(entries))


def is_near(thumbnail: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two thumbnails differ little in every block, so that a small moving subject counts."""
    blocks = THUMBNAIL_SIDE // _BLOCK
    differences = np.abs(thumbnail.astype(np.int16) - other).reshape(blocks, _BLOCK, blocks, 3 * _BLOCK)
    return bool(differences.sum((1, 3)).max() < _LEAST_CHANGE * 3 * _BLOCK**2)


def describe_thinning(clips: Collection[Clip]) -> str:
    """Return a line such as "kept 31 of 75 frames of talk.mp4; the others are near-duplicates"."""
    frames = sum(clip.frames for clip in clips)
    kept = sum(clip.kept for clip in clips)
    origin = one_line(next(iter(clips)).file) if len(clips) == 1 else f"{len(clips)} videos and animations"
    return f"kept {kept} of {frames} frames of {origin}{'; the others are near-duplicates' * (kept < frames)}"


def _demuxer_for(file: IO[bytes]) -> str | None:
    """Return the format of a newly opened video, or None if the file is no video, and rewind it."""
    start = file.read(512)
    file.seek(0)
    return video_format(start)


def _animation_frames(file: IO[bytes], name: str) -> Iterator[Frame]:
    image = open_image(file, name, MAX_MEGAPIXELS)
    time = 0.0
    with explaining_damage(name):
        for number in range(getattr(image, "n_frames", 1)):
            image.seek(number)
            picture = to_srgb(image, name, MAX_MEGAPIXELS)
            yield Frame(np.asarray(picture.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX)), picture.copy, time)
            time += (image.info.get("duration") or _DEFAULT_MILLISECONDS) / 1000


def _stored(picture: Image.Image, *, is_lossless: bool) -> bytes:
    if is_lossless:
        return encoded(picture, "PNG", compress_level=1)
    return encoded(picture, "JPEG", quality=95, subsampling=0)
