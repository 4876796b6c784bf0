"""Recognises the charts and contact sheets that posable draws, so that they never become training pictures.

Default file names are recognised as they are. A sheet under any other name is recognised by a mark in its PNG header.
"""

import re
from typing import IO

from PIL import Image, PngImagePlugin

from posable.core.files import CHECK_SHEET_NAME
from posable.core.pictures import encoded

CHART_PREFIX = "posable-eval-"
SHEET_MARK = {"Software": "posable sheet"}  # a PNG text chunk

_CHART_NAME = re.compile(rf"{CHART_PREFIX}[a-z0-9-]+\.png")
_MARK_BYTES = b"tEXtSoftware\0" + SHEET_MARK["Software"].encode()
_HEADER_BYTES = 256


def encoded_sheet(image: Image.Image) -> bytes:
    """Return a contact sheet as the content of a PNG file that training will skip."""
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Software", SHEET_MARK["Software"])
    return encoded(image, "PNG", pnginfo=chunks)


def has_sheet_mark(file: IO[bytes]) -> bool:
    """Return whether a newly opened file begins with `SHEET_MARK`, and rewind it."""
    header = file.read(_HEADER_BYTES)
    file.seek(0)
    return _MARK_BYTES in header


def has_default_name(name: str) -> bool:
    """Return whether a path with forward slashes ends in a default name of `posable eval` or `posable check`."""
    base = name.rpartition("/")[2].lower()
    return base == CHECK_SHEET_NAME or _CHART_NAME.fullmatch(base) is not None
