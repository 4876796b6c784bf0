"""Encoding pictures. Only a photo carries metadata: its colour profile and its `Tags`."""

import importlib.util
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from posable.core.errors import PosableError
from posable.core.extras import install_command
from posable.edit.display import Display
from posable.photo.change import Change
from posable.photo.compositing import composite
from posable.photo.raster import Raster
from posable.subject.crop import Crop

PICTURES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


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
    changes = [(crop, change) for crop, change in display.renderer.changes(edit) if not change.is_nothing]

    def encode_photo() -> bytes:
        raster = inversion.photo.raster
        for crop, change in changes:
            raster = _edited(raster, crop, change)
        return encode(raster)

    return encode_photo


def _edited(raster: Raster, crop: Crop, change: Change) -> Raster:
    """Composite a change into a photo. A grey one stays grey, with its profile, unless the change adds colour."""
    channels = raster.values.shape[2]
    if channels < 3 and not change.adds_colour:
        moved = composite(Raster(raster.values).in_colour().values, crop, change)
        return replace(raster, values=moved[..., [0, 3][:channels]])
    raster = raster.in_colour()
    return replace(raster, values=composite(raster.values, crop, change, profile=raster.profile))
