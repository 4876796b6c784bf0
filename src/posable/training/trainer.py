"""The training loop of every stage. It owns the budget, seeding, saving, rollbacks and stopping."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, TypeVar

import torch

from posable.core.devices import is_out_of_memory
from posable.core.errors import PosableError
from posable.training import distributed
from posable.training.budget import TrainState
from posable.training.callbacks.dispatch import emit, is_cancelled, listening
from posable.training.callbacks.events import (
    Callback,
    Event,
    Notice,
    RolledBack,
    StageEnded,
    StageStarted,
    StepTaken,
    TrainingCancelledError,
)
from posable.training.callbacks.health import HealthMonitor
from posable.training.callbacks.metrics import MetricsLog
from posable.training.callbacks.report import ReportWriter
from posable.training.callbacks.snapshots import SnapshotWriter
from posable.training.config import StageSettings
from posable.training.objective import make_step
from posable.training.recipes.spec import Stage
from posable.training.run_folder import StageFiles

_LOG_ROWS_PER_SAVE = 12

Result = TypeVar("Result")


class _UnreadStep(NamedTuple):
    """A step whose losses are still on the device."""

    status: tuple[str, int, float, float]
    names: list[str]
    losses: torch.Tensor


@contextmanager
def training_mode() -> Iterator[None]:
    """Enable gradients for a whole run, restore the caller's random state after it, and explain a lack of memory."""
    try:
        with torch.random.fork_rng([]), torch.enable_grad():
            yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise PosableError(
            "The device ran out of memory, and the work cannot be divided further; what was saved is intact.\n"
            "Close other programs on it, or resume with another --device."
        ) from error


