"""What a saved photo keeps of its file's metadata: its date, author, copyright, print size and JPEG quality.

The list is closed, so a location, a camera's serial number or a thumbnail of the unedited photo is never passed on.
"""

import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from xml.etree import ElementTree

from PIL import ExifTags, Image, IptcImagePlugin, JpegImagePlugin
from PIL.ExifTags import Base

_DATE_TAGS = (
    *(Base.DateTimeOriginal, Base.OffsetTimeOriginal, Base.SubsecTimeOriginal),
    *(Base.DateTimeDigitized, Base.OffsetTimeDigitized, Base.OffsetTime),
)
_XMP_NAMES = {
    "{http://purl.org/dc/elements/1.1/}creator": Base.Artist,
    "{http://purl.org/dc/elements/1.1/}rights": Base.Copyright,
    "{http://ns.adobe.com/photoshop/1.0/}Credit": Base.Artist,
    "{http://ns.adobe.com/exif/1.0/}DateTimeOriginal": Base.DateTimeOriginal,
    "{http://ns.adobe.com/photoshop/1.0/}DateCreated": Base.DateTimeOriginal,
    "{http://ns.adobe.com/xap/1.0/}CreateDate": Base.DateTimeOriginal,
}
_IPTC_NUMBERS = {80: Base.Artist, 110: Base.Artist, 116: Base.Copyright}  # by-line, credit and copyright notice
_PNG_KEYWORDS = {"Author": Base.Artist, "Copyright": Base.Copyright, "Creation Time": Base.DateTimeOriginal}
_JPEG_KEYWORD = "posable JPEG quality"
_LONGEST_TEXT = 4000  # bytes, as all must fit in one segment of a JPEG
_METRES_PER_INCH = 0.0254


class JpegQuality(NamedTuple):
    """How coarsely a JPEG was compressed. Finer settings would only spend bytes on its artefacts."""

    qtables: list[list[int]]
    subsampling: int


class Tags(NamedTuple):
    """The metadata that is written again."""

    exif: bytes = b""
    dpi: tuple[float, float] | None = None
    quality: JpegQuality | None = None

    def jpeg_options(self) -> dict[str, Any]:
        """Return the options with which Pillow writes these tags to a JPEG."""
        quality = self.quality._asdict() if self.quality else {"quality": 95, "subsampling": 0}
        return {"exif": self.exif, "dpi": self.dpi or (0, 0), **quality}

    def png_chunks(self) -> Iterator[tuple[bytes, bytes]]:
        """Yield the type and data of each chunk that a PNG needs for `read_tags` to give these tags back."""
        if self.exif:
            yield b"eXIf", self.exif.removeprefix(b"Exif\0\0")
        if self.dpi:
            yield b"pHYs", struct.pack(">2IB", *(round(each / _METRES_PER_INCH) for each in self.dpi), 1)
        if self.quality:
            yield b"tEXt", f"{_JPEG_KEYWORD}\0{json.dumps(self.quality, separators=(',', ':'))}".encode()

    def transposed(self) -> "Tags":
        """Return the tags of the same photo with its rows and columns exchanged."""
        tables = self.quality.qtables if self.quality else []
        turned = [[step for column in range(8) for step in table[column::8]] for table in tables]
        return Tags(self.exif, self.dpi and self.dpi[::-1], self.quality and self.quality._replace(qtables=turned))


def read_tags(image: Image.Image) -> Tags:
    """Read a loaded image's tags. Damaged metadata is left out, and never keeps a photo from opening."""
    texts: dict[int, bytes] = {}
    for read in (_exif_texts, _xmp_texts, _iptc_texts, _png_texts):
        with suppress(Exception):  # the parsers raise almost any type on damaged data
            for tag, text in read(image):
                if text.strip(b"\0 "):
                    texts.setdefault(tag, text[:_LONGEST_TEXT])
    dpi = quality = None
    with suppress(Exception):
        dpi = _dpi(image)
    with suppress(Exception):
        quality = _quality(image)
    return Tags(_as_exif(texts), dpi, quality)


