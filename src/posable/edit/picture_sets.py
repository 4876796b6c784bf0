"""Reading the several photos that a user gives at once, as a folder, an archive or a list."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from posable.core.errors import OmissionWarning, PosableError
from posable.data.entries import READ_ERRORS
from posable.data.reading import open_image
from posable.data.sources import Source, open_source
from posable.photo.raster import MAX_MEGAPIXELS
from posable.photo.source import Photo, PhotoSource, decode_photo, open_photo

Pictures = str | os.PathLike[str] | Sequence[PhotoSource]
Reader = Callable[[], Photo]


def open_photos(path: str | os.PathLike[str], *, quiet: bool = False) -> Source:
    """Open a folder or an archive without its videos, such as Live Photos' clips. Unless `quiet`, warn of those."""
    source = open_source(path, unpack=False)
    videos = set(source.videos)
    source.entries = [entry for entry in source.entries if entry.name not in videos]
    source.names = [entry.name for entry in source.entries]
    if not source.names:
        source.close()
        raise PosableError(f"{source.path} holds no pictures{f', only video ({min(videos)})' if videos else ''}.")
    if not quiet:
        note_passed_over(source.videos, "only still pictures are used, not videos or the clips of Live Photos")
    return source


def note_passed_over(names: Sequence[str], cause: str) -> None:
    """Give one warning for these files, if there are any."""
    if names:
        which = names[0] if len(names) == 1 else f"{len(names)} files like {names[0]}"
        warnings.warn(f"Passed over {which}: {cause}.", OmissionWarning, stacklevel=3)


@contextmanager
def opened_pictures(pictures: Pictures, *, quiet: bool = False) -> Iterator[list[Reader]]:
    """Yield a function that reads each photo. Files come in the order of their names, with 9 before 10."""
    if isinstance(pictures, str | os.PathLike):
        with closing(open_photos(pictures, quiet=quiet)) as source:
            order = sorted(range(len(source.names)), key=lambda index: _natural_key(source.names[index]))
            yield [partial(read_photo, source, index) for index in order]
    elif isinstance(pictures, Sequence) and pictures:
        yield [partial(open_photo, picture) for picture in pictures]
    else:
        raise PosableError("Give the pictures as a folder, an archive, or a list of one or more files or PIL images.")


def read_photo(source: Source, index: int) -> Photo:
    """Read one photo of a folder or an archive."""
    name = source.names[index]
    try:
        with source.open(index) as file:
            open_image(file, name, MAX_MEGAPIXELS)  # refuses a huge file of another kind before it is read
            file.seek(0)
            return decode_photo(file.read(), name)
    except PosableError:
        raise
    except READ_ERRORS as error:
        raise PosableError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error


def _natural_key(name: str) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)
