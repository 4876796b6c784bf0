"""Every preset and schedule, in one table."""

from dataclasses import dataclass
from typing import NamedTuple

from posable.core.devices import Placement
from posable.models.lcgan.config import LCGANConfig
from posable.models.lcgan.generator import LCGAN
from posable.training.objective import Objective
from posable.training.paper import PaperObjective, PaperRecipe
from posable.training.quick import QuickObjective, QuickRecipe

Recipe = PaperRecipe | QuickRecipe

RESOLUTIONS = (32, 64, 128, 256, 512, 1024)


@dataclass(frozen=True)
class Preset:
    largest: LCGANConfig  # a smaller resolution drops its last levels
    recipe: Recipe
    resolution: int | None  # None: fitted to the budget and the device
    steps: int | None = None
    minutes: float | None = None
    save_seconds: float = 60
    save_steps: int | None = None

    def generator(self, resolution: int) -> LCGANConfig:
        return self.largest.model_copy(update={"widths": self.largest.widths[: resolution.bit_length() - 2]})


class Schedule(NamedTuple):
    steps: int
    freeze_from: int


SCHEDULES = {
    "ffhq": Schedule(900_000, 500_000),
    "celeba-hq": Schedule(700_000, 300_000),
    "afhq": Schedule(450_000, 150_000),
}

_PAPER = LCGANConfig(
    blocks="paper",
    widths=(512, 512, 512, 512, 512, 256, 128, 64, 32),
    geometry_mapping=(64,) * 13,
    appearance_mapping=(64, 128, 256) + (512,) * 10,
    mapping_rate=0.01,
    max_flow=0.1,
)
_COMPACT = LCGANConfig(
    blocks="compact",
    widths=(192, 192, 128, 64, 32, 16, 16, 8, 8),
    geometry_mapping=(32, 32),
    appearance_mapping=(64, 128),
    mapping_rate=1.0,
    max_flow=0.05,
)
_TINY = _PAPER.model_copy(
    update={"widths": (16, 16) + (8,) * 7, "geometry_mapping": (8, 8, 8), "appearance_mapping": (8, 16, 16)}
)
_DEBUG = PaperRecipe(
    batch=4, part=4, embedding_width=8, average_decay=0.9, average_from=10, freeze_from=80, freeze_down_to=32
)

PRESETS = {
    "quick": Preset(_COMPACT, QuickRecipe(), None, minutes=10),
    "paper-256": Preset(_PAPER, PaperRecipe(), 256, SCHEDULES["ffhq"].steps, save_seconds=600),
    "paper-512": Preset(_PAPER, PaperRecipe(), 512, SCHEDULES["ffhq"].steps, save_seconds=600),
    "paper-1024": Preset(_PAPER, PaperRecipe(rate=0.001, part=4), 1024, SCHEDULES["ffhq"].steps, save_seconds=600),
    "debug": Preset(_TINY, _DEBUG, 32, steps=100, save_steps=10),
}


def build_objective(config: LCGANConfig, recipe: Recipe, placement: Placement) -> Objective:
    generator = LCGAN(config).place(placement)
    if isinstance(recipe, QuickRecipe):
        return QuickObjective(generator, recipe, placement)
    return PaperObjective(generator, recipe, placement)
