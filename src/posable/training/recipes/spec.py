"""What a recipe declares. docs/training.md, "Adding a recipe", has an example.

A `Recipe` trains a generator. A `StageRecipe` adds a network to a finished one. Both end up as a `Stage`, which is
all that the trainer knows of them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from PIL import Image
from pydantic import BaseModel
from torch import Tensor

from posable.core.devices import Placement
from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.core.model import Model
from posable.models.generators.families import FAMILIES
from posable.training.budget import Budget, TrainState
from posable.training.config import LaterStageSettings, SaveSchedule
from posable.training.objective import GeneratorObjective, Objective, RealSampler
from posable.training.options import Choices
from posable.training.pictures import Pictures


class Hyperparameters(BaseModel, frozen=True, extra="forbid"):
    """The base of a generator recipe's hyperparameters. A run stores them, so later changes to a preset spare it."""

    augment_over: int | None = None  # if set, adaptive augmentation is on, and adapts fully over so many pictures


H = TypeVar("H", bound=Hyperparameters)
Settings = TypeVar("Settings", bound=LaterStageSettings)


@dataclass(frozen=True)
class Networks:
    """The generators that a preset trains: a registered family, and its configuration at each resolution."""

    family: str
    config_at: Callable[[int], BaseModel]
    # Fits another configuration of the family to a resolution for --from, or returns None if it cannot be trained.
    grow: Callable[[Any, int], BaseModel | None] = lambda config, resolution: None
    # Gives a configuration a width and a height in quarters of the longer side, if the family can be tall or wide.
    reshape: Callable[[Any, tuple[int, int]], BaseModel] | None = None
    can_shrink: bool = False  # whether `config_from` takes a resolution below that of the --from model

    def build(self, resolution: int) -> Generator:
        return FAMILIES[self.family](self.config_at(resolution))

    def config_from(self, origin: Generator, resolution: int) -> BaseModel | None:
        """Return the configuration in which training can go on from `origin`, or None if there is none."""
        if origin.family != self.family:
            return None
        return origin.config if origin.config == self.config_at(resolution) else self.grow(origin.config, resolution)


class Augmentation(NamedTuple):
    """When a preset uses adaptive discriminator augmentation, and how quickly that adapts."""

    default_below: int  # it is on by default for sets with fewer pictures than this
    adapts_over: int  # the pictures seen in which its probability can go from 0 to 1


class Schedule(NamedTuple):
    """A length that `--schedule` can name, with the hyperparameters that depend on it."""

    steps: int
    hyperparameters: Mapping[str, object]


class Conditions(NamedTuple):
    """What a preset may adapt a new run to."""

    resolution: int | None  # the longer side; None if neither the options, nor the preset, nor the --from model set it
    budget: Budget  # the generator's
    placement: Placement
    origin: Model | None  # the --from model
    picture_side: float  # the typical longer side of the training pictures


class Adapted(NamedTuple, Generic[H]):
    """What a preset has chosen for a new run."""

    resolution: int
    hyperparameters: H
    networks: Networks | None = None  # in place of the preset's own, for a run without --from


def unchanged(hyperparameters: H, conditions: Conditions) -> Adapted[H]:
    """Return the resolution and the hyperparameters as they are. It is the default of `Preset.adapt`."""
    if conditions.resolution is None:
        raise PosableError("This preset has no resolution of its own. Give --resolution.")
    return Adapted(conditions.resolution, hyperparameters)


@dataclass(frozen=True)
class Preset(Generic[H]):
    """One size of a recipe, which `--preset` names."""

    networks: Networks
    hyperparameters: H
    resolution: int | None  # None leaves the default to `adapt`
    budget: Budget = field(default_factory=lambda: Budget(minutes=10))  # the default, unless there are schedules
    augmentation: Augmentation | None = None
    later_stages: Mapping[str, str] = field(default_factory=dict)  # the preset of each, in the order of training
    optional_losses: Mapping[str, str] = field(default_factory=dict)  # the weight that each `--without` name zeroes
    schedules: Mapping[str, Schedule] = field(default_factory=dict)  # the first is the default
    saves: SaveSchedule = field(default_factory=SaveSchedule)
    adapt: Callable[[H, Conditions], Adapted[H]] = unchanged


@dataclass(frozen=True)
class Recipe(Generic[H]):
    """A way of training a generator. `registry.register_recipe` makes its presets available."""

    name: str
    hyperparameters: type[H]
    objective: Callable[[Any, H, Placement, RealSampler], GeneratorObjective]  # takes the generator first
    presets: Mapping[str, Preset[H]]
    can_compile: bool = False


Sheets = dict[str, Image.Image]  # by file name

# Takes one metric's values so far and whether the stage is at its end, and returns a warning or None.
Check = Callable[[Sequence[float], bool], str | None]


@dataclass(frozen=True)
class StageOutputs:
    """What a stage writes at each save, beside its checkpoint."""

    model: Callable[[TrainState], Model]
    generator: Callable[[], Generator]  # the one whose spectrum the report shows
    aux_networks: Callable[[], Mapping[str, Tensor]]
    sheets: Callable[[bool], Sheets]  # takes whether this is the last save
    metrics: Callable[[], dict[str, float]]
    judged_by: str  # the metric that is lowest for the best model
    checks: Mapping[str, Check] = field(default_factory=dict)  # by metric
    warnings: Sequence[str] = ()  # about the whole run; they were given before it began, and go into its report
    preview: Callable[[], Sheets] = dict  # the sheets that are quick enough to draw when the run is told to stop
    restart_from: Path | None = None  # the model to suggest for --from if the stage diverges


class Stage(NamedTuple):
    """Everything that the trainer needs for one stage."""

    objective: Objective
    prepare: Callable[[], None]  # called before the first step of a new stage, on rank 0 only
    outputs: StageOutputs
    saves: SaveSchedule
    description: str


class StageInputs(NamedTuple):
    """What a later stage is built from."""

    model: Model
    aux_networks: Mapping[str, Tensor]  # of the model's file, to be kept in the new one
    pictures: Pictures | None
    began: float  # when setting up began, on the clock of `time.monotonic`


@dataclass(frozen=True)
class StageRecipe(Generic[Settings]):
    """A way of adding a network to a finished generator, as a later stage or in a run of its own."""

    name: str  # also that of its record on the model's card
    choices: type[Choices]
    settings: type[Settings]
    budgets: Mapping[str, Budget]  # the default of each preset
    plan: Callable[[Any, Generator], Settings]  # takes an instance of `choices`
    build: Callable[[Settings, StageInputs], Stage]
    picture_size: Callable[[Settings], int] | None = None  # None if it uses no real pictures


P = TypeVar("P")


def choose_preset(presets: Mapping[str, P], name: str) -> P:
    """Return the preset of this name, or raise a PosableError that lists the names."""
    if name not in presets:
        raise PosableError(f"--preset must be one of {', '.join(presets)}, not {name!r}.")
    return presets[name]
