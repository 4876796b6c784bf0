"""Pictures and animations as files. None carries any metadata."""

import importlib.util
import io
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from PIL import Image

from posable.core.errors import PosableError
from posable.core.files import digest_of, replacing
from posable.core.pictures import encoded
from posable.edit.animation import FRAME_RATE
from posable.edit.session.session import Session

PICTURES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
ANIMATIONS = {".gif": "GIF", ".webp": "WEBP", ".mp4": "MP4"}


def format_of(path: str | os.PathLike[str], formats: Mapping[str, str]) -> str:
    kind = formats.get(Path(path).suffix.lower())
    if kind is None:
        raise PosableError(f"{path} does not end in {' or '.join(formats)}. Choose one of those.")
    if kind == "MP4" and importlib.util.find_spec("av") is None:
        raise PosableError("MP4 needs another package. Choose GIF or WebP, or run: pip install av")
    return kind


def write_export(
    path: str | os.PathLike[str], content: Callable[[], bytes], session: Session, *, overwrite: bool
) -> None:
    """An original is known by its content, whatever it is called by now."""
    target = Path(path).expanduser()
    originals = session.opened | {edit.fit.photo.digest for edit in session.edits if edit.fit}
    if not overwrite and originals and target.is_file() and digest_of(target) in originals:
        raise PosableError(f"{path} is the original photo. Choose another name, or ask to overwrite it.")
    data = content()
    with replacing(target) as file:
        file.write(data)


def picture_bytes(image: Image.Image, kind: str) -> bytes:
    if kind == "JPEG":
        return encoded(image, kind, quality=95, subsampling=0)
    # On a photo, the usual level takes four times as long and saves a tenth.
    return encoded(image, kind, compress_level=1 if image.width * image.height > 2e6 else 6)


def animation_bytes(frames: Sequence[Image.Image], kind: str) -> bytes:
    if kind == "MP4":
        return _mp4(frames)
    return encoded(frames[0], kind, append_images=frames[1:], duration=1000 // FRAME_RATE, loop=0, quality=90)


def _mp4(frames: Sequence[Image.Image]) -> bytes:
    import av

    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", FRAME_RATE, {"crf": "17"})
        stream.width, stream.height = (side + side % 2 for side in frames[0].size)  # players need even sides
        stream.pix_fmt = "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame.convert("RGB"))))
        container.mux(stream.encode())
    return file.getvalue()
