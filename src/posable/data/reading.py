"""Decodes a picture, as cameras, phones and scanners save it, to upright 8-bit sRGB."""

import functools
import importlib.util
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import numpy as np
from PIL import ExifTags, Image, ImageCms, TiffImagePlugin, UnidentifiedImageError

from posable.core.errors import PosableError
from posable.core.extras import install_command
from posable.data.hdr import HLG, PQ, tone_mapped

MAX_MEGAPIXELS = 175
BACKGROUND = "white"

# A closed list: Pillow would hand EPS to Ghostscript, and takes some data files for pictures.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "JPEG2000", "PPM", "PSD", "QOI")
# Many of these open as TIFF, and would silently give their thumbnail.
_CAMERA_RAW = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}
_HEIF_BRANDS = {b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1"}
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadablePictureError(PosableError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name}: {cause}")
        self.cause = cause


def read_image(path: str | os.PathLike[str], *, max_megapixels: int = MAX_MEGAPIXELS) -> Image.Image:
    """Read a file's first frame as an upright 8-bit sRGB image, with transparency laid on white and no metadata."""
    try:
        with Path(path).expanduser().open("rb") as file:
            image = decode(file, str(path), max_megapixels=max_megapixels)
    except OSError as error:
        raise UnreadablePictureError(str(path), f"it cannot be opened ({error.strerror})") from error
    vars(image)["filename"] = str(Path(file.name).absolute())  # as Pillow's own images have; an editor spares that file
    return image


def decode(
    file: IO[bytes], name: str, at_least: int | None = None, *, max_megapixels: int = MAX_MEGAPIXELS
) -> Image.Image:
    """Decode an open file as `read_image` does. With `at_least`, a JPEG may be reduced, down to that short side."""
    return to_srgb(open_image(file, name, max_megapixels), name, max_megapixels, at_least)


def open_image(file: IO[bytes], name: str, max_megapixels: int) -> Image.Image:
    """Open a file with Pillow and check its format and size, without decoding its pixels yet."""
    if Path(name).suffix.lower() in _CAMERA_RAW:
        raise UnreadablePictureError(name, "it is a camera raw file; export it as JPEG, PNG or TIFF")
    with explaining_damage(name):
        try:
            image = Image.open(file, formats=_readable_formats())
        except Image.DecompressionBombError as error:
            raise _too_large(name, max_megapixels) from error
        except UnidentifiedImageError as error:
            file.seek(0)
            raise UnreadablePictureError(name, _why_unidentified(file.read(64))) from error
    _check_size(image, name, max_megapixels)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        _check_planes(image, name)
    return image


def _check_planes(image: TiffImagePlugin.TiffImageFile, name: str) -> None:
    """Refuse the kinds of uncompressed TIFF with each channel apart that Pillow cannot read."""
    depth = max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,)))
    if image.tag_v2.get(ExifTags.Base.PlanarConfiguration) != 2 or image.use_load_libtiff or depth in (1, 8):
        return
    channels = {cast(tuple[str, int, int], tile.args)[0].partition(";")[0] for tile in image.tile}
    if depth != 16 or not channels <= set("IRGBA"):
        raise UnreadablePictureError(name, f"it stores {depth}-bit channels one after another; save it interleaved")


def to_srgb(image: Image.Image, name: str, max_megapixels: int, at_least: int | None = None) -> Image.Image:
    """Convert an image that Pillow has opened to upright 8-bit sRGB, as `decode` does."""
    _check_size(image, name, max_megapixels)
    with explaining_damage(name):
        if at_least:
            image.draft(None, (at_least, at_least))
        image.load()
        transpose = upright_transpose(image)
        picture = _in_srgb(image)
    picture.info = {}
    return picture if transpose is None else picture.transpose(transpose)


def upright_transpose(image: Image.Image) -> Image.Transpose | None:
    """Return the transpose that undoes an image's EXIF orientation, or None if it is upright.

    Call it after `image.load()`, which already turns a TIFF upright.
    """
    return _TO_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))


@contextmanager
def explaining_damage(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises into an UnreadablePictureError that names the file."""
    try:
        yield
    except PosableError:
        raise
    except Exception as error:  # decoders raise almost any type on damaged data
        raise UnreadablePictureError(name, f"it is damaged or cut short ({str(error).strip()})") from error


def _check_size(image: Image.Image, name: str, max_megapixels: int) -> None:
    if image.width * image.height > max_megapixels * 10**6:
        raise _too_large(name, max_megapixels)


def _too_large(name: str, max_megapixels: int) -> UnreadablePictureError:
    return UnreadablePictureError(name, f"it is too large: the limit is {max_megapixels} megapixels; scale it down")


@functools.cache
def _readable_formats() -> tuple[str, ...]:
    if importlib.util.find_spec("pillow_heif") is None:
        return _FORMATS
    import pillow_heif

    pillow_heif.register_heif_opener()
    return (*_FORMATS, "HEIF")


def _why_unidentified(start: bytes) -> str:
    if not start:
        return "the file is empty"
    if start[4:12] in _HEIF_BRANDS and "HEIF" not in _readable_formats():
        return f"it is a HEIC picture; to read those, run: {install_command('pillow-heif')}"
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "it is a web page, not a picture; download it again"
    if start.startswith(b"PK\x03\x04"):
        return "it is a zip, not a picture; unpack it first"
    return "it is not a picture in a known format"


def is_hdr(image: Image.Image) -> bool:
    """Return whether an image is a HEIF in PQ or HLG, as some cameras save."""
    return (image.info.get("nclx_profile") or {}).get("transfer_characteristics") in (PQ, HLG) and image.mode == "RGB"


def _in_srgb(image: Image.Image) -> Image.Image:
    if is_hdr(image):
        stated = image.info["nclx_profile"]
        signal = np.asarray(image) * np.uint16(257)
        return Image.fromarray(tone_mapped(signal, stated["transfer_characteristics"], stated["color_primaries"]))
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("L", "RGB", "CMYK", "LAB"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    transform = _transform_to_srgb(profile, image.mode) if profile else None
    colour = transform.apply(image) if transform else image.convert("RGB")
    return colour if alpha is None else Image.composite(colour, Image.new("RGB", colour.size, BACKGROUND), alpha)


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale a 16-bit or floating-point grey image to 8 bits. Pillow's own conversion would clip it."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values lie outside 0 to {white}; save it with 8 or 16 bits")
    grey = Image.fromarray((values.astype(np.float32) * (255 / white)).round().astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


@functools.lru_cache(maxsize=8)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        srgb = ImageCms.createProfile("sRGB")
        # Without its one-pixel cache, a transform can be shared by threads.
        return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        return None  # viewers also ignore a profile that is broken or for another colour space
