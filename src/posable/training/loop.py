"""The one loop of every trainer: budget, seeding, ranks, saving, going back and stopping."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import torch
from pydantic import BaseModel

from posable.core.devices import keep_freed_memory
from posable.core.errors import PosableError
from posable.core.terminal import progress_bar, say
from posable.training import ranks
from posable.training.keeping import Keeper, Product
from posable.training.objective import Objective, Step, seeded
from posable.training.presets import Cadence
from posable.training.run_folder import Position, RunFolder
from posable.training.settings import Budget

_LOG_ROWS_PER_SAVE = 12


class Job(NamedTuple):
    title: str
    folder: RunFolder
    settings: BaseModel
    objective: Objective
    product: Product
    budget: Budget
    seed: int
    cadence: Cadence


def make_step(seed: int, number: int, progress: float = 0.0, rollbacks: int = 0) -> Step:
    return Step(number, progress, seeded(seed, number, ranks.index(), rollbacks), key=(seed, rollbacks))


def run_job(job: Job, prepare: Callable[[], None] | None, began: float) -> None:
    """Train until the budget is spent. Ctrl-C and SIGTERM save first, then raise KeyboardInterrupt.

    `prepare` sets up a new run's objective, and is None on resuming. `began` is when setting up began.
    """
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):  # every step has the same shapes
        _Loop(job, _start(job, prepare, began)).run()


@contextmanager
def training_mode() -> Iterator[None]:
    """Around a whole run. The caller's random numbers are left alone."""
    keep_freed_memory()
    try:
        with torch.random.fork_rng([]), torch.enable_grad():
            yield
    except torch.OutOfMemoryError as error:
        raise PosableError(
            "The device ran out of memory, and the work cannot be divided further; what was saved is intact.\n"
            "Close other programs on it, or resume with another --device."
        ) from error


def _start(job: Job, prepare: Callable[[], None] | None, began: float) -> Position:
    """A new run saves its start, so that the ranks begin alike, and there is always something to go back to."""
    if prepare is None:
        position = job.folder.restore(job.objective)
        say(f"resuming {f'the {job.folder.stage} ' if job.folder.stage else ''}at step {position.step}")
        ranks.led(lambda: job.folder.write_settings(job.settings))
        return position

    def begin() -> Position:
        job.folder.write_settings(job.settings)
        prepare()
        position = Position(setup_seconds=time.monotonic() - began)
        job.folder.save_start(job.objective, position)
        return position

    position = ranks.led(begin)
    return position if ranks.leads() else job.folder.restore(job.objective)


class _Loop:
    def __init__(self, job: Job, position: Position) -> None:
        self.job, self.position, self.saved = job, position, replace(position)
        self.keeper = Keeper(job.folder, job.title, job.product, job.cadence.review_every)
        self.began, self.logged_at, self.stopping = time.monotonic() - position.seconds, position.seconds, False

    @property
    def progress(self) -> float:
        return self.job.budget.progress(self.position.step, self.position.seconds, self.position.setup_seconds)

    def run(self) -> None:
        ranks.led(lambda: self.keeper.log.rewind(self.position.step))
        with _stop_request() as stop, progress_bar(self.job.title, 1.0, done=self.progress) as advance_bar:
            while True:
                spent = self.progress
                is_sound = spent >= 1 or self._step(stop)
                is_last = self.progress >= 1 or self.stopping
                if is_sound and (is_last or self._is_time_to_save()):
                    is_sound = ranks.led(self._save)
                    self.saved = replace(self.position) if is_sound else self.saved
                if not is_sound:
                    self._go_back()
                advance_bar(self.progress - spent)
                if self.stopping or (is_sound and is_last):
                    break
        # A request may also have come during the last save.
        if self.stopping or any(ranks.gathered(torch.tensor(stop.is_set(), dtype=torch.uint8))):
            say("Stopped. The same command resumes.")
            raise KeyboardInterrupt

    def _step(self, stop: threading.Event) -> bool:
        """Returns whether the losses are finite. The ranks then agree on those, on the time and on stopping."""
        job, position = self.job, self.position
        terms = job.objective.advance(make_step(job.seed, position.step, self.progress, position.rollbacks))
        ours = [*torch.stack([term.detach().float() for term in terms.values()]).tolist(), stop.is_set()]
        everyones = torch.stack(
            ranks.gathered(torch.tensor([*ours, time.monotonic() - self.began], dtype=torch.double))
        )
        *losses, stopping, position.seconds = everyones.mean(0).tolist()
        self.stopping = stopping > 0
        if not everyones.isfinite().all():
            return False
        position.step += 1
        if ranks.leads():
            self.keeper.log.gather(dict(zip(terms, losses, strict=True)))
        if position.seconds - self.logged_at >= job.cadence.seconds / _LOG_ROWS_PER_SAVE:
            ranks.led(lambda: self.keeper.log.write_losses(position))
            self.logged_at = position.seconds
        return True

    def _is_time_to_save(self) -> bool:
        cadence, position = self.job.cadence, self.position
        on_the_count = cadence.steps is not None and position.step % cadence.steps == 0
        return on_the_count or position.seconds - self.saved.seconds >= cadence.seconds

    def _save(self) -> bool:
        """Unless a weight is not finite."""
        if not self.job.objective.is_finite():
            return False
        self.job.folder.save_checkpoint(self.job.objective, self.position)
        self.keeper.keep(self.position, self.progress, in_haste=self.stopping and self.progress < 1)
        return True

    def _go_back(self) -> None:
        """To the checkpoint, to take other steps from it. The time is spent all the same."""
        ranks.led(lambda: self.keeper.note_rollback(self.position.step, self.saved))
        self.job.folder.restore(self.job.objective)
        self.position.step = self.saved.step
        self.position.rollbacks += 1


@contextmanager
def _stop_request() -> Iterator[threading.Event]:
    """Set by Ctrl-C or SIGTERM. A second signal acts as usual, for those who cannot wait for the step."""
    stop = threading.Event()
    # Only the main thread may handle signals.
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) or signal.SIG_DFL for number in signals}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        stop.set()
        restore()

    for number in signals:
        signal.signal(number, request)
    try:
        yield stop
    finally:
        restore()
