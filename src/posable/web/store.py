"""Each tab's work, kept on disk as it changes, so that a reload or a restart loses none of it."""

import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

import filelock
from PIL import Image
from pydantic import BaseModel, TypeAdapter, ValidationError

from posable.analysis.cache import identity_of
from posable.core.card import Title
from posable.core.errors import PosableError
from posable.core.files import replacing
from posable.core.model import Model
from posable.core.pictures import write_png
from posable.edit.session.files import RECORD_NAME, Packer, unpack
from posable.edit.session.session import Session

MAX_WORKS = 100
THUMBNAIL_NAME = "thumbnail.png"
_ABOUT_NAME, _LOCK_NAME = "about.json", ".lock"
_ID = re.compile(r"[0-9a-f]{32}")
_BLOB = re.compile(r"[0-9a-f]{64}\..+")
_TITLES = TypeAdapter(dict[str, Title])


class About(BaseModel):
    model: str  # its key on the shelf
    title: str


class Work:
    """A folder that one tab at a time may write."""

    def __init__(self, folder: Path, patience: float = 0) -> None:
        self.id, self._folder = folder.name, folder
        self._lock = filelock.FileLock(folder / _LOCK_NAME, timeout=patience, thread_local=False)
        self._lock.acquire()
        self._packer: Packer | None = None

    def keep(self, session: Session, model: Model, about: About, thumbnail: Image.Image) -> None:
        """The record is written after all that it names, so the folder is whole at every moment."""
        self._packer = self._packer or Packer(model, self._write_new)
        record = self._packer.pack(session)
        self._write(RECORD_NAME, record)
        self._write(_ABOUT_NAME, about.model_dump_json().encode())
        write_png(thumbnail, self._folder / THUMBNAIL_NAME)
        needed = self._packer.names
        for file in self._folder.iterdir():
            if _BLOB.fullmatch(file.name) and file.name not in needed:
                file.unlink()

    def close(self, *, forget: bool = False) -> None:
        if forget or not (self._folder / RECORD_NAME).exists():
            shutil.rmtree(self._folder, ignore_errors=True)
        self._lock.release()

    def _write_new(self, name: str, data: bytes) -> None:
        if not (self._folder / name).exists():
            self._write(name, data)

    def _write(self, name: str, data: bytes) -> None:
        with replacing(self._folder / name) as file:
            file.write(data)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def claim(self, wanted: str | None) -> Work:
        """That work or, if there is none or another tab has it, a new one."""
        try:
            self._make_folder()
            if wanted and _ID.fullmatch(wanted) and self._folder_of(wanted).is_dir():
                with suppress(filelock.Timeout):
                    return Work(self._folder_of(wanted), patience=2)  # a tab that reloads is still letting go
            return Work(self._folder_of(secrets.token_hex(16)))
        except OSError as error:
            raise PosableError(f"Cannot keep work in {self.folder}: {error.strerror}. Change --work.") from error

    def prune(self) -> None:
        for old in self._ids()[MAX_WORKS:]:
            with suppress(PosableError, OSError):
                self.forget(old)

    def _make_folder(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        (self.folder / "work").mkdir(0o700, exist_ok=True)  # it holds people's photos

    def about(self, work: str) -> About | None:
        try:
            folder = self._folder_of(work)
            return About.model_validate_json((folder / _ABOUT_NAME).read_bytes())
        except (OSError, ValidationError, PosableError):
            return None

    def read(self, work: str, model: Model) -> Session:
        return unpack(model, lambda name: (self._folder_of(work) / name).read_bytes(), "The kept work")

    def recent(self) -> list[dict[str, object]]:
        """The latest first."""
        abouts = ((work, self.about(work)) for work in self._ids())
        return [{"id": work, "time": self._time(work), **about.model_dump()} for work, about in abouts if about]

    def thumbnail(self, work: str) -> Path:
        return self._folder_of(work) / THUMBNAIL_NAME

    def forget(self, work: str) -> None:
        try:
            Work(self._folder_of(work)).close(forget=True)
        except filelock.Timeout as error:
            raise PosableError("That work is open in a tab. Close it first.") from error

    def titles(self, model: Model) -> dict[str, str]:
        """What the user has called this model's sliders."""
        try:
            return _TITLES.validate_json(self._titles_file(model).read_bytes())
        except (OSError, ValidationError):
            return {}

    def entitle(self, model: Model, name: str, title: str) -> None:
        titles = {key: text for key, text in (self.titles(model) | {name: title.strip()}).items() if text}
        with replacing(self._titles_file(model)) as file:
            file.write(_TITLES.dump_json(titles))

    def _titles_file(self, model: Model) -> Path:
        return self.folder / "titles" / f"{identity_of(model.generator)}.json"

    def _ids(self) -> list[str]:
        found = [folder.name for folder in self.folder.glob("work/*") if _ID.fullmatch(folder.name)]
        return sorted(found, key=self._time, reverse=True)

    def _time(self, work: str) -> float:
        try:
            return (self._folder_of(work) / RECORD_NAME).stat().st_mtime
        except OSError:
            return 0.0

    def _folder_of(self, work: str) -> Path:
        if not _ID.fullmatch(work):
            raise PosableError("There is no such work.")
        return self.folder / "work" / work
