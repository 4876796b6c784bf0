"""A photo's pixels as its file holds them, with their depth, alpha channel, colour profile and tags.

Models and the page see 8-bit sRGB. Exports are made from the raster itself, so they lose none of these.
"""

import functools
import io
import struct
import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from posable.core.pictures import encoded, on_white
from posable.core.sizes import Size, fitted_size, resized
from posable.data.reading import explaining_damage, is_hdr, to_srgb, upright_transpose
from posable.photo.tags import Tags, read_tags

MAX_MEGAPIXELS = 64
PREVIEW_SIDE = 1024

_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L")
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
_PNG_COLOUR_CHUNKS = (b"cICP", b"gAMA", b"cHRM", b"sRGB")


@dataclass(frozen=True, eq=False)
class Raster:
    values: np.ndarray  # uint8 or uint16 [height, width, channels]: grey or RGB, and then perhaps straight alpha
    profile: bytes | None = None  # ICC; without one, the values are taken as sRGB
    colour_chunks: bytes = b""  # a PNG's other colour tags, which are not applied but are written again
    tags: Tags = Tags()  # noqa: RUF009 (immutable)

    @property
    def size(self) -> Size:
        return self.values.shape[1], self.values.shape[0]

    @cached_property
    def srgb(self) -> np.ndarray:
        """The pixels in 8-bit sRGB, [height, width, 3], with alpha as a fourth channel if any is transparent."""
        colours, alpha = split_alpha(_narrowed(self.values))
        if self.profile or colours.shape[2] == 1:
            colours = _converted(colours, self.profile)
        return np.ascontiguousarray(colours) if alpha is None or alpha.min() == 255 else np.dstack([colours, alpha])

    @cached_property
    def preview(self) -> np.ndarray:
        """A copy of `srgb` that is small enough to follow a pointer."""
        return resized(self.srgb, fitted_size(self.size, PREVIEW_SIDE))

    def in_colour(self) -> "Raster":
        """Return the same picture with red, green and blue channels, so that an edit can add colour to it."""
        grey, alpha = split_alpha(self.values)
        if grey.shape[2] == 3:
            return self
        if self.profile:  # a grey profile is only a tone curve
            white = np.iinfo(grey.dtype).max
            curve = _converted(np.arange(256, dtype=np.uint8).reshape(1, 256, 1), self.profile)[0, :, 1] * (white / 255)
            grey = np.interp(np.arange(white + 1), np.linspace(0, white, 256), curve).round().astype(grey.dtype)[grey]
        return replace(self, values=np.dstack([grey] * 3 + ([] if alpha is None else [alpha])), profile=None)

    def png(self) -> bytes:
        """Encode the raster without loss, with its profile and its tags."""
        # On a photo, the usual level takes four times as long and saves a tenth.
        level = 1 if self.size[0] * self.size[1] > 2e6 else 6
        if self.values.dtype == np.uint8:
            content = encoded(_image(self.values), "PNG", compress_level=level, icc_profile=self.profile)
        else:
            content = _deep_png(self.values, self.profile, level)
        chunks = io.BytesIO()
        for kind, data in self.tags.png_chunks():
            PngImagePlugin.putchunk(chunks, kind, data)
        return content[:_PNG_HEADER_BYTES] + self.colour_chunks + chunks.getvalue() + content[_PNG_HEADER_BYTES:]

    def jpeg(self) -> bytes:
        """Encode the raster in 8 bits, laid on white, with its profile and its tags."""
        image = on_white(_image(_narrowed(self.values)))
        return encoded(image, "JPEG", icc_profile=self.profile, **self.tags.jpeg_options())


def read_raster(image: Image.Image, name: str, content: bytes | None = None) -> Raster:
    """Decode an opened image, upright. `content` is its file, from which OpenCV reads what Pillow would narrow."""
    raster = _read_pixels(image, name, content)
    tags = read_tags(image)
    is_sideways = image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS_ORIENTATIONS
    return replace(raster, tags=tags.transposed() if is_sideways else tags)


def _read_pixels(image: Image.Image, name: str, content: bytes | None) -> Raster:
    is_grey = image.mode in _GREY_MODES
    if is_hdr(image) or not (is_grey or image.mode in ("P", "PA", "RGB", "RGBA")):  # no export holds it, or CMYK
        return Raster(np.asarray(to_srgb(image, name, MAX_MEGAPIXELS)))
    with explaining_damage(name):
        layout = " ".join(str(tile.args) for tile in getattr(image, "tile", ())[:1])  # loading clears it
        is_deep = ";16" in layout or "65535" in layout
        values = _values_of(image, is_grey)
        if content and values.dtype == np.uint8 and (is_deep or image.format == "JPEG2000"):
            values = _deepened(values, content, layout)
        chunks = _colour_chunks(content) if content and image.format == "PNG" else b""
        if (transpose := upright_transpose(image)) is not None:
            channels = (Image.fromarray(channel).transpose(transpose) for channel in np.moveaxis(values, 2, 0))
            values = np.dstack([np.asarray(channel) for channel in channels])
    profile = image.info.get("icc_profile")
    if profile and _transforms(profile, "L" if values.shape[2] < 3 else "RGB") is None:
        return Raster(Raster(values, profile).srgb)  # an edit could not be converted into this profile
    return Raster(values, profile or None, chunks)


