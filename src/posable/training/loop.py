"""The training loop: budget, seeding, saving and stopping."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.terminal import progress_bar, say
from posable.training.objective import Objective, Step
from posable.training.presets import Cadence
from posable.training.run_folder import Position
from posable.training.settings import Budget


class Job(NamedTuple):
    title: str
    objective: Objective
    budget: Budget
    seed: int
    cadence: Cadence
    save: Callable[[], None]


def make_step(seed: int, number: int, progress: float = 0.0) -> Step:
    (state,) = np.random.SeedSequence([seed, number]).generate_state(1)
    return Step(number, progress, torch.Generator().manual_seed(int(state)))


def run_loop(job: Job, position: Position) -> None:
    """Train until the budget is spent. Ctrl-C and SIGTERM save first, then raise KeyboardInterrupt."""
    began = time.monotonic() - position.seconds
    saved_at, losses = position.seconds, dict[str, Tensor]()

    def progress() -> float:
        return job.budget.progress(position.step, position.seconds, position.setup_seconds)

    def save() -> None:
        if not job.objective.is_finite():
            raise _diverged(position)
        job.save()
        figures = "".join(f", {name} {loss.item():.3g}" for name, loss in losses.items())
        say(f"step {position.step} ({progress():.0%}) saved{figures}")

    with _stop_request() as stop, progress_bar(job.title, 1.0) as advance_bar:
        advance_bar(progress())
        while (spent := progress()) < 1 and not stop.is_set():
            losses = job.objective.advance(make_step(job.seed, position.step, spent))
            losses = {name: loss.detach() for name, loss in losses.items()}
            if not torch.stack([*losses.values()]).isfinite().all():
                raise _diverged(position)
            position.step += 1
            position.seconds = time.monotonic() - began
            advance_bar(progress() - spent)
            on_the_count = job.cadence.steps and position.step % job.cadence.steps == 0
            if (on_the_count or position.seconds - saved_at >= job.cadence.seconds) and progress() < 1:
                save()
                saved_at = position.seconds
        save()
    if stop.is_set():
        say("Stopped. The same command resumes.")
        raise KeyboardInterrupt


def _diverged(position: Position) -> PosableError:
    return PosableError(
        f"Training diverged at step {position.step}; what was saved before is intact.\n"
        "Start from the saved model again, with a new --out and another --seed."
    )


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
