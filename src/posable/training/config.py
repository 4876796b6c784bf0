"""The resolved settings that a run folder stores for each stage. docs/formats.md describes the files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from posable.core.card import Card
from posable.core.errors import PosableError
from posable.core.identity import ModelIdentity
from posable.training.budget import Budget, TrainState
from posable.training.options import Choices, Fit, GeneratorChoices, Resolution, given_choices

RUN_VERSION = 4


@dataclass(frozen=True)
class SaveSchedule:
    """Says how often a stage saves, and how often a save is validated."""

    seconds: float = 60
    steps: int | None = None
    validate_every: int = 2  # saves; the first and the last are always validated
    first_seconds: float = 10  # without `steps`, a run's first save comes this soon, so that it has samples to show


class StageSettings(Choices, frozen=True):
    """The settings that every stage stores."""

    version: int = RUN_VERSION
    trains: str  # the stage's name
    budget: Budget  # of this stage alone
    finished: TrainState | None = None  # where it last spent its budget; a larger budget goes on from there
    data: str | None = None  # the name of the real pictures, if it uses any
    fingerprint: str | None = None  # of those pictures
    unpacks: bool = False  # whether they include what the tars, videos and animations inside the data hold


class RunSettings(StageSettings, GeneratorChoices, frozen=True):
    """The settings of a generator's stage, and the budgets of the stages that follow it."""

    trains: Literal["generator"] = "generator"
    preset: str
    resolution: Resolution
    augment: bool = False
    data: str
    pictures: int = 0
    subject_coverage: float | None = None  # how much of a training picture the subject covers, if one was found
    cut_off_warning: str | None = None  # if the crop leaves out much of a typical picture
    run_budget: Budget  # of all stages together, as it was asked for
    later_budgets: dict[str, Budget]  # by stage, in the order of training
    family: str
    generator: dict[str, Any]  # the family's configuration
    recipe: str
    hyperparameters: dict[str, Any]  # the recipe's
    origin: str | None = None  # the SHA-256 of the --from file
    card: Card = Card()  # the licence, the credit, and the history of the model that the run began from


class LaterStageSettings(StageSettings, frozen=True):
    """The settings of a stage that adds a network to a finished generator."""

    generator: ModelIdentity
    fit: Fit = "crop"  # of the real pictures in a run of its own


def check_unchanged(options: BaseModel, kind: type[Choices], stored: StageSettings, run: Path) -> None:
    """Raise PosableError if an option of the class `kind` was given and differs from what the run began with."""
    for name, value in given_choices(options, kind).items():
        if value != getattr(stored, name):
            raise PosableError(
                f"The run in {run} began with {name} {getattr(stored, name)}, not {value}.\n"
                f"Leave out --{name.replace('_', '-')} to resume it, or give --out a new folder."
            )
