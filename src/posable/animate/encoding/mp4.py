"""Writing H.264 in tagged BT.709, with any sound as AAC, and the index first so that it plays while it downloads."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import Image

from posable.core.pictures import on_white

if TYPE_CHECKING:
    import av

_BT709 = 1  # as a matrix, as primaries and as a transfer function, in ITU-T H.273
_LIMITED_RANGE = 1
_TICK = Fraction(1, 120_000)  # every usual frame rate's frames last a whole number of these
_SAMPLE_RATE = 48_000
_LEAST_GAP = _SAMPLE_RATE // 50  # samples: a shorter mismatch of a sound's times is only their rounding


class Mp4Writer:
    """Writes an MP4. Its sound, if it has any, keeps pace with the frames and ends with them."""

    def __init__(self, file: BinaryIO, frame_rate: Fraction, sound: Path | None) -> None:
        import av

        self._file = file
        folder = tempfile.mkdtemp(prefix="posable-")
        self._path = Path(folder, "animation.mp4")  # FFmpeg opens it again by name, to move the index
        self._container = av.open(str(self._path), "w", options={"movflags": "faststart"})
        self._delete = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._video = self._container.add_stream("libx264", frame_rate, {"crf": "17"})
        codec = self._video.codec_context
        codec.pix_fmt = "yuv420p"
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = _LIMITED_RANGE
        codec.time_base = _TICK
        self._lengths: dict[int, int] = {}  # in ticks, of the frames that the codec still holds, by their starts
        self._pieces = _pieces_of(sound) if sound else iter(())
        self._unwritten = next(self._pieces, None)
        self._samples = 0
        if self._unwritten is not None:
            self._audio = self._container.add_stream("aac", _SAMPLE_RATE, layout="stereo")

    def write(self, frame: Image.Image, start: float, end: float) -> None:
        import av

        codec = self._video.codec_context
        if not codec.is_open:
            codec.width, codec.height = (side + side % 2 for side in frame.size)  # players need even sides
        rgb = av.VideoFrame.from_image(on_white(frame).convert("RGB"))
        yuv = rgb.reformat(codec.width, codec.height, codec.pix_fmt, dst_colorspace="ITU709")
        yuv.pts, yuv.time_base = round(start / _TICK), _TICK
        self._lengths[yuv.pts] = round(end / _TICK) - yuv.pts
        self._encode(yuv)
        self._write_sound(round(end * _SAMPLE_RATE))

    def close(self) -> None:
        self._encode(None)
        if self._samples:
            self._container.mux(self._audio.encode())
        self._container.close()
        with self._path.open("rb") as written:
            shutil.copyfileobj(written, self._file)
        self._delete()

    def _encode(self, frame: "av.VideoFrame | None") -> None:
        for packet in self._video.encode(frame):
            packet.duration = self._lengths.pop(packet.pts or 0)
            self._container.mux(packet)

    def _write_sound(self, until: int) -> None:
        import av

        while self._unwritten is not None and self._samples < until:
            now, later = np.split(self._unwritten, [until - self._samples], axis=1)
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(now), "fltp", "stereo")
            frame.sample_rate, frame.pts = _SAMPLE_RATE, self._samples
            self._container.mux(self._audio.encode(frame))
            self._samples += frame.samples
            self._unwritten = later if later.size else next(self._pieces, None)


def _pieces_of(video: Path) -> Iterator[np.ndarray]:
    """Yield a video's sound as samples [2, N], from the time of its first frame. Gaps are filled with silence."""
    import av

    with av.open(str(video)) as container:
        if not container.streams.audio:
            return
        pictures = container.streams.video[0]
        first = float((pictures.start_time or 0) * (pictures.time_base or 0))
        resampler = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE)
        given = 0
        for decoded in container.decode(audio=0):
            for frame in resampler.resample(decoded):
                gap = 0 if frame.time is None else round((frame.time - first) * _SAMPLE_RATE) - given
                gap = 0 if given and abs(gap) < _LEAST_GAP else gap
                for done in range(0, gap, _SAMPLE_RATE):
                    yield np.zeros((2, min(gap - done, _SAMPLE_RATE)), np.float32)
                if (samples := frame.to_ndarray()[:, max(-gap, 0) :]).size:
                    yield samples
                given += max(gap, 0) + samples.shape[1]
