"""The state that all tabs share: the Library, the work that is open, the training jobs and the worker thread."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from posable.core.errors import PosableError
from posable.core.identity import identity_of
from posable.core.model import Model
from posable.edit.session.files import opened_session
from posable.edit.session.model_store import ModelStore
from posable.edit.session.unpacking import StoredSession
from posable.editor import Editor
from posable.photo.finding import finder_for
from posable.pose.cost import is_large
from posable.pose.space import measure_pose_space
from posable.web.controller import EditorController
from posable.web.left_jobs import LeftJobs
from posable.web.library import Library
from posable.web.open_work import OpenWork
from posable.web.previews import thumbnail
from posable.web.saved_session import About, SavedSession
from posable.web.training.jobs import TrainingJobs
from posable.web.work_folder import WorkFolder, is_work_id
from posable.web.worker import Worker

MISSING_WORK = "The work that this address names is not in Library. It was deleted, or is kept in another folder."
_RELOAD_SECONDS = 2  # a tab that reloads has closed its old socket by then

OnProgress = Callable[[float], Awaitable[None]]  # gets the fraction of a model's one-time measurements that is done


async def _ignore_progress(_: float) -> None:
    """Stand in for a tab, where there is none to tell."""


class AppState:
    """Opens work for tabs, and holds each piece in `open_work` until its tab has gone and it is saved."""

    def __init__(
        self,
        folder: WorkFolder,
        model: Model,
        *,
        load: Callable[[Path], Model],
        first_editor: Callable[[Model], Editor],
        training_options: Mapping[str, object] | None = None,
    ) -> None:
        """A new tab begins with `first_editor(model)`. `load` opens the Library's other models.

        `training_options` are keywords of `posable.train`, for the runs that are begun in the page.
        """
        self.training = TrainingJobs(folder.runs, training_options or {})
        self.library = Library(folder, ModelStore(folder.models, load))
        self.worker = Worker(is_exclusive=model.generator.mean_latent().is_mps)
        self.open_work: dict[str, OpenWork] = {}  # by id
        self._left_jobs = LeftJobs(folder.path)
        self._first_model = model
        self._first_key = self.library.models.offer(model)
        self._first_editor = first_editor
        self._preparing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by the models' keys
        self._autosaves: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Check the first model. When the context ends, save all the work that is still open."""
        with self.worker:
            await self.worker.run(self._first_editor, self._first_model)  # which refuses a wrong seed or class
            if not is_large(self._first_model.generator):
                await self.worker.run(finder_for, self._first_model.generator)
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

    async def open(
        self, work_id: str | None, model_key: str | None, on_progress: OnProgress, *, is_new: bool
    ) -> tuple[OpenWork, list[str]]:
        """Attach a tab to the work that it names, or else to new work on the model that it names or the first one.

        `is_new` says that the work may never have been saved. The list says why the tab did not get what it named.
        """
        problems = []
        if work_id:
            try:
                if work := await self._reopen(work_id, on_progress, is_new=is_new):
                    return work, []
                if not is_new:
                    problems.append(MISSING_WORK)
            except PosableError as error:
                problems.append(str(error))
        key = model_key or self._first_key
        try:
            editor = await self._new_editor(key, on_progress)
        except PosableError as error:
            problems = problems or [str(error)]
            key = self._first_key
            editor = await self._new_editor(key, on_progress)
        about = await self.worker.run(self._about, key, editor)
        if not work_id or problems or not is_work_id(work_id) or work_id in self.open_work:
            work_id = _new_work_id()
        return self._hold(editor, about, self.library.folder.saved_session(work_id)), problems

    async def add_session(self, file: Path, name: str) -> str:
        """Keep an uploaded session file as a new piece of work, and return the work's id."""
        with opened_session(file, name) as stored:
            editor, about = await self._resume(stored, None, _ignore_progress)

        def keep() -> str:
            self.library.folder.prepare()
            self.library.models.keep(editor.model, about.title)
            saved = self.library.folder.saved_session(_new_work_id())
            try:
                saved.write(editor.session, about, thumbnail(editor.preview))
            finally:
                saved.unlock()
            return saved.id

        return await self.worker.run(keep)

    async def wait_until_left(self, work_id: str) -> None:
        """Wait for a tab that is leaving this work to have left it. One that stays is not waited for long."""
        if held := self.open_work.get(work_id):
            with suppress(TimeoutError):
                await asyncio.wait_for(held.socket_closed.wait(), _RELOAD_SECONDS)
                await held.detached.wait()

    async def _reopen(self, work_id: str, on_progress: OnProgress, *, is_new: bool) -> OpenWork | None:
        """Return the work from memory or from disk, a copy of it if another tab has it, or None if there is none."""
        await self.wait_until_left(work_id)
        if held := self.open_work.get(work_id):
            if held.detached.is_set():
                held.attach()
                return held
            editor = await self.worker.run(lambda: Editor.resume(None, held.controller.editor.session.snapshot()))
            return self._hold_copy(editor, held.about, is_unsaved=not is_new)
        if not is_work_id(work_id) or not (saved := self.library.folder.saved_session(work_id)).exists():
            return None
        is_free = False
        with suppress(PosableError):  # work in a read-only folder opens as a copy
            is_free = saved.try_lock()
        try:
            key = label.model if (label := saved.about()) else None
            editor, about = await self._resume(saved.read(), key, on_progress)
            await self.worker.run(self.library.folder.add_kept_sliders, editor.session)
        except BaseException:
            saved.unlock()
            raise
        return self._hold(editor, about, saved) if is_free else self._hold_copy(editor, about, is_unsaved=True)

    def _hold_copy(self, editor: Editor, about: About, *, is_unsaved: bool) -> OpenWork:
        return self._hold(editor, about, self.library.folder.saved_session(_new_work_id()), is_unsaved=is_unsaved)

    def _hold(self, editor: Editor, about: About, saved: SavedSession, *, is_unsaved: bool = False) -> OpenWork:
        controller = EditorController(editor, saved.id, self._left_jobs)
        work = OpenWork(controller, about, saved, self.library, self.worker, is_unsaved=is_unsaved)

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

    async def _prepared_model(self, key: str, on_progress: OnProgress) -> Model:
        """Open a model and make its one-time measurements, in small pieces so that other tabs get their turns."""
        model = await self.worker.run(self.library.models.open, key)
        async with self._preparing[key]:
            steps = measure_pose_space(model.generator)
            while (fraction := await self.worker.run(lambda: next(steps, None))) is not None:
                await on_progress(fraction)
        return model

    async def _new_editor(self, key: str, on_progress: OnProgress) -> Editor:
        model = await self._prepared_model(key, on_progress)
        editor = await self.worker.run(self._first_editor if key == self._first_key else Editor, model)
        await self.worker.run(self.library.folder.add_kept_sliders, editor.session)
        return editor

    async def _resume(self, stored: StoredSession, prefer: str | None, on_progress: OnProgress) -> tuple[Editor, About]:
        key = await self.worker.run(stored.find_model, self.library.models, prefer)
        model = await self._prepared_model(key, on_progress)
        editor = await self.worker.run(lambda: Editor.resume(model, stored.unpack(model)))
        return editor, await self.worker.run(self._about, key, editor)

    def _about(self, key: str, editor: Editor) -> About:
        digest = identity_of(editor.model.generator).picture
        return About(model=key, title=self.library.models.title(key), digest=digest)


def _new_work_id() -> str:
    return secrets.token_hex(16)
