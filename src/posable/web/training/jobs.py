"""The editor's side of training: it checks a job's data, and starts, watches and stops its process."""

import asyncio
import json
import re
import secrets
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import filelock

from posable.core.errors import PosableError
from posable.core.files import MODEL_NAME, make_private_folder, replacing
from posable.web.disk import delete_locked_folder, require_room, safe_name
from posable.web.protocol import replies
from posable.web.training.job import Job, Order, Survey

_JOB_ID = re.compile(r"[0-9a-f]{32}")
_PYTHON = sys.executable, "-P", "-m"  # -P keeps the current folder's files from being imported
_MOST_REASONS = 100
_POLL_SECONDS = 0.1
_REFUSED = 2  # the exit code of a command that explains a mistake on standard error


class TrainingJobs:
    """Holds the jobs in one folder. One trains at a time, in a process of its own, whether or not a tab is open."""

    def __init__(self, folder: Path, options: Mapping[str, object]) -> None:
        """`options` are further keywords of `posable.train`, such as the device."""
        self._folder = folder.absolute()
        self._options = options
        self._processes: dict[str, Process] = {}  # by the jobs' ids
        self._watchers: set[asyncio.Task[None]] = set()
        self._uploads: dict[asyncio.Task[object], str] = {}  # the job's id for each request that is writing its data
        self._changing = asyncio.Lock()
        self._is_ending = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Resume what was training when the editor last ended. When the context ends, let it save and pause."""
        for job in self.all():
            if job.wanted.exists():
                with suppress(PosableError):
                    await self._launch(job)
        try:
            yield
        finally:
            self._is_ending = True
            for process in self._processes.values():
                assert process.stdin is not None
                process.stdin.close()
            await asyncio.gather(*self._watchers)

    def all(self) -> list[Job]:
        return [Job(folder) for folder in self._folder.glob("*/") if _JOB_ID.fullmatch(folder.name)]

    def find(self, job_id: str) -> Job:
        if not _JOB_ID.fullmatch(job_id) or not (job := Job(self._folder / job_id)).exists():
            raise PosableError("That run is no longer in Library.")
        return job

    def create(self, title: str, size: int) -> Job:
        """Begin a job for files that will come one by one, and that hold `size` bytes in all."""
        order = Order(title=safe_name(title), size=size)
        job = Job(self._folder / secrets.token_hex(16))
        require_room(self._folder, size, title)
        try:
            make_private_folder(job.folder)
        except OSError as error:
            raise PosableError(f"Cannot keep a run in {self._folder}: {error.strerror}.") from error
        job.write(order)
        return job

    def describe(self, job: Job) -> replies.Run:
        is_wanted = job.wanted.exists()  # first, as the process writes its last status before it removes this
        order = job.order()
        status = job.status()
        state: replies.RunState = "new"
        if is_wanted:
            state = "training"
        elif job.id in self._processes:
            state = "stopping"
        elif order.minutes:
            state = "finished" if status.is_finished else "stopped"
        return replies.Run(
            id=job.id,
            state=state,
            folder=str(job.run).encode(errors="replace").decode(),
            has_model=(job.run / MODEL_NAME).exists(),
            problem=job.upload_problem() or status.problem,
            **order.model_dump(exclude={"version", "size"}),
            **status.model_dump(exclude={"is_finished", "problem"}),
        )

    @asynccontextmanager
    async def receiving(self, job: Job, name: str) -> AsyncIterator[Path]:
        """Yield where an uploaded file goes. `name` is its path in a dropped folder, or empty for a lone file.

        The task that is in this context is cancelled if the job is deleted.
        """
        async with self._changing:
            _refuse_if_started(self.find(job.id))
        task = asyncio.current_task()
        assert task is not None
        self._uploads[task] = job.id
        try:
            yield job.data.joinpath(*map(safe_name, name.split("/"))) if name else job.data
        finally:
            del self._uploads[task]

    async def check(self, job: Job, fit: str, is_awaited: Callable[[], bool]) -> None:
        """Find out what training would use and skip, and draw what it would see, by running `posable check`.

        It gives up, and changes nothing, once `is_awaited` says that the page has cancelled it.
        """
        _refuse_if_started(job)
        if problem := await asyncio.to_thread(job.upload_problem):
            raise PosableError(problem)
        arguments = "check", job.data, f"--fit={fit}", "--json", "--sheet", job.sheet, "--overwrite"
        process = await asyncio.create_subprocess_exec(*_PYTHON, "posable", *arguments, stdout=PIPE, stderr=PIPE)
        reading = asyncio.ensure_future(process.communicate())
        try:
            while not reading.done() and is_awaited():
                await asyncio.wait([reading], timeout=_POLL_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        output, errors = await reading
        if not is_awaited():
            return
        if process.returncode not in (0, _REFUSED):
            raise PosableError("Reading the pictures ended unexpectedly, perhaps for lack of memory. Try fewer.")
        refusal = job.for_page(errors.decode(errors="replace"))
        if not output:
            raise PosableError(refusal)
        found = json.loads(output)
        way_out = "" if fit == "subject" else " Set Framing to crop to the subject."
        notes = [job.for_page(found["warning"]) + way_out] if "warning" in found else []
        if process.returncode == _REFUSED:
            notes.append(refusal)
        if clips := found.get("videos"):
            kept, frames = (sum(clip[key] for clip in clips) for key in ("kept", "frames"))
            notes.append(f"{kept} of {frames} video frames are used. Near-duplicates are left out.")
        reasons = [each["reason"].encode(errors="replace").decode() for each in found["skipped"][:_MOST_REASONS]]
        survey = Survey(pictures=found["images"], skipped=len(found["skipped"]), reasons=reasons, notes=notes)
        _refuse_if_started(self.find(job.id))
        job.write(job.order().model_copy(update={"fit": fit, "survey": survey}))

    async def start(self, job: Job, minutes: float, *, mirror: bool) -> None:
        """Start or resume a job, with this many more minutes. `mirror` counts only the first time."""
        async with self._changing:
            busy = next((each for each in self.all() if each.wanted.exists() or each.id in self._processes), None)
            if busy:
                raise PosableError(f"{busy.order().title} is training, and one run trains at a time. Stop it first.")
            order = job.order()
            if not order.survey or not order.survey.pictures or not order.minutes + minutes:
                raise PosableError("Training needs usable pictures, and some minutes.")
            mirror = order.mirror if order.minutes else mirror
            job.write(order.model_copy(update={"minutes": order.minutes + minutes, "mirror": mirror}))
            status = job.status()
            left = 0 if status.is_finished else status.seconds_left or 60 * order.minutes
            job.write(status.model_copy(update={"seconds_left": left + 60 * minutes}))
            await self._launch(job)

    def stop(self, job: Job) -> None:
        job.wanted.unlink(missing_ok=True)

    async def delete(self, job: Job) -> None:
        """Delete a job with its data and its run folder, unless it is training."""
        async with self._changing:
            if uploads := [task for task, job_id in self._uploads.items() if job_id == job.id]:
                for task in uploads:
                    task.cancel()
                await asyncio.wait(uploads)  # until their files are closed
            await asyncio.to_thread(self._delete_folder, self.find(job.id))

    def _delete_folder(self, job: Job) -> None:
        with suppress(filelock.Timeout), filelock.FileLock(job.lock, timeout=0) as lock:
            if not job.wanted.exists() and job.id not in self._processes:
                delete_locked_folder(lock, job.order_file)
                return
        raise PosableError("That run is training. Stop it first.")

    async def _launch(self, job: Job) -> None:
        job.write(job.status().model_copy(update={"activity": "Starting", "problem": None, "is_finished": False}))
        with replacing(job.wanted):
            pass
        with job.errors.open("wb") as errors:
            process = await asyncio.create_subprocess_exec(
                *(*_PYTHON, "posable.cli.train_job", job.folder, json.dumps(self._options)),
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=errors,
                start_new_session=True,  # so that Ctrl-C reaches the editor alone
            )
        self._processes[job.id] = process
        watcher = asyncio.create_task(self._watch(job, process))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)

    async def _watch(self, job: Job, process: Process) -> None:
        """Wait for a job's process to end. If it crashed, say so, and do not resume the job unasked."""
        if await process.wait() and not self._is_ending:
            problem = f"Training ended unexpectedly, perhaps for lack of memory. {job.errors} may say why."
            with suppress(PosableError):
                job.write(job.status().model_copy(update={"problem": problem}))
            self.stop(job)
        del self._processes[job.id]


def _refuse_if_started(job: Job) -> None:
    if job.order().minutes:
        raise PosableError("A run's pictures cannot change once it has started. Begin another.")
