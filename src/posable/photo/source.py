"""A user's photo, opened from a file, an upload, a PIL image or a session."""

import hashlib
import io
import os
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from posable.core.errors import OmissionWarning, PosableError
from posable.core.files import digest_of
from posable.core.ids import new_id
from posable.core.offloading import Offloadable
from posable.core.sizes import Size
from posable.data.reading import UnreadablePictureError, explaining_damage, open_image
from posable.photo.raster import MAX_MEGAPIXELS, Raster, read_raster
from posable.subject.frame import MIN_SIDE

MAX_SIDE = 30_000  # OpenCV's warps count in 16 bits

PhotoSource = str | os.PathLike[str] | Image.Image


class Photo:
    """An immutable photo, whose pixels can rest on disk while it is not shown."""

    def __init__(self, source: Raster | np.ndarray | bytes, digest: str | None = None) -> None:
        """`source` may be sRGB pixels, or a stored PNG, which is decoded only when needed.

        `digest` is the SHA-256 of the user's own file, which exports must not replace.
        """
        self.id = new_id()
        self.digest = digest
        source = Raster(source) if isinstance(source, np.ndarray) else source
        self.size: Size = _open(source, "its photo").size if isinstance(source, bytes) else source.size
        self.storage = Offloadable[Raster](source, Raster.png, lambda png: _decode(png, "The session's photo"))

    @property
    def raster(self) -> Raster:
        return self.storage.value

    @property
    def pixels(self) -> np.ndarray:
        """The whole photo in 8-bit sRGB; see `Raster.srgb`."""
        return self.raster.srgb

    @property
    def preview(self) -> np.ndarray:
        """A copy of `pixels` that is small enough to follow a pointer."""
        return self.raster.preview


def open_photo(source: PhotoSource) -> Photo:
    """Open a photo that the user gave as a path or as a PIL image."""
    if isinstance(source, Image.Image):
        _check_size(source, "The photo")
        return Photo(read_raster(source, "The photo"), file_digest(source))
    if not isinstance(source, str | os.PathLike):
        raise PosableError(f"A photo is a file's path or a PIL image, not a {type(source).__name__}.")
    try:
        with Path(source).expanduser().open("rb") as file:
            open_image(file, str(source), MAX_MEGAPIXELS)  # refuses a huge file of another kind before it is read
            file.seek(0)
            return decode_photo(file.read(), str(source))
    except OSError as error:
        raise UnreadablePictureError(str(source), f"it cannot be opened ({error.strerror})") from error


def file_digest(image: object) -> str | None:
    """Return the SHA-256 of the file that a PIL image was opened from, if it was."""
    return digest_of(Path(os.fsdecode(getattr(image, "filename", "")))) or None


def decode_photo(content: bytes, name: str) -> Photo:
    """Open a photo from the content of its file. `name` is for messages."""
    photo = Photo(_decode(content, name), hashlib.sha256(content).hexdigest())
    if _has_later_pictures(_open(content, name)):
        warnings.warn(f"{name} has several pages or frames, and only the first is used.", OmissionWarning, stacklevel=2)
    return photo


def _has_later_pictures(image: Image.Image) -> bool:
    """Return whether a file holds more than one picture. A JPEG's previews and a PSD's layers do not count."""
    with suppress(UnreadablePictureError), explaining_damage(""):
        return image.format not in ("MPO", "PSD") and getattr(image, "is_animated", False)
    return True  # the next one is damaged


def _decode(content: bytes, name: str) -> Raster:
    return read_raster(_open(content, name), name, content)


def _open(content: bytes, name: str) -> Image.Image:
    image = open_image(io.BytesIO(content), name, MAX_MEGAPIXELS)
    _check_size(image, name)
    return image


def _check_size(image: Image.Image, name: str) -> None:
    if image.width * image.height > MAX_MEGAPIXELS * 10**6:
        raise UnreadablePictureError(name, f"it is too large: the limit is {MAX_MEGAPIXELS} megapixels; scale it down")
    if min(image.size) < MIN_SIDE or max(image.size) > MAX_SIDE:
        sides = f"{image.width} by {image.height} px"
        raise UnreadablePictureError(name, f"it is {sides}, and a photo's sides run from {MIN_SIDE} to {MAX_SIDE:,}")
