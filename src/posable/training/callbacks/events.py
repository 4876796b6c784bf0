"""What training tells its callbacks, and how a caller cancels it.

A callback is any function of one event. Events are plain data that can be pickled, so `queue.put` is a callback that
forwards them to another process.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from posable.core.errors import PosableError


@dataclass(frozen=True)
class Notice:
    """A message for the user. A warning that comes during a stage also goes into the log and the report."""

    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class TaskProgress:
    """Work other than training steps, such as reading the pictures, has advanced. `done` ends at `total`."""

    title: str
    done: int
    total: int


@dataclass(frozen=True)
class StageEvent:
    """The fields of every event that comes from a stage."""

    stage: str  # "generator", "transformer" or "encoder"
    step: int
    seconds: float  # of training in this stage, over all the times that it was resumed
    progress: float  # the fraction of the stage's budget that is spent


@dataclass(frozen=True)
class StageStarted(StageEvent):
    """A stage is about to take its first step, or its first step after resuming."""


@dataclass(frozen=True)
class StepTaken(StageEvent):
    """A training step has ended with finite losses."""

    losses: Mapping[str, float]


@dataclass(frozen=True)
class Saved(StageEvent):
    """The checkpoint and the model have been written."""

    model: Path
    sheets: tuple[Path, ...]  # the sample sheets that this save drew
    losses: Mapping[str, float]  # their latest means
    metrics: Mapping[str, float]  # empty unless this save was validated
    seconds_left: float | None  # of this stage, if it can be estimated


@dataclass(frozen=True)
class RolledBack(StageEvent):
    """A loss or weight was not finite at `failed_step`, so the stage goes back to its checkpoint at `step`."""

    failed_step: int


@dataclass(frozen=True)
class StageEnded(StageEvent):
    """A stage that started has stopped, for whatever reason. `progress` is 1 if it spent its budget."""


Event = Notice | TaskProgress | StageStarted | StepTaken | Saved | RolledBack | StageEnded
Callback = Callable[[Event], object]


@runtime_checkable
class CancelToken(Protocol):
    """Anything that says whether to stop, such as a `threading.Event` or a `multiprocessing.Event`."""

    def is_set(self) -> bool: ...


class TrainingCancelledError(PosableError):
    """The cancel token was set. Every step taken is saved, and the same call resumes the run."""

    def __init__(self, message: str = "Training was cancelled. The same call resumes it.") -> None:
        super().__init__(message)
