"""Decodes a video, as phones and cameras save it, to upright frames. It needs PyAV, which is an optional extra."""

import importlib.util
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from posable.core.extras import install_command
from posable.core.pictures import on_white
from posable.data.hdr import HLG, PQ, tone_mapped
from posable.data.reading import MAX_MEGAPIXELS, UnreadablePictureError, explaining_damage

if TYPE_CHECKING:
    import av

THUMBNAIL_SIDE = 64

# A closed list of FFmpeg's demuxers, by how their files begin. Left to guess, FFmpeg would also follow playlists to
# other files and hosts. AVIF, HEIC and Canon's raw files have the same boxes as MP4.
_SIGNATURES = {
    "mov": rb"\0...(ftyp(?!avi[fs]|hei[cxms]|hev[cx]|m[is]f1|crx |M4[AB] )|wide|free|skip)|....(moov|mdat)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "mpegts": rb"(?!GIF8)(....)?G(.{187}|.{191})G(.{187}|.{191})G",
    "mpeg": rb"\0\0\x01\xba",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "flv": rb"FLV\x01",
    "ogg": rb"OggS",
    "yuv4mpegpipe": rb"YUV4MPEG2 ",
}
# By the signs of the display matrix's a, b, c and d (ISO 14496-12).
_TO_UPRIGHT: dict[tuple[int, ...], Image.Transpose] = {
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}
_EXACT_COLOURS = 0x2 | 0x2000 | 0x40000  # bilinear at full chroma, and rounded: the quick way darkens by a level
_EXACT_AREA = 0x20 | 0x40000 | 0x80000  # swscale's flags, so that every processor makes the same thumbnails
_SHORTFALL_SECONDS = 1.0  # by which the streams of a whole file may end before its stated duration


class Frame(NamedTuple):
    """A decoded frame. Only those that are kept get converted at full size."""

    thumbnail: np.ndarray  # uint8 [THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3]
    picture: Callable[[], Image.Image]
    time: float | None  # in seconds, if the file says


def video_format(start: bytes) -> str | None:
    """Return FFmpeg's name for the format of a video that begins with these 512 bytes, or None if it is no video."""
    found = next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None)
    return None if found == "mpegts" and start.startswith((b"\xff\xd8", b"RIFF", b"BM", b"II", b"MM")) else found


def video_times(file: IO[bytes], name: str, demuxer: str) -> list[float]:
    """Return the times of a video's frames, in seconds and in order. It decodes none, and so is quick."""
    with _opened(file, name, demuxer) as (container, stream):
        packets = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)
        ticks = (packet.dts if packet.pts is None else packet.pts for packet in packets)
        return sorted(float(tick * (stream.time_base or 0)) for tick in ticks if tick is not None)


def video_frames(file: IO[bytes], name: str, demuxer: str) -> Iterator[Frame]:
    """Yield every sound frame of a video. If any part is damaged, raise UnreadablePictureError after the last one."""
    with _opened(file, name, demuxer) as (container, stream):
        import av

        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.options = {"max_pixels": str(MAX_MEGAPIXELS * 10**6)}
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        scaler = av.video.reformatter.VideoReformatter()
        matrix = None
        for frame in _sound_frames(container, stream):
            if side_data := frame.side_data.get("DISPLAYMATRIX"):
                matrix = np.frombuffer(bytes(side_data), np.int32)
            thumbnail = scaler.reformat(frame, THUMBNAIL_SIDE, THUMBNAIL_SIDE, "rgb24", interpolation=_EXACT_AREA)
            colours = stream.codec_context.color_trc, stream.codec_context.color_primaries
            picture = partial(_as_displayed, frame, colours, matrix, pixel_aspect)
            yield Frame(thumbnail.to_ndarray(), picture, frame.time)


@contextmanager
def _opened(
    file: IO[bytes], name: str, demuxer: str
) -> Iterator[tuple["av.container.InputContainer", "av.VideoStream"]]:
    if importlib.util.find_spec("av") is None:
        raise UnreadablePictureError(name, f"it is a video; to read those, run: {install_command('av')}")
    import av

    with explaining_damage(name), av.open(file, "r", format=demuxer) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise UnreadablePictureError(name, "it has no video that can be decoded")
        yield container, stream


def _sound_frames(container: "av.container.InputContainer", stream: "av.VideoStream") -> Iterator["av.VideoFrame"]:
    """Yield the decoded frames, but none from a broken one to the next key frame. Then raise ValueError for damage."""
    import av

    is_damaged = False
    is_waiting = False
    end = 0.0
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            is_damaged = is_waiting = True
            continue
        for frame in frames:
            is_waiting = frame.is_corrupt or (is_waiting and not frame.key_frame)
            is_damaged |= is_waiting
            if not is_waiting:
                yield frame
    if is_damaged:
        raise ValueError("some frames cannot be decoded")
    if end and end + _SHORTFALL_SECONDS < (duration := (container.duration or 0) / av.time_base):
        raise ValueError(f"it ends after {end:.0f} of {duration:.0f} seconds")


def _in_srgb(frame: "av.VideoFrame", transfer: int, primaries: int) -> np.ndarray:
    """Return a frame's 8-bit pixels, with alpha if it has any. FFmpeg's own tone mapping is not in PyAV's wheels."""
    if transfer in (HLG, PQ):
        return tone_mapped(frame.to_ndarray(format="rgb48le"), transfer, primaries)
    has_alpha = any(component.is_alpha for component in frame.format.components)
    return frame.to_ndarray(format="rgba" if has_alpha else "rgb24", interpolation=_EXACT_COLOURS)


def _as_displayed(
    frame: "av.VideoFrame", colours: tuple[int, int], matrix: np.ndarray | None, pixel_aspect: float
) -> Image.Image:
    """Convert a frame as a player shows it: one field if it is interlaced, with square pixels, and upright."""
    pixels = _in_srgb(frame, *colours)
    picture = on_white(Image.fromarray(pixels[::2] if frame.interlaced_frame else pixels))
    width = max(1, round(frame.width * min(pixel_aspect, 4)))
    picture = picture.resize((width, frame.height), Image.Resampling.BICUBIC)
    if matrix is None:
        return picture
    turn = matrix[[0, 1, 3, 4]].astype(float)
    transpose = _TO_UPRIGHT.get(tuple(np.sign(turn * (abs(turn) > 0.25 * abs(turn).max())).astype(int).tolist()))
    return picture if transpose is None else picture.transpose(transpose)
