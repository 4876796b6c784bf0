"""The process that trains one of the editor's jobs: `python -m posable.cli.train_job FOLDER OPTIONS`.

It saves and stops when the user no longer wants the job, or when its standard input closes because the editor ended.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock

from posable.core.errors import PosableError
from posable.core.files import RUN_SETTINGS_NAME
from posable.training.callbacks import events
from posable.training.verdict import pose_verdict
from posable.web.training.job import Job

_REPORT_SECONDS = 0.5
_MOST_WARNINGS = 6
_NICENESS = 5  # so that the editor stays quick
_ACTIVITIES = {
    "generator": "Learning to draw",
    "transformer": "Learning to follow drags",
    "encoder": "Learning to read photos",
}


class StopRequest:
    """The cancel token of a job."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._input_reader = threading.Thread(target=os.read, args=(_take_standard_input(), 1), daemon=True)
        self._input_reader.start()

    def is_set(self) -> bool:
        return not self._input_reader.is_alive() or not self._job.wanted.exists()


def _take_standard_input() -> int:
    """Move standard input to a descriptor of its own, which is returned, and put the null device in its place.

    On Windows, whatever looks at a pipe waits for as long as a thread is reading it. NumPy's libraries look at
    standard input when they load, and so does each Python that inherits it.
    """
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as null:
        os.dup2(null.fileno(), 0)
    return pipe


class StatusWriter:
    """The callback that keeps a job's status file current."""

    def __init__(self, job: Job) -> None:
        self.status = job.status()
        self._job = job
        self._stage_seconds: dict[str, float] = {}  # each stage's budget, in the order in which they run
        self._written = 0.0

    def __call__(self, event: events.Event) -> None:
        status = self.status
        match event:
            case events.Notice(is_warning=True):
                warnings = dict.fromkeys([*status.warnings, self._job.for_page(event.text)])  # resuming repeats some
                status.warnings = [*warnings][-_MOST_WARNINGS:]
            case events.TaskProgress():
                status.activity = f"{event.title.capitalize()}: {event.done} of {event.total}"
            case events.StageStarted() | events.StepTaken() | events.Saved():  # a save ends the tasks that it began
                if isinstance(event, events.Saved) and event.stage == "generator" and event.sheets:
                    status.sampled_step = event.step
                if event.stage == "generator":
                    self._update_verdict(event)
                status.activity = f"{_ACTIVITIES.get(event.stage, 'Training')}: step {event.step}"
                status.seconds_left = self._seconds_left(event)
        is_routine = isinstance(event, events.StepTaken | events.TaskProgress)
        if not is_routine or time.monotonic() - self._written > _REPORT_SECONDS:
            self._job.write(status)
            self._written = time.monotonic()

    def _update_verdict(self, event: events.StageEvent) -> None:
        """Keep the verdict on a finished generator, and withdraw it when that trains further."""
        status = self.status
        if isinstance(event, events.StageStarted):
            status.warnings = [warning for warning in status.warnings if warning != status.verdict]
            status.verdict = None
        elif isinstance(event, events.Saved) and event.progress >= 1 and (verdict := pose_verdict(event.metrics)):
            status.verdict = verdict.text

    def _seconds_left(self, event: events.StageEvent) -> float:
        """Return what is left of this stage's minutes, plus those of the stages after it."""
        self._stage_seconds = self._stage_seconds or _stage_seconds(self._job.run)
        this, *later = [*self._stage_seconds.values()][[*self._stage_seconds].index(event.stage) :]
        return this * (1 - event.progress) + sum(later)


def _stage_seconds(run: Path) -> dict[str, float]:
    from posable.training.config import RunSettings

    settings = RunSettings.model_validate_json((run / RUN_SETTINGS_NAME).read_bytes())
    budgets = {"generator": settings.budget, **settings.later_budgets}
    return {stage: 60 * (budget.minutes or 0) for stage, budget in budgets.items()}


def train_job(job: Job, options: dict[str, Any]) -> None:
    """Train until the job is finished, fails or is stopped. `options` are further keywords of `posable.train`."""
    cancel = StopRequest(job)
    lock = filelock.FileLock(job.lock, timeout=_REPORT_SECONDS)
    while not lock.is_locked and not cancel.is_set():  # the last editor's process may still be saving
        with suppress(filelock.Timeout):
            lock.acquire()
    if cancel.is_set():
        return

    from posable.training.api import train  # only now, as torch takes seconds and much memory

    order = job.order()
    writer = StatusWriter(job)
    choices = order.model_dump(include={"minutes", "fit", "mirror"})
    try:
        train(job.data, job.run, **choices, **options, callbacks=[writer], cancel=cancel)
        writer.status.is_finished = True
    except events.TrainingCancelledError:
        return
    except PosableError as error:
        writer.status.problem = job.for_page(str(error))
    job.write(writer.status)
    job.wanted.unlink(missing_ok=True)


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(_NICENESS)
    train_job(Job(Path(sys.argv[1])), json.loads(sys.argv[2]))