class Trainer:
    """Trains one stage from `state` until its budget is spent."""

    def __init__(self, stage: Stage, settings: StageSettings, files: StageFiles, state: TrainState) -> None:
        self.objective = stage.objective
        self.settings = settings
        self._saves = stage.saves
        self._files = files
        self._state = state
        self._saved = replace(state)
        self._began = time.monotonic() - state.seconds
        self._is_interrupted = False
        self._is_cancelled = False
        self._unread: list[_UnreadStep] = []
        self._seconds_per_row = stage.saves.seconds / _LOG_ROWS_PER_SAVE
        log = MetricsLog(files.folder.path, files.stage, self._seconds_per_row)
        self._snapshots = SnapshotWriter(files, stage.outputs, log, stage.saves.validate_every)
        report = ReportWriter(files.folder, log, stage.outputs.generator)
        self._callbacks: list[Callback] = [log, HealthMonitor(stage.outputs, log), report]

    def run(self) -> None:
        """Run the loop. A request to stop saves first.

        Ctrl-C and SIGTERM then raise KeyboardInterrupt, and the cancel token raises TrainingCancelledError.
        """
        with listening(self._callbacks if distributed.is_rank0() else []), _catching_signals() as interrupt:
            try:
                self._emit(StageStarted(*self._status()))
                self._loop(interrupt)
            finally:
                emit(StageEnded(*self._status()))
        self._exchange([], interrupt)  # a request may also have come during the last save
        if self._is_interrupted:
            emit(Notice("Stopped. The same command resumes."))
            raise KeyboardInterrupt
        if self._is_cancelled:
            raise TrainingCancelledError

    @property
    def _progress(self) -> float:
        return self.settings.budget.progress(self._state)

    @property
    def _is_stopping(self) -> bool:
        return self._is_interrupted or self._is_cancelled

    @property
    def _is_last(self) -> bool:
        return self._progress >= 1 or self._is_stopping

    def _loop(self, interrupt: threading.Event) -> None:
        while True:
            if self._progress < 1:
                self._step(interrupt)
            is_finite = self._read_losses() if self._is_time_to_read() else True
            is_last = self._is_last
            if is_finite and (is_last or self._is_time_to_save()):
                is_finite = self._on_rank0(self._save)
                if is_finite:
                    self._saved = replace(self._state)
            if not is_finite:
                self._roll_back()
            if self._is_stopping or (is_finite and is_last):
                return

    def _step(self, interrupt: threading.Event) -> None:
        state = self._state
        terms = self.objective.train_step(make_step(self.settings.seed, state.step, self._progress, state.rollbacks))
        (state.seconds,) = self._exchange([time.monotonic() - self._began], interrupt).tolist()
        state.step += 1
        self._unread.append(_UnreadStep(self._status(), list(terms), torch.stack([*terms.values()]).detach().float()))

    def _is_time_to_read(self) -> bool:
        """Reading a loss waits for a GPU, which then idles. So there they are read once for each row of the log."""
        if not self._unread:
            return False
        (_, _, oldest_seconds, _), _, losses = self._unread[0]
        is_row_due = self._state.seconds - oldest_seconds >= self._seconds_per_row
        return losses.is_cpu or is_row_due or self._is_last or self._is_time_to_save()

    def _read_losses(self) -> bool:
        """Report the unread steps and return True, unless one has a loss that is not finite on some rank."""
        steps, self._unread = self._unread, []
        means = torch.cat([each.losses for each in steps]).cpu()
        distributed.all_reduce_mean([means])
        for (status, names, _), losses in zip(steps, means.split([len(each.names) for each in steps]), strict=True):
            if not losses.isfinite().all():
                self._state.step = status[1] - 1
                return False
            self._emit(StepTaken(*status, losses=dict(zip(names, losses.tolist(), strict=True))))
        return True

    def _exchange(self, values: list[float], interrupt: threading.Event) -> torch.Tensor:
        """Return the values' means over the ranks. The same exchange tells every rank of any request to stop."""
        ours = torch.tensor([interrupt.is_set(), is_cancelled(), *values], dtype=torch.double)
        means = torch.stack(distributed.all_gather(ours)).mean(0)
        self._is_interrupted |= bool(means[0])
        self._is_cancelled |= bool(means[1])
        return means[2:]

    def _is_time_to_save(self) -> bool:
        saves = self._saves
        if saves.steps is not None and self._state.step % saves.steps == 0:
            return True
        awaits_samples = self._files.is_first and not self._saved.step and saves.steps is None
        return self._state.seconds - self._saved.seconds >= (saves.first_seconds if awaits_samples else saves.seconds)

    def _save(self) -> bool:
        """Write the checkpoint and the outputs and return True, unless a weight is not finite."""
        if not self.objective.is_finite():
            return False
        is_finished = self._progress >= 1
        self._files.save(self.objective, self._state)
        self._snapshots.write(self._state, self._progress, is_stopping=self._is_stopping and not is_finished)
        if is_finished:
            self._files.write_settings(self.settings.model_copy(update={"finished": self._state}))
        return True

    def _roll_back(self) -> None:
        """Restore the checkpoint and change the seed of the steps that follow. The time stays spent."""
        failed_step = self._state.step
        self._state.step = self._saved.step
        self._state.rollbacks += 1
        self._emit(RolledBack(*self._status(), failed_step=failed_step))
        self._files.restore(self.objective)

    def _status(self) -> tuple[str, int, float, float]:
        return self._files.stage, self._state.step, self._state.seconds, self._progress

    def _emit(self, event: Event) -> None:
        """Emit an event on rank 0, so that an error from a callback, such as a full disk, stops every rank."""
        self._on_rank0(lambda: emit(event))

    def _on_rank0(self, work: Callable[[], Result]) -> Result:
        """Run work that calls the callbacks. If one of them cancels, every rank learns it before the next step."""
        result, has_cancelled = distributed.run_on_rank0(lambda: (work(), is_cancelled()))
        self._is_cancelled |= has_cancelled
        return result


@contextmanager
def _catching_signals() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C or SIGTERM sets. A second signal acts as usual, for those who cannot wait."""
    interrupt = threading.Event()
    # Only the main thread may handle signals.
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) or signal.SIG_DFL for number in signals}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        interrupt.set()
        restore()

    for number in signals:
        signal.signal(number, request)
    try:
        yield interrupt
    finally:
        restore()
