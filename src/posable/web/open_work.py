"""A piece of work that is in memory, and the task that saves it as it changes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from PIL import Image

from posable.core.errors import PosableError
from posable.core.terminal import say_line
from posable.edit.session.session import Session
from posable.web.controller import EditorController
from posable.web.library import Library
from posable.web.previews import thumbnail
from posable.web.protocol.replies import SaveStatus
from posable.web.saved_session import About, SavedSession
from posable.web.worker import Worker

_QUIET_SECONDS = 0.2  # changes that follow one another this closely are saved together
_RETRY_SECONDS = 2


class _Snapshot(NamedTuple):
    session: Session
    thumbnail: Image.Image | None  # None if the session is on disk already


class OpenWork:
    """Holds an editor while a tab is attached to it, and after that until its last change is on disk.

    So work that cannot be saved outlasts its tab: saving is tried again, and a reload finds the work as it was.
    """

    def __init__(
        self,
        controller: EditorController,
        about: About,
        saved: SavedSession,
        library: Library,
        worker: Worker,
        *,
        is_unsaved: bool,
    ) -> None:
        """Unless `is_unsaved`, nothing is written until the work is changed."""
        self.id = saved.id
        self.about = about
        self.controller = controller
        self.on_status: Callable[[SaveStatus], Awaitable[None]] | None = None
        self.socket_closed = asyncio.Event()  # the tab has gone, but its last commands may still be running
        self.detached = asyncio.Event()
        self.is_stopping = False  # once the server sets it, a failed save is not tried again
        self._saved = saved
        self._library = library
        self._worker = worker
        self._changed = asyncio.Event()
        self._handled = 0
        editor = controller.editor
        self._saved_session = None if is_unsaved else editor.session.snapshot()
        self._saved_titles = editor.session.titles
        self._saved_sliders = editor.session.added_sliders

    def attach(self) -> None:
        """Hand the work to another tab, after the last one was detached."""
        self.socket_closed.clear()
        self.detached.clear()
        self._handled = 0

    async def detach(self) -> None:
        """Finish the gesture that the tab left behind, and have the result saved."""
        self.on_status = None
        self.socket_closed.set()
        try:
            await self._worker.run(self.controller.disconnect)
        finally:
            self.detached.set()
            self._changed.set()

    def mark_changed(self, handled: int) -> None:
        """Note that the work may have changed, and how many of the tab's commands have been carried out."""
        self._handled = handled
        self._changed.set()

    async def autosave(self) -> None:
        """Save after each change, and again after each failure. Return once the tab has gone and all is saved."""
        try:
            while not self.detached.is_set() or self._changed.is_set():
                await self._changed.wait()
                self._changed.clear()
                if not self.detached.is_set():
                    await asyncio.sleep(_QUIET_SECONDS)
                is_last_try = self.is_stopping
                problem = await self._save()
                if problem and is_last_try:
                    say_line(f"The latest changes to work on {self.about.title} are lost. {problem}", error=True)
                    return
                if problem:
                    await asyncio.sleep(_RETRY_SECONDS)
                    self._changed.set()
        finally:
            self._saved.unlock()

    async def _save(self) -> str | None:
        """Save the work unless a gesture is under way, tell the tab how it went, and return why it failed."""
        report = self.on_status
        covers = self._handled
        problem = None
        try:
            snapshot = await self._worker.run(self._take_snapshot, is_quiet=not self._changed.is_set())
            if snapshot is None:
                return None
            await self._worker.run_beside(lambda: self._write(snapshot))
        except (PosableError, OSError) as error:
            problem = str(error)
        if report:
            await report(SaveStatus(covers=covers, exists=self._saved.exists(), problem=problem))
        return problem

    def _take_snapshot(self, *, is_quiet: bool) -> _Snapshot | None:
        """Return None during a drag or a fit, and while a slider moves, as saving would then cost frames."""
        editor = self.controller.editor
        is_sliding = editor.session.history.has_draft and (not is_quiet or editor.sketch is not None)
        if editor.gestures.active or is_sliding:
            return None
        session = editor.session.snapshot()
        return _Snapshot(session, None if session.is_same(self._saved_session) else thumbnail(editor.preview))

    def _write(self, snapshot: _Snapshot) -> None:
        folder = self._library.folder
        model = snapshot.session.model
        if snapshot.thumbnail is None:
            if self._saved.exists():  # its model may have been found in a run, which can change
                self._library.models.keep(model, self.about.title)
            return
        self._saved_session = None  # after a failure, either the old or the new one may be on disk
        folder.prepare()
        self._library.models.keep(model, self.about.title)
        self._saved.write(snapshot.session, self.about, snapshot.thumbnail)
        titles = snapshot.session.titles
        renamed = {name for name, _ in titles.items() ^ self._saved_titles.items()}
        if renamed:
            folder.rename_sliders(model, {name: titles.get(name, "") for name in renamed})
        folder.keep_slider_changes(model, self._saved_sliders, snapshot.session.added_sliders)
        self._saved_sliders = snapshot.session.added_sliders
        self._saved_session = snapshot.session
        self._saved_titles = titles
