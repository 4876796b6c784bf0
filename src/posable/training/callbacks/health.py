"""The callback that warns of divergence and of bad validation metrics, and ends a run that keeps diverging."""

from collections.abc import Sequence
from pathlib import Path

from posable.core.errors import PosableError
from posable.training.callbacks.dispatch import emit
from posable.training.callbacks.events import Event, Notice, RolledBack, Saved, StageStarted
from posable.training.callbacks.metrics import MetricsLog
from posable.training.recipes.spec import StageOutputs
from posable.training.verdict import pose_verdict

MOST_ROLLBACKS = 3

# Fractions of the training pictures' variety.
_COLLAPSED = 0.35
_VARIED = 0.5


class HealthMonitor:
    """Runs a stage's checks after each validation, and counts its rollbacks."""

    def __init__(self, outputs: StageOutputs, log: MetricsLog) -> None:
        self._outputs = outputs
        self._log = log
        self._failures = 0
        self._failed_at = -1

    def __call__(self, event: Event) -> None:
        match event:
            case StageStarted():
                for text in self._outputs.warnings:
                    self._log.note(text)
            case RolledBack():
                self._count_rollback(event)
            case Saved():
                for name in self._outputs.checks.keys() & event.metrics.keys():
                    history = list(self._log.series(name).values())
                    if warning := self._outputs.checks[name](history, event.progress >= 1):
                        emit(Notice(warning, is_warning=True))
                if event.progress >= 1 and (verdict := pose_verdict(event.metrics)):
                    emit(verdict)

    def _count_rollback(self, rollback: RolledBack) -> None:
        """Warn of a rollback, or raise PosableError after too many. The count restarts once a save passes them all."""
        self._failures = 1 if rollback.step > self._failed_at else self._failures + 1
        self._failed_at = max(self._failed_at, rollback.failed_step)
        if self._failures > MOST_ROLLBACKS:
            message = (
                f"Training diverged at step {rollback.failed_step}, also after going back {MOST_ROLLBACKS} times; what "
                f"was saved is intact.\nStart again with {_from_option(self._outputs.restart_from)}a new --out and "
                "another --seed."
            )
            self._log.note(message)
            raise PosableError(message)
        warning = (
            f"A loss or weight was not a finite number at step {rollback.failed_step}. Going back to step "
            f"{rollback.step} with other random numbers ({self._failures} of {MOST_ROLLBACKS})."
        )
        emit(Notice(warning, is_warning=True))


def check_mode_collapse(best: Path, varieties: Sequence[float], is_last: bool) -> str | None:
    """Return a warning if the samples' variety has just collapsed, or is low at the end of the run.

    A young generator has no variety yet, so a low value counts as a collapse only after a high one.
    """
    *earlier, latest = varieties
    if latest >= _COLLAPSED:
        return None
    decided = [variety for variety in earlier if not _COLLAPSED <= variety < _VARIED]
    if max(decided if is_last else decided[-1:], default=0) >= _VARIED:
        return (
            f"The samples are collapsing into a few pictures: they have {latest:.0%} of the variety of yours, and "
            f"had {max(earlier):.0%}.\nIf that lasts, start again with {_from_option(best)}a new --out, "
            "and more pictures or --augment."
        )
    if is_last:
        return f"The samples look much alike, with {latest:.0%} of the variety of your pictures. Train for longer."
    return None


def _from_option(model: Path | None) -> str:
    return f"--from {model}, " if model and model.exists() else ""