def _as_exif(texts: dict[int, bytes]) -> bytes:
    exif = Image.Exif()
    # As bytes, or Pillow would write a question mark for each letter outside ASCII.
    exif.update({tag: text for tag, text in texts.items() if tag not in _DATE_TAGS})
    if dates := {tag: text.decode("latin-1") for tag, text in texts.items() if tag in _DATE_TAGS}:
        exif[ExifTags.IFD.Exif] = dates
    return exif.tobytes() if exif else b""


def _exif_texts(image: Image.Image) -> Iterator[tuple[int, bytes]]:
    exif = image.getexif()
    found = {**exif.get_ifd(ExifTags.IFD.Exif), **exif}
    for tag in (Base.Artist, Base.Copyright, Base.DateTime, *_DATE_TAGS):
        if isinstance(text := found.get(tag), str):
            yield tag, text.encode("latin-1", "replace")  # which gives back the file's own bytes
        elif isinstance(text, bytes):
            yield tag, text
    if windows_author := found.get(Base.XPAuthor):
        yield Base.Artist, bytes(windows_author).decode("utf-16-le").rstrip("\0").encode()


def _xmp_texts(image: Image.Image) -> Iterator[tuple[int, bytes]]:
    if not (packet := image.info.get("xmp")) or b"<!DOCTYPE" in packet:
        return
    found: dict[str, str] = {}
    for element in ElementTree.fromstring(packet.rstrip(b"\0 \n")).iter():
        found |= element.attrib
        if element.tag in _XMP_NAMES:
            found[element.tag] = "; ".join(filter(None, map(str.strip, element.itertext())))
    yield from (_in_exif_form(tag, found.get(name, "").encode()) for name, tag in _XMP_NAMES.items())


def _iptc_texts(image: Image.Image) -> Iterator[tuple[int, bytes]]:
    found: Any = IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
    for number, tag in _IPTC_NUMBERS.items():
        text = found.get((2, number)) or b""
        yield tag, b"; ".join(text) if isinstance(text, list) else text
    yield _in_exif_form(Base.DateTimeOriginal, found.get((2, 55), b"") + found.get((2, 60), b""))


def _png_texts(image: Image.Image) -> Iterator[tuple[int, bytes]]:
    return (_in_exif_form(tag, image.info.get(keyword, "").encode()) for keyword, tag in _PNG_KEYWORDS.items())


def _in_exif_form(tag: int, text: bytes) -> tuple[int, bytes]:
    """Return a tag with its text. A date in ISO 8601 is rewritten as EXIF wants it, and any other is left out."""
    if tag != Base.DateTimeOriginal:
        return tag, text
    date = re.match(rb"(\d{4})[-:]?(\d\d)[-:]?(\d\d)(?:[T ]?(\d\d):?(\d\d)(?::?(\d\d))?)?", text)
    return tag, b"%b:%b:%b %b:%b:%b" % date.groups(b"00") if date else b""


def _dpi(image: Image.Image) -> tuple[float, float] | None:
    exif = image.getexif()
    # For a JPEG or a TIFF that states none, Pillow makes one up.
    if image.info.get("jfif_unit") in (1, 2) or ("dpi" in image.info and image.format not in ("JPEG", "MPO", "TIFF")):
        stated = image.info["dpi"]
    else:
        units_per_inch = {2: 1, 3: 2.54}[exif.get(Base.ResolutionUnit, 2)]
        stated = [exif.get(tag, 0) * units_per_inch for tag in (Base.XResolution, Base.YResolution)]
    across, down = (round(float(each), 1) for each in stated)  # a PNG counts whole pixels per metre
    return (across, down) if 1 <= across < 2**16 - 1 and 1 <= down < 2**16 - 1 else None


def _quality(image: Image.Image) -> JpegQuality | None:
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        # By channel, since a file numbers its tables as it likes.
        tables = [image.quantization[table] for *_, table in image.layer[:2]]
        subsampling = JpegImagePlugin.get_sampling(image)
    else:
        tables, subsampling = json.loads(image.info.get(_JPEG_KEYWORD, "[[], 0]"))
    steps = [[min(max(int(step), 1), 255) for step in table] for table in tables[:2]]
    is_usable = steps and all(len(table) == 64 for table in steps)
    return JpegQuality(steps, int(subsampling) if subsampling in (0, 1) else 2) if is_usable else None
