"""The training loop: budget, seeding, saving and stopping."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.terminal import progress_bar, say
from posable.data.dataset import Dataset
from posable.training.objective import Objective, Step
from posable.training.presets import PRESETS
from posable.training.run_folder import Position, RunFolder
from posable.training.settings import RunSettings


def make_step(number: int, progress: float, dataset: Dataset, settings: RunSettings, device: torch.device) -> Step:
    (seed,) = np.random.SeedSequence([settings.seed, number]).generate_state(1)
    random = torch.Generator().manual_seed(int(seed))

    def draw(count: int) -> Tensor:
        pixels = torch.from_numpy(dataset.load(torch.randint(len(dataset), (count,), generator=random).tolist()))
        if settings.mirror:
            pixels = torch.where(torch.rand(count, 1, 1, 1, generator=random) < 0.5, pixels.flip(2), pixels)
        return pixels.to(device).permute(0, 3, 1, 2) / 127.5 - 1

    return Step(number, progress, random, draw)


def run_loop(
    objective: Objective, dataset: Dataset, settings: RunSettings, folder: RunFolder, position: Position
) -> None:
    """Train until the budget is spent. Ctrl-C and SIGTERM save first, then raise KeyboardInterrupt."""
    preset = PRESETS[settings.preset]
    began = time.monotonic() - position.seconds
    saved_at, losses = position.seconds, dict[str, Tensor]()

    def progress() -> float:
        return settings.budget.progress(position.step, position.seconds, position.setup_seconds)

    def save() -> None:
        if not objective.is_finite():
            raise _diverged(position)
        folder.save(objective, settings, position)
        figures = "".join(f", {name} {loss.item():.3g}" for name, loss in losses.items())
        say(f"step {position.step} ({progress():.0%}) saved{figures}")

    with _stop_request() as stop, progress_bar("training", 1.0) as advance_bar:
        advance_bar(progress())
        while (spent := progress()) < 1 and not stop.is_set():
            losses = objective.advance(make_step(position.step, spent, dataset, settings, objective.generator.device))
            losses = {name: loss.detach() for name, loss in losses.items()}
            if not torch.stack([*losses.values()]).isfinite().all():
                raise _diverged(position)
            position.step += 1
            position.seconds = time.monotonic() - began
            advance_bar(progress() - spent)
            on_the_count = preset.save_steps and position.step % preset.save_steps == 0
            if (on_the_count or position.seconds - saved_at >= preset.save_seconds) and progress() < 1:
                save()
                saved_at = position.seconds
        save()
    if progress() < 1:
        say("Stopped. The same command resumes.")
        raise KeyboardInterrupt


def _diverged(position: Position) -> PosableError:
    return PosableError(
        f"Training diverged at step {position.step}; what was saved before is intact.\n"
        "Go on from it with --from, a new --out and another --seed."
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