def srgb_values(colours: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Return RGB values of any depth and profile as floats in sRGB's 0..255."""
    if profile and (transforms := _transforms(profile, "RGB")):
        return np.asarray(transforms[0].apply(_image(_narrowed(colours))), np.float32)
    return colours * np.float32(255 / np.iinfo(colours.dtype).max)


def add_srgb_change(colours: np.ndarray, change: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Add a change [h, w, 3], given in sRGB's 0..255, to RGB values of any depth and profile.

    Only the change is converted, so colours outside sRGB's gamut are not clipped to it.
    """
    if profile and change.any() and (transforms := _transforms(profile, "RGB")):
        into_srgb, out_of_srgb = transforms
        before = np.asarray(into_srgb.apply(_image(_narrowed(colours))))
        after = cv2.add(before, change, dtype=cv2.CV_8U)
        old, new = (np.asarray(out_of_srgb.apply(_image(each)), np.float32) for each in (before, after))
        change = new - old
    if colours.dtype == np.uint16:
        return cv2.add(colours, change * 257, dtype=cv2.CV_16U)
    return cv2.add(colours, change, dtype=cv2.CV_8U)


def split_alpha(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the colour channels of [h, w, channels], and the alpha channel [h, w, 1] if there is one."""
    return (values[..., :-1], values[..., -1:]) if values.shape[2] in (2, 4) else (values, None)


def _values_of(image: Image.Image, is_grey: bool) -> np.ndarray:
    if image.mode.startswith("I"):
        grey = np.asarray(image)[..., None]
        if grey.min() < 0 or grey.max() > 65535:
            raise ValueError("its values lie outside 0 to 65535; save it with 8 or 16 bits")
        grey = grey.astype(np.uint16)
        if "transparency" not in image.info:
            return grey
        return np.dstack([grey, (grey != image.info["transparency"]) * np.uint16(65535)])
    mode = ("L" if is_grey else "RGB") + "A" * image.has_transparency_data
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _deepened(values: np.ndarray, content: bytes, layout: str) -> np.ndarray:
    """Return the file's 16-bit values, provided that they are the same picture as these 8-bit ones.

    `layout` holds Pillow's raw mode, which tells grey from colour, and premultiplied alpha from straight.
    """
    deep = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if deep is None or deep.dtype != np.uint16 or deep.shape[:2] != values.shape[:2] or deep.size < values.size:
        return values
    deep = deep[..., [2, 1, 0, 3][: values.shape[2]]]
    if "RGBa" in layout:
        deep[..., :3] = (deep[..., :3] * (np.float32(65535) / deep[..., 3:].clip(min=1))).round().clip(max=65535)
    is_opaque = deep[..., 3] > 60_000 if deep.shape[2] == 4 else True  # elsewhere 8 bits round too coarsely to compare
    if cv2.absdiff(_narrowed(deep), values)[..., :3][is_opaque].max(initial=0) > 3:
        return values
    return deep[..., 2:] if "LA;16" in layout else deep


def _deep_png(values: np.ndarray, profile: bytes | None, level: int) -> bytes:
    """Encode 16-bit values. Pillow writes only grey at that depth, and OpenCV neither a profile nor grey with alpha."""
    height, width, channels = values.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    rows = np.ascontiguousarray(values, ">u2").view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)  # PNG's filter 2, "up"
    file = io.BytesIO()
    file.write(_PNG_SIGNATURE)
    PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">2I5B", width, height, 16, colour_type, 0, 0, 0))
    if profile:
        PngImagePlugin.putchunk(file, b"iCCP", b"ICC Profile\0\0", zlib.compress(profile))
    PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(filtered.tobytes(), level))
    PngImagePlugin.putchunk(file, b"IEND")
    return file.getvalue()


def _colour_chunks(png: bytes) -> bytes:
    """Return the chunks, other than a profile, by which a PNG file says what its values mean."""
    found = []
    start = len(_PNG_SIGNATURE)
    while (header := struct.unpack_from(">I4s", png, start))[1] != b"IDAT":
        end = start + header[0] + 12
        if header[1] in _PNG_COLOUR_CHUNKS:
            found.append(png[start:end])
        start = end
    return b"".join(found)


def _narrowed(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == np.uint8 else (values >> 8).astype(np.uint8)


def _image(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


def _converted(colours: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Convert 8-bit grey or RGB values from their profile to sRGB."""
    image = _image(colours)
    image.info["icc_profile"] = profile
    return np.asarray(to_srgb(image, "The photo", MAX_MEGAPIXELS))


@functools.lru_cache(maxsize=8)
def _transforms(profile: bytes, mode: str) -> tuple[ImageCms.ImageCmsTransform, ImageCms.ImageCmsTransform] | None:
    """Return the transforms from a profile into sRGB and back, or None if it does not allow both."""
    try:
        own = ImageCms.getOpenProfile(io.BytesIO(profile))
        srgb = ImageCms.createProfile("sRGB")
        flags = ImageCms.Flags.NOCACHE  # so that threads can share them
        into_srgb = ImageCms.buildTransform(own, srgb, mode, "RGB", flags=flags)
        return into_srgb, ImageCms.buildTransform(srgb, own, "RGB", mode, flags=flags)
    except ImageCms.PyCMSError:
        return None
