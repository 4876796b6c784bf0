"""How long a stage may train, and how much of that it has spent."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

# A budget beyond these bounds means "at once" or "until stopped". Clamping it keeps all arithmetic on it finite.
_LEAST_MINUTES = 1e-9
_MOST_MINUTES = 1e18
_MOST_STEPS = 10**18

_clamp_minutes = AfterValidator(lambda minutes: min(max(minutes, _LEAST_MINUTES), _MOST_MINUTES))
Minutes = Annotated[float, Field(gt=0, allow_inf_nan=False), _clamp_minutes]
Steps = Annotated[int, Field(gt=0), AfterValidator(lambda steps: min(steps, _MOST_STEPS))]


@dataclass
class TrainState:
    """The counters of one stage, which its checkpoint stores beside the weights."""

    step: int = 0
    seconds: float = 0.0
    setup_seconds: float = 0.0
    rollbacks: int = 0  # part of each step's seed, so that the steps after a rollback get other random numbers

    @property
    def minutes(self) -> float:
        return round((self.seconds + self.setup_seconds) / 60, 2)


class Budget(BaseModel, frozen=True):
    """A limit on minutes, on steps or on both. Training ends at whichever comes first."""

    minutes: Minutes | None = Field(default=None, description="The time for the whole run. Default: the preset's.")
    steps: Steps | None = Field(
        default=None, description="The number of steps for each stage. With --minutes, whichever ends first."
    )

    def progress(self, state: TrainState) -> float:
        """Return the fraction of the budget that is spent, from 0 to 1."""
        by_steps = state.step / self.steps if self.steps else 0.0
        by_time = state.seconds / self.training_seconds(state.setup_seconds) if self.minutes else 0.0
        return min(1.0, max(by_steps, by_time))

    def is_spent(self, state: TrainState) -> bool:
        return self.progress(state) >= 1

    def training_seconds(self, setup_seconds: float) -> float:
        """Return the time left for training steps. Setting up counts towards the minutes, but leaves a quarter."""
        total = 60 * (self.minutes or math.inf)
        return total - min(setup_seconds, 0.75 * total)
