"""The private folder in which the editor keeps its token, sessions, models, sliders' titles and training runs."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import filelock

from posable.core.errors import PosableError
from posable.core.files import make_private_folder, replacing
from posable.core.model import Model
from posable.edit.session.kept_sliders import KeptSliders
from posable.edit.session.session import Session
from posable.pose.sliders import Slider
from posable.web.auth import MIN_TOKEN_LENGTH, new_token
from posable.web.saved_session import SavedSession

_SUBFOLDERS = ("work", "models", "titles", "runs", "outputs")
# What release 0.4 wrote, and left open to other accounts.
_ONCE_OPEN = re.compile(r"work/[0-9a-f]{32}|models/[0-9a-f]{80}\.(safetensors|txt)|titles/[0-9a-f]{64}\.json")
_TOKEN_NAME = "editor-token"
_WORK_ID = re.compile(r"[0-9a-f]{32}")


def is_work_id(text: str) -> bool:
    """Return whether text has the form of a work's id, and so is safe to use as a folder's name."""
    return _WORK_ID.fullmatch(text) is not None


class WorkFolder:
    """Finds the files in the work folder, and keeps other accounts out of them. See docs/formats.md."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.models = path / "models"
        self.runs = path / "runs"

    def prepare(self) -> None:
        """Create the folders that are missing, and close the editor's own files and folders to other accounts.

        A folder that exists keeps its mode, as the user may have made it. So all that goes in it is private by itself.
        """
        try:
            make_private_folder(self.path)
            for folder in (self.path / name for name in _SUBFOLDERS):
                make_private_folder(folder)
                if _is_of_another_account(folder):
                    raise PosableError(f"Cannot keep work in {folder}: another account owns it. Change --work.")
                for entry in folder.iterdir():
                    if _ONCE_OPEN.fullmatch(f"{folder.name}/{entry.name}"):
                        _close_to_others(entry)
        except OSError as error:
            raise PosableError(f"Cannot keep work in {self.path}: {error.strerror}. Change --work.") from error

    def token(self) -> str:
        """Return the stored token. A new one replaces it if it is missing or another account could have read it."""
        file = self.path / _TOKEN_NAME
        with filelock.FileLock(self.path / "work/.token.lock", mode=0o600):  # two editors may start at once
            with suppress(OSError, UnicodeError):
                token = file.read_text("ascii").strip()
                if _is_private(file) and len(token) >= MIN_TOKEN_LENGTH:
                    return token
            token = new_token()
            with replacing(file, private=True) as stream:
                stream.write(f"{token}\n".encode())
            return token

    def saved_session(self, work_id: str) -> SavedSession:
        """Return the place of one piece of work, which need not exist yet."""
        if not is_work_id(work_id):
            raise PosableError("There is no such work.")
        return SavedSession(self.path / "work" / work_id)

    def saved_sessions(self) -> list[SavedSession]:
        """Return every piece of work on disk."""
        return [SavedSession(folder) for folder in self.path.glob("work/*/") if is_work_id(folder.name)]

    def add_kept_sliders(self, session: Session) -> None:
        """Give a session the titles and the added sliders that are kept for its model."""
        session.titles = self.with_slider_titles(session.model, session.titles)
        session.added_sliders = KeptSliders(self.path, session.model.generator).joined_to(session.added_sliders)

    def keep_slider_changes(self, model: Model, before: Sequence[Slider], after: Sequence[Slider]) -> None:
        """Keep the added sliders that a piece of work has gained, and forget those that it has lost."""
        kept = KeptSliders(self.path, model.generator)
        for slider in before:
            if slider not in after:
                kept.remove(slider)
        for slider in after:
            if slider not in before:
                kept.keep(slider)

    def with_slider_titles(self, model: Model, titles: dict[str, str]) -> dict[str, str]:
        """Return a session's titles, brought up to date with those that the user has given or removed in any work."""
        kept = KeptSliders(self.path, model.generator).titles()
        return {name: title for name, title in (titles | kept).items() if title}

    def rename_sliders(self, model: Model, changes: dict[str, str]) -> None:
        """Store new titles for some of a model's sliders. An empty title says that the user removed theirs."""
        KeptSliders(self.path, model.generator).rename(changes)


def _close_to_others(path: Path) -> None:
    with suppress(FileNotFoundError):  # it was deleted meanwhile
        if (mode := path.lstat().st_mode) & 0o077 and not path.is_symlink():
            path.chmod(mode & 0o700)


def _is_of_another_account(folder: Path) -> bool:
    """Return whether someone else could swap what is kept in a folder. Root may use any, as in a container."""
    return os.name == "posix" and os.getuid() not in (0, folder.stat().st_uid)


def _is_private(file: Path) -> bool:
    if os.name != "posix":  # Windows has no modes, and a user's folders are private there
        return True
    status = file.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o077
