"""Encoding pictures and animations. Only a photo carries metadata: its colour profile and its `Tags`."""

import importlib.util
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from posable.core.errors import PosableError
from posable.core.extras import install_command
from posable.core.pictures import encoded, on_white
from posable.edit.animation import FRAME_RATE
from posable.edit.display import Display
from posable.edit.gif import gif_bytes
from posable.photo.change import Change
from posable.photo.compositing import composite
from posable.photo.raster import Raster
from posable.subject.frame import Frame

PICTURES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
ANIMATIONS = {".gif": "GIF", ".webp": "WEBP", ".mp4": "MP4"}

_BT709 = 1  # as a matrix, as primaries and as a transfer function, in ITU-T H.273
_LIMITED_RANGE = 1


def format_of(path: str | os.PathLike[str], formats: Mapping[str, str]) -> str:
    """Return the format that a file's suffix asks for, if it is among `formats` and can be written here."""
    kind = formats.get(Path(path).suffix.lower())
    if kind is None:
        raise PosableError(f"{path} does not end in {' or '.join(formats)}. Choose one of those.")
    if kind == "MP4" and importlib.util.find_spec("av") is None:
        raise PosableError(f"MP4 needs another package. Choose GIF or WebP, or run: {install_command('av')}")
    return kind


def picture_encoder(display: Display, kind: str) -> Callable[[], bytes]:
    """Return a function that encodes the current picture as PNG or JPEG. Any thread may call it later."""
    encode = Raster.png if kind == "PNG" else Raster.jpeg
    edit = display.edit
    if (inversion := edit.inversion) is None:
        raster = Raster(np.atleast_3d(np.asarray(display.image())))
        return lambda: encode(raster)
    change = display.renderer.change(edit)

    def encode_photo() -> bytes:
        raster = inversion.photo.raster
        return encode(raster if change.is_nothing else _edited(raster, inversion.frame, change))

    return encode_photo


def animation_bytes(frames: Sequence[Image.Image], kind: str) -> bytes:
    """Encode a looping GIF, WebP or MP4. WebP keeps alpha, GIF keeps it as on or off, and MP4 is laid on white."""
    if kind == "MP4":
        return _mp4(frames)
    if kind == "GIF":
        return gif_bytes(frames, FRAME_RATE)
    return encoded(frames[0], kind, append_images=frames[1:], duration=1000 // FRAME_RATE, loop=0, quality=90)


def _edited(raster: Raster, frame: Frame, change: Change) -> Raster:
    """Composite a change into a photo. A grey one stays grey, with its profile, unless the change adds colour."""
    channels = raster.values.shape[2]
    if channels < 3 and not change.adds_colour:
        moved = composite(Raster(raster.values).in_colour().values, frame, change)
        return replace(raster, values=moved[..., [0, 3][:channels]])
    raster = raster.in_colour()
    return replace(raster, values=composite(raster.values, frame, change, profile=raster.profile))


def _mp4(frames: Sequence[Image.Image]) -> bytes:
    """Encode H.264 in tagged BT.709, with the index first so that it plays while it downloads."""
    import av

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "animation.mp4")  # FFmpeg opens it again by name, to move the index
        with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
            stream = container.add_stream("libx264", FRAME_RATE, {"crf": "17"})
            stream.width, stream.height = (side + side % 2 for side in frames[0].size)  # players need even sides
            stream.pix_fmt = "yuv420p"
            codec = stream.codec_context
            codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
            codec.color_range = _LIMITED_RANGE
            for frame in frames:
                rgb = av.VideoFrame.from_image(on_white(frame).convert("RGB"))
                yuv = rgb.reformat(stream.width, stream.height, stream.pix_fmt, dst_colorspace="ITU709")
                container.mux(stream.encode(yuv))
            container.mux(stream.encode())
        return path.read_bytes()
