"""The callback that shows training in a terminal."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from typing import NamedTuple

from posable.core.terminal import progress_bar, say_line
from posable.training.callbacks.events import Event, Notice, Saved, StageEnded, StageStarted, StepTaken, TaskProgress

_YEAR = timedelta(days=365).total_seconds()


class _Bar(NamedTuple):
    closer: ExitStack
    advance: Callable[[float], None]
    done: float


class TerminalProgress:
    """Prints each notice and a line for each save, and draws a progress bar for each stage and long task."""

    def __init__(self) -> None:
        self._bars: dict[str, _Bar] = {}

    def __call__(self, event: Event) -> None:
        match event:
            case Notice():
                say_line(event.text)
            case Saved():
                figures = {**event.losses, **event.metrics}
                say_line(describe_save(event) + "".join(f", {name} {value:.3g}" for name, value in figures.items()))
            case StageStarted() | StepTaken():
                self._show(event.stage, event.progress)
            case StageEnded():
                self._close(event.stage)
            case TaskProgress() if event.done < event.total:
                self._show(event.title, event.done / event.total)
            case TaskProgress():
                self._close(event.title)

    def _show(self, title: str, done: float) -> None:
        if title not in self._bars:
            closer = ExitStack()
            self._bars[title] = _Bar(closer, closer.enter_context(progress_bar(title, 1.0, done)), done)
        bar = self._bars[title]
        bar.advance(done - bar.done)
        self._bars[title] = bar._replace(done=done)

    def _close(self, title: str) -> None:
        if bar := self._bars.pop(title, None):
            bar.closer.close()


def describe_save(save: Saved) -> str:
    """Return a line such as "step 120 (40%) saved, 0:05:58 left"."""
    status = f"step {save.step} ({save.progress:.0%}) saved"
    if save.progress >= 1:
        return f"{status}, done"
    if save.seconds_left is None:
        return status
    if save.seconds_left > _YEAR:
        return f"{status}, more than a year left"
    return f"{status}, {timedelta(seconds=round(save.seconds_left))} left"
