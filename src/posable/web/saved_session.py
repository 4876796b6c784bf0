"""One tab's work on disk: a session's files in a folder of their own, with a label and a thumbnail for Library."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Self

import filelock
from PIL import Image
from pydantic import BaseModel, ValidationError, model_validator

from posable.core.errors import PosableError
from posable.core.files import make_private_folder, replacing
from posable.core.pictures import encoded
from posable.edit.session.packing import Packer
from posable.edit.session.schema import RECORD_NAME
from posable.edit.session.session import Session
from posable.edit.session.unpacking import StoredSession
from posable.web.disk import delete_locked_folder, folder_size

_ABOUT_NAME = "about.json"
_THUMBNAIL_NAME = "thumbnail.png"
_LOCK_NAME = ".lock"
_BLOB_OR_PARTIAL = re.compile(r"[0-9a-f]{64}\..+|\..+\.partial")


class About(BaseModel):
    """The label that tells Library which model a piece of work was made on, without reading its session."""

    version: int = 2
    model: str  # its key in the ModelStore
    title: str
    digest: str = ""  # the model's picture hash

    @model_validator(mode="after")
    def _from_version_1(self) -> Self:
        """Version 1 had only the key and the title. Its key began with the hash of the model's convolutions."""
        self.digest = self.digest or self.model[:64]
        return self


class SavedSession:
    """Reads and writes the folder of one piece of work. A file lock lets one editor at a time change it."""

    def __init__(self, folder: Path) -> None:
        self.id = folder.name
        self.thumbnail = folder / _THUMBNAIL_NAME
        self._folder = folder
        self._lock = filelock.FileLock(folder / _LOCK_NAME, timeout=0, thread_local=False)
        self._packer = Packer(self._write_if_missing)

    def exists(self) -> bool:
        """Return whether a whole session has been written here."""
        return self.modified() > 0

    def modified(self) -> float:
        """Return when the session was last written, in seconds since 1970, or 0 if it never was."""
        with suppress(OSError):
            return (self._folder / RECORD_NAME).stat().st_mtime
        return 0

    def size(self) -> int:
        """Return the bytes that the work takes on disk."""
        return folder_size(self._folder)

    def about(self) -> About | None:
        """Return the work's label, or None if it is missing or damaged."""
        with suppress(OSError, ValidationError):
            return About.model_validate_json((self._folder / _ABOUT_NAME).read_bytes())
        return None

    def read(self) -> StoredSession:
        def read_file(name: str) -> bytes:
            try:
                return (self._folder / name).read_bytes()
            except OSError as error:
                raise ValueError(f"one of its files cannot be read ({error.strerror})") from error

        return StoredSession(read_file, "That work")

    def write(self, session: Session, about: About, thumbnail: Image.Image) -> None:
        """Save a session. Its record is written after the files that it names, so the folder is always whole."""
        if not self.exists():  # its files may have been deleted from outside, so none can be taken as written
            self._packer = Packer(self._write_if_missing)
        if not self.try_lock():
            raise PosableError("Another editor has this work open. Close it there.")
        record = self._packer.pack(session)
        self._write(_ABOUT_NAME, about.model_dump_json().encode())
        self._write(_THUMBNAIL_NAME, encoded(thumbnail, "PNG"))
        self._write(RECORD_NAME, record)
        needed = self._packer.names
        with suppress(OSError):  # the work is saved, and the next save tidies up
            for file in self._folder.iterdir():
                if _BLOB_OR_PARTIAL.fullmatch(file.name) and file.name not in needed:
                    file.unlink()

    def delete(self) -> None:
        """Delete the work for good, unless an editor has it open."""
        if not self.try_lock():
            raise PosableError("That work is open in another editor. Close it first.")
        delete_locked_folder(self._lock, self._folder / _ABOUT_NAME)

    def try_lock(self) -> bool:
        """Take the lock if nobody else has it, and return whether this object holds it now."""
        try:
            if not self._lock.is_locked:
                make_private_folder(self._folder)
                self._lock.acquire()
        except filelock.Timeout:
            return False
        except OSError as error:
            raise PosableError(f"Cannot write in {self._folder}: {error.strerror}.") from error
        return True

    def unlock(self) -> None:
        self._lock.release()

    def _write_if_missing(self, name: str, content: bytes) -> None:
        if not (self._folder / name).exists():
            self._write(name, content)

    def _write(self, name: str, content: bytes) -> None:
        with replacing(self._folder / name, private=True) as file:
            file.write(content)
