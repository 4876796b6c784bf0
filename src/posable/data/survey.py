"""Decodes every file of a source once, to find the usable pictures and to fit each to one size."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from PIL import Image, ImageOps

from posable.core.errors import PosableError
from posable.core.terminal import one_line
from posable.data.entries import DIGEST_BYTES, ZIP_ERRORS
from posable.data.own_pictures import has_sheet_mark
from posable.data.proportions import Size
from posable.data.reading import BACKGROUND, UnreadablePictureError, decode
from posable.data.sources import Source

Fit = Literal["crop", "pad", "subject"]

_THREADS = min(os.cpu_count() or 1, 8)
_IN_FLIGHT = 8 * _THREADS
_MOST_LISTED = 3
_PARTICULARS = re.compile(r" \(.*\)|; its \d+ sound frames.*")  # of a reason, such as a decoder's own words


class Crop(NamedTuple):
    """A square inside an upright picture, in fractions, so that it holds at any size to which that is decoded."""

    x: float  # of the centre, as a fraction of the width
    y: float  # likewise of the height
    side: float  # as a fraction of the shorter side

    def box(self, size: tuple[int, int]) -> tuple[float, float, float, float]:
        """Return the left, top, right and bottom in a picture of this size."""
        side = self.side * min(size)
        left = max(0, min(self.x * size[0] - side / 2, size[0] - side))
        top = max(0, min(self.y * size[1] - side / 2, size[1] - side))
        return left, top, min(left + side, size[0]), min(top + side, size[1])


CENTRE = Crop(0.5, 0.5, 1.0)
Crops = dict[int, Crop]  # by index in the source; a picture that has none gets CENTRE
Framing = Literal["crop", "pad"] | Crops  # a `Fit`, once the subject has been found


class Picture(NamedTuple):
    index_in_source: int
    image: Image.Image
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


def fit_picture(image: Image.Image, size: Size, fit: Literal["crop", "pad"] | Crop) -> Image.Image:
    """Resize a picture by cropping it to its centre or to a given square, or by padding it with white."""
    if isinstance(fit, Crop):
        return image.resize(size, Image.Resampling.LANCZOS, fit.box(image.size))
    if fit == "crop":
        return ImageOps.fit(image, size, Image.Resampling.LANCZOS)
    zoom = min(size[0] / image.width, size[1] / image.height)
    width, height = (max(1, round(side * zoom)) for side in image.size)
    padded = Image.new("RGB", size, BACKGROUND)
    corner = (size[0] - width) // 2, (size[1] - height) // 2
    padded.paste(image.resize((width, height), Image.Resampling.LANCZOS), corner)
    return padded


def read_fitted(source: Source, indices: Iterable[int], size: Size, framing: Framing) -> Iterator[Picture | Skipped]:
    """Yield the given files at one size, in order."""

    def fit_of(index: int) -> Literal["crop", "pad"] | Crop:
        return framing if isinstance(framing, str) else framing.get(index, CENTRE)

    def least_side(index: int) -> int:
        return round(4 * max(size) / (fit.side if isinstance(fit := fit_of(index), Crop) else 1))

    return decode_all(source, indices, least_side, lambda index, image: fit_picture(image, size, fit_of(index)))


def decode_all(
    source: Source,
    indices: Iterable[int],
    least_side: Callable[[int], int],
    reduce: Callable[[int, Image.Image], Image.Image],
) -> Iterator[Picture | Skipped]:
    """Yield the given files as `reduce` leaves them, in order. Several threads decode them, a bounded number at a time.

    Both functions take a file's index. A JPEG may be decoded at a reduced size, down to its `least_side`.
    """

    def read(index: int) -> Picture | Skipped:
        name = source.names[index]
        try:
            with source.open(index) as file:
                if has_sheet_mark(file):
                    return Skipped(name, f"{name}: it is a chart or a contact sheet that posable drew")
                image = reduce(index, decode(file, name, at_least=least_side(index)))
                return Picture(index, image, source.entries[index].digest_from(file))
        except UnreadablePictureError as error:
            return Skipped(name, str(error))
        except OSError as error:
            return Skipped(name, f"{name}: it cannot be opened ({error.strerror or error})")
        except ZIP_ERRORS as error:
            return Skipped(name, f"{name}: it is damaged inside the zip ({error})")

    remaining = iter(indices)
    with ThreadPoolExecutor(_THREADS) as pool:
        while part := list(islice(remaining, _IN_FLIGHT)):
            yield from pool.map(read, part)


def survey(
    source: Source, size: Size, framing: Framing, keep: Callable[[Image.Image], None], on_file: Callable[[], None]
) -> Survey:
    """Decode every file once, and hand each usable picture to `keep`."""
    found = Survey()
    contents = hashlib.sha256()
    for outcome in read_fitted(source, range(len(source.names)), size, framing):
        on_file()
        if isinstance(outcome, Skipped):
            found.skipped.append(outcome)
            continue
        found.usable.append(outcome.index_in_source)
        contents.update(outcome.digest)
        found.digests += outcome.digest[:DIGEST_BYTES]
        keep(outcome.image)
    unused = "its classes are not used; one model learns all the pictures together"
    found.skipped += [Skipped(name, f"{name}: {unused}") for name in source.label_files]
    found.fingerprint = contents.hexdigest()
    return found


def describe_skipped(skipped: Iterable[Skipped]) -> list[str]:
    """Return a line for each skipped file, or one line for all that share a reason if they are more than a few."""
    by_cause: dict[str, list[Skipped]] = defaultdict(list)
    for each in skipped:
        cause = _PARTICULARS.sub("", each.reason.removeprefix(f"{each.file}: "))
        by_cause[cause].append(each)
    lines = []
    for cause, group in by_cause.items():
        if len(group) <= _MOST_LISTED:
            lines += [f"skipped {each.reason}" for each in group]
        else:
            lines.append(f"skipped {_count_by_suffix(group)} like {group[0].file}: {cause}")
    return [*map(one_line, lines)]


def _count_by_suffix(files: list[Skipped]) -> str:
    """Return words such as "102 .cat files", or "103 files (102 .cat, 1 .jpg)"."""
    suffixes = Counter(PurePosixPath(each.file).suffix.lower() for each in files)
    if len(suffixes) == 1:
        return " ".join(filter(None, (str(len(files)), *suffixes, "files")))
    kinds = [f"{count} {suffix or 'with no suffix'}" for suffix, count in suffixes.most_common(_MOST_LISTED)]
    kinds += ["..."] * (len(suffixes) > _MOST_LISTED)
    return f"{len(files)} files ({', '.join(kinds)})"


def no_pictures(source: Source) -> PosableError:
    return PosableError(
        f"{source.path} holds no usable pictures. Put JPEG, PNG or similar files, or videos, in it, at any depth."
    )
