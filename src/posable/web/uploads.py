"""What a tab has uploaded, from the request that brings it to the command that uses it."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from torch import Tensor

from posable.core.errors import PosableError
from posable.core.ids import new_id
from posable.edit.session.session import Session
from posable.photo.source import Photo
from posable.pose.rigs import Control
from posable.web.disk import safe_name

_MAX_UNUSED = 4  # no command follows an upload that the user cancelled


class UploadedPictures:
    """A video or an archive of pictures in a private temporary file, which is deleted with this object."""

    def __init__(self, name: str, suffix: str = "") -> None:
        """`name` is the user's own for them. The caller writes the file."""
        folder = tempfile.mkdtemp(prefix="posable-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.name = name
        self.path = Path(folder, safe_name(name + suffix))

    def for_page(self, message: str) -> str:
        """Return a message with the user's name for the file in place of its path."""
        return message.replace(str(self.path), self.name)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Make the errors that are raised within the context fit for the page."""
        try:
            yield
        except PosableError as error:
            raise PosableError(self.for_page(str(error))) from error


class UploadedRig(NamedTuple):
    """A rig's controls, and the user's name for its file."""

    name: str
    controls: tuple[Control, ...]


Upload = Photo | Tensor | UploadedPictures | UploadedRig | Session
Wanted = TypeVar("Wanted", bound=Upload)


class Uploads:
    """Holds a tab's last few uploads under random ids."""

    def __init__(self) -> None:
        self._held: dict[str, Upload] = {}

    def add(self, upload: Upload) -> str:
        """Hold an upload until it is taken, and return its id."""
        if len(self._held) >= _MAX_UNUSED:
            del self._held[next(iter(self._held))]
        key = new_id()
        self._held[key] = upload
        return key

    def take(self, key: str, kind: type[Wanted]) -> Wanted:
        """Hand over the upload that has this id. Each can be taken once."""
        if not isinstance(upload := self._held.pop(key, None), kind):
            raise PosableError("That file did not arrive. Choose it again.")
        return upload
