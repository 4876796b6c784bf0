"""Decodes every file of a source once, to find the usable pictures and to fit each to a square."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from PIL import Image, ImageOps

from posable.core.errors import PosableError
from posable.data.own_pictures import has_sheet_mark
from posable.data.reading import BACKGROUND, UnreadablePictureError, decode
from posable.data.sources import DIGEST_BYTES, READ_ERRORS, Source

Fit = Literal["crop", "pad"]

_THREADS = min(os.cpu_count() or 1, 8)
_IN_FLIGHT = 8 * _THREADS


class Picture(NamedTuple):
    index_in_source: int
    square: Image.Image
    digest: bytes  # of the file


class Skipped(NamedTuple):
    file: str
    reason: str


@dataclass
class Survey:
    """Which files of a source are usable pictures, which were skipped, and hashes of the usable ones."""

    usable: list[int] = field(default_factory=list)  # indices into the source
    skipped: list[Skipped] = field(default_factory=list)
    fingerprint: str = ""  # of the usable files' contents, in order
    digests: bytearray = field(default_factory=bytearray)  # the first DIGEST_BYTES of each usable file's


def fit_square(image: Image.Image, size: int, fit: Fit) -> Image.Image:
    """Resize a picture to a square, by cropping it to its centre or by padding it with white."""
    if fit == "crop":
        return ImageOps.fit(image, (size, size), Image.Resampling.LANCZOS)
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    square = Image.new("RGB", (size, size), BACKGROUND)
    square.paste(image.resize((width, height), Image.Resampling.LANCZOS), ((size - width) // 2, (size - height) // 2))
    return square


def read_squares(source: Source, indices: Iterable[int], size: int, fit: Fit) -> Iterator[Picture | Skipped]:
    """Yield the given files as squares, in order. Several threads decode them, a bounded number at a time."""

    def read(index: int) -> Picture | Skipped:
        name = source.names[index]
        try:
            with source.open(index) as file:
                if has_sheet_mark(file):
                    return Skipped(name, f"{name}: it is a chart or a contact sheet that posable drew")
                square = fit_square(decode(file, name, at_least=4 * size), size, fit)
                file.seek(0)
                return Picture(index, square, hashlib.file_digest(file, "sha256").digest())  # type: ignore[call-overload]
        except UnreadablePictureError as error:
            return Skipped(name, str(error))
        except OSError as error:
            return Skipped(name, f"{name}: it cannot be opened ({error.strerror or error})")
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            return Skipped(name, f"{name}: it is damaged inside the zip ({error})")

    remaining = iter(indices)
    with ThreadPoolExecutor(_THREADS) as pool:
        while part := list(islice(remaining, _IN_FLIGHT)):
            yield from pool.map(read, part)


def survey(
    source: Source, size: int, fit: Fit, keep: Callable[[Image.Image], None], on_file: Callable[[], None]
) -> Survey:
    """Decode every file once, and hand each usable picture to `keep`."""
    found = Survey()
    contents = hashlib.sha256()
    for outcome in read_squares(source, range(len(source.names)), size, fit):
        on_file()
        if isinstance(outcome, Skipped):
            found.skipped.append(outcome)
            continue
        found.usable.append(outcome.index_in_source)
        contents.update(outcome.digest)
        found.digests += outcome.digest[:DIGEST_BYTES]
        keep(outcome.square)
    found.fingerprint = contents.hexdigest()
    return found


def no_pictures(source: Source) -> PosableError:
    return PosableError(
        f"{source.path} holds no usable pictures. Put JPEG, PNG, WebP, TIFF or similar files in it, at any depth."
    )


def typical_side(source: Source, fit: Fit) -> int:
    """Estimate the pictures' native resolution: the median side of their squares, over about 15 of the files."""
    sides = []
    for index in range(0, len(source.names), max(1, len(source.names) // 15)):
        try:
            with source.open(index) as file:
                size = decode(file, source.names[index], at_least=1024).size
        except (UnreadablePictureError, *READ_ERRORS):
            continue  # the survey reports it
        sides.append(min(size) if fit == "crop" else max(size))
    return sorted(sides)[len(sides) // 2] if sides else 1024
