"""What a user asks of a run, and what the run then fixes for good."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from posable.core.card import Card
from posable.core.errors import PosableError, first_problem
from posable.core.model import SEED_COUNT
from posable.data.survey import Fit
from posable.training.presets import GeneratorConfig, PresetName, Recipe

RUN_VERSION = 1
_ADDITION_SHARES = (0.04, 0.04)  # of the minutes: the transformer's, and the encoder's
_MOST_ADDITION_MINUTES = 15

Seed = Annotated[int, Field(ge=0, lt=SEED_COUNT)]
AddedLoss = Literal["contrast", "spectral", "slip", "tint"]
AddedLosses = Annotated[tuple[AddedLoss, ...], AfterValidator(lambda names: tuple(sorted(set(names))))]
Checked = TypeVar("Checked", bound=BaseModel)


def validated(kind: type[Checked], **options: object) -> Checked:
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        raise PosableError(f"--{first_problem(error)}.") from error


def check_unchanged(options: BaseModel, stored: Mapping[str, object], run: Path) -> None:
    """The budget may change on resuming; nothing else may."""
    for name, value in options.model_dump(exclude_none=True).items():
        if value != stored[name]:
            raise PosableError(
                f"The run in {run} began with {name} {stored[name]}, not {value}.\n"
                f"Leave out --{name.replace('_', '-')} to resume it, or give --out a new folder."
            )


class Options(BaseModel, frozen=True):
    """The choices that define a run. None means the default or, on resuming, what the run began with."""

    preset: PresetName | None = None
    schedule: Literal["ffhq", "celeba-hq", "afhq"] | None = None
    resolution: Literal[32, 64, 128, 256, 512, 1024] | None = None
    fit: Fit | None = None
    mirror: bool | None = None
    augment: bool | None = None
    without: AddedLosses | None = None
    seed: Seed | None = None


class Budget(BaseModel, frozen=True):
    """Training ends at whichever limit comes first."""

    minutes: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    steps: Annotated[int, Field(gt=0)] | None = None

    def shared(self) -> tuple["Budget", ...]:
        """The parts of the generator, the transformer and the encoder. Each has all the steps."""
        if self.minutes is None:
            return self, self, self
        added = [min(share * self.minutes, _MOST_ADDITION_MINUTES) for share in _ADDITION_SHARES]
        return tuple(Budget(minutes=minutes, steps=self.steps) for minutes in (self.minutes - sum(added), *added))

    def progress(self, step: int, seconds: float, setup_seconds: float) -> float:
        """The share that is spent, after so many steps and seconds of training."""
        by_steps = step / self.steps if self.steps else 0.0
        by_time = seconds / self.training_seconds(setup_seconds) if self.minutes else 0.0
        return min(1.0, max(by_steps, by_time))

    def training_seconds(self, setup_seconds: float) -> float:
        """Setting up counts towards the minutes, but a huge set of pictures may not leave training without time."""
        total = 60 * (self.minutes or float("inf"))
        return total - min(setup_seconds, total / 4)


class RunSettings(BaseModel, frozen=True):
    """The run folder's settings file. See docs/formats.md."""

    version: int = RUN_VERSION
    trains: Literal["generator"] = "generator"
    preset: str
    schedule: str | None
    resolution: int
    fit: Fit
    mirror: bool
    augment: bool = False
    without: AddedLosses = ()
    seed: int
    generator: GeneratorConfig
    recipe: Annotated[Recipe, Field(discriminator="objective")]
    budget: Budget
    data: str
    pictures: int = 0
    fingerprint: str = ""  # of the pictures
    origin: str | None = None  # the SHA-256 of the --from file
    card: Card = Card()  # the licence, the credit, and the history of the model that the run began from
