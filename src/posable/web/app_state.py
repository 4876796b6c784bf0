"""The state that all tabs share: the Library, the work that is open, and the worker thread."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from posable.analysis.cost import is_large
from posable.analysis.drag_space import drag_space
from posable.core.errors import PosableError
from posable.core.identity import identity_of
from posable.core.model import Model
from posable.edit.editor import Editor
from posable.edit.photo.crop import crop_finder_for
from posable.edit.session.files import opened_session
from posable.edit.session.model_store import ModelStore
from posable.edit.session.unpacking import StoredSession
from posable.web.library import Library
from posable.web.open_work import OpenWork
from posable.web.previews import thumbnail
from posable.web.saved_session import About, SavedSession
from posable.web.work_folder import WorkFolder, is_work_id
from posable.web.worker import Worker

MISSING_WORK = "The work that this address names is not in Library. It was deleted, or is kept in another folder."
_RELOAD_SECONDS = 2  # a tab that reloads has closed its old socket by then


class AppState:
    """Opens work for tabs, and holds each piece in `open_work` until its tab has gone and it is saved."""

    def __init__(
        self,
        folder: WorkFolder,
        model: Model,
        *,
        load: Callable[[Path], Model],
        first_editor: Callable[[Model], Editor],
    ) -> None:
        """A new tab begins with `first_editor(model)`. `load` opens the Library's other models."""
        self.library = Library(folder, ModelStore(folder.models, load))
        self.worker = Worker()
        self.open_work: dict[str, OpenWork] = {}  # by id
        self._first_model = model
        self._first_key = self.library.models.offer(model)
        self._first_editor = first_editor
        self._autosaves: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Get the first model ready. When the context ends, save all the work that is still open."""
        with self.worker:
            await self.worker.run(self._new_editor, self._first_key)  # which refuses a wrong seed or class
            if not is_large(self._first_model.generator):
                await self.worker.run(crop_finder_for, self._first_model.generator)  # or the first photo would wait
            # Work from release 0.4 has no copy of its model. If this fails, opening that work tries again and says so.
            with suppress(PosableError):
                if self.library.needed_by(self._first_key):
                    self.library.models.keep(self._first_model)
            try:
                yield
            finally:
                for work in self.open_work.values():
                    work.is_stopping = True
                await asyncio.gather(*self._autosaves)

    async def open(self, work_id: str | None, model_key: str | None, *, is_new: bool) -> tuple[OpenWork, list[str]]:
        """Attach a tab to the work that it names, or else to new work on the model that it names or the first one.

        `is_new` says that the work may never have been saved. The list says why the tab did not get what it named.
        """
        problems = []
        if work_id:
            try:
                if work := await self._reopen(work_id, is_new=is_new):
                    return work, []
                if not is_new:
                    problems.append(MISSING_WORK)
            except PosableError as error:
                problems.append(str(error))
        key = model_key or self._first_key
        try:
            editor = await self.worker.run(self._new_editor, key)
        except PosableError as error:
            problems = problems or [str(error)]
            key = self._first_key
            editor = await self.worker.run(self._new_editor, key)
        if not work_id or problems or not is_work_id(work_id) or work_id in self.open_work:
            work_id = _new_work_id()
        return self._hold(editor, self._about(key, editor), self.library.folder.saved_session(work_id)), problems

    async def add_session(self, file: Path, name: str) -> str:
        """Keep an uploaded session file as a new piece of work, and return the work's id."""

        def add() -> str:
            with opened_session(file, name) as stored:
                editor, about = self._resume(stored, prefer=None)
            self.library.folder.prepare()
            self.library.models.keep(editor.model, about.title)
            saved = self.library.folder.saved_session(_new_work_id())
            try:
                saved.write(editor.session, about, thumbnail(editor.preview))
            finally:
                saved.unlock()
            return saved.id

        return await self.worker.run(add)

    async def _reopen(self, work_id: str, *, is_new: bool) -> OpenWork | None:
        """Return the work from memory or from disk, a copy of it if another tab has it, or None if there is none."""
        if held := self.open_work.get(work_id):
            with suppress(TimeoutError):
                await asyncio.wait_for(held.socket_closed.wait(), _RELOAD_SECONDS)
                await held.detached.wait()
        if held := self.open_work.get(work_id):
            if held.detached.is_set():
                held.attach()
                return held
            editor = Editor.resume(None, await self.worker.run(held.controller.editor.session.snapshot))
            return self._hold_copy(editor, held.about, is_unsaved=not is_new)
        if not is_work_id(work_id) or not (saved := self.library.folder.saved_session(work_id)).exists():
            return None
        is_free = False
        with suppress(PosableError):  # work in a read-only folder opens as a copy
            is_free = saved.try_lock()
        try:
            key = label.model if (label := saved.about()) else None
            editor, about = await self.worker.run(lambda: self._resume(saved.read(), key))
        except BaseException:
            saved.unlock()
            raise
        return self._hold(editor, about, saved) if is_free else self._hold_copy(editor, about, is_unsaved=True)

    def _hold_copy(self, editor: Editor, about: About, *, is_unsaved: bool) -> OpenWork:
        return self._hold(editor, about, self.library.folder.saved_session(_new_work_id()), is_unsaved=is_unsaved)

    def _hold(self, editor: Editor, about: About, saved: SavedSession, *, is_unsaved: bool = False) -> OpenWork:
        work = OpenWork(editor, about, saved, self.library, self.worker, is_unsaved=is_unsaved)

        async def autosave() -> None:
            try:
                await work.autosave()
            finally:
                del self.open_work[work.id]

        self.open_work[work.id] = work
        task = asyncio.create_task(autosave())
        self._autosaves.add(task)
        task.add_done_callback(self._autosaves.discard)
        return work

    def _new_editor(self, key: str) -> Editor:
        model = self.library.models.open(key)
        editor = self._first_editor(model) if key == self._first_key else Editor(model)
        editor.session.titles = self.library.folder.slider_titles(model)
        _warm_up(editor)
        return editor

    def _resume(self, stored: StoredSession, prefer: str | None) -> tuple[Editor, About]:
        key = stored.find_model(self.library.models, prefer)
        model = self.library.models.open(key)
        editor = Editor.resume(model, stored.unpack(model))
        _warm_up(editor)
        return editor, self._about(key, editor)

    def _about(self, key: str, editor: Editor) -> About:
        digest = identity_of(editor.model.generator).picture
        return About(model=key, title=self.library.models.title(key), digest=digest)


def _new_work_id() -> str:
    return secrets.token_hex(16)


def _warm_up(editor: Editor) -> None:
    """Make the measurements that are cached for each generator now, rather than during the first gesture."""
    _ = editor.sliders
    drag_space(editor.model.generator)
