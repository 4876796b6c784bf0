"""What can go wrong while nobody is looking: divergence, samples that all look alike, and learning nothing."""

from collections.abc import Sequence
from pathlib import Path

from posable.core.errors import PosableError

MOST_ROLLBACKS = 3
_COLLAPSED, _VARIED = 0.35, 0.5  # of the training pictures' variety
_UNLEARNED = 0.9  # a transformer that answers nothing has an error of about 1


class Watchdog:
    def __init__(self, best: Path | None) -> None:
        """`best` is where a generator's best model is kept."""
        self._best, self._failures, self._failed_at = best, 0, -1

    def diverged(self, step: int, saved_step: int) -> str:
        """What to say on going back to the checkpoint. Failures count until a checkpoint lies beyond them all."""
        self._failures = 1 if saved_step > self._failed_at else self._failures + 1
        self._failed_at = max(self._failed_at, step)
        if self._failures > MOST_ROLLBACKS:
            raise PosableError(
                f"Training diverged at step {step}, also after going back {MOST_ROLLBACKS} times; what was saved is "
                f"intact.\nStart again with {self._way_on()}a new --out and another --seed."
            )
        return (
            f"A loss or weight was not a finite number at step {step}. Going back to step {saved_step} with other "
            f"random numbers ({self._failures} of {MOST_ROLLBACKS})."
        )

    def about_variety(self, varieties: Sequence[float], *, last: bool) -> str | None:
        """What to say when it has just fallen away, or is low in the end. A young generator has none yet."""
        *earlier, latest = varieties
        decided = [variety for variety in earlier if not _COLLAPSED <= variety < _VARIED]
        if latest >= _COLLAPSED:
            return None
        if max(decided if last else decided[-1:], default=0) >= _VARIED:
            return (
                f"The samples are collapsing into a few pictures: they have {latest:.0%} of the variety of yours, and "
                f"had {max(earlier):.0%}.\nIf that lasts, start again with {self._way_on()}a new --out, "
                "and more pictures or --augment."
            )
        if last:
            return f"The samples look much alike, with {latest:.0%} of the variety of your pictures. Train for longer."
        return None

    def about_transformer(self, held_out_error: float) -> str | None:
        """At the end of its run."""
        if held_out_error < _UNLEARNED:
            return None
        return (
            "The transformer has learned next to nothing; drags will rely on the solver.\n"
            "Train it for longer. If that does not help, the generator's poses repaint things instead of moving them."
        )

    def _way_on(self) -> str:
        return f"--from {self._best}, " if self._best and self._best.exists() else ""
