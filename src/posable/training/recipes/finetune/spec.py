"""The finetune recipe's presets, one for each family. Their networks are those of the --from model."""

from dataclasses import dataclass
from typing import NoReturn

from pydantic import BaseModel

from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.models.generators.stylegan.mobile import MobileStyleGAN
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.training.config import SaveSchedule
from posable.training.recipes.finetune.objective import FinetuneHyperparameters, FinetuneObjective
from posable.training.recipes.spec import Adapted, Augmentation, Conditions, Networks, Preset, Recipe


@dataclass(frozen=True)
class _InheritedNetworks(Networks):
    """Any generator of a family, at its own size or without its last blocks."""

    can_shrink: bool = True

    def config_from(self, origin: Generator, resolution: int) -> BaseModel | None:
        if origin.family != self.family or resolution > origin.resolution:
            return None
        widths = dict(origin.config)["widths"]
        kept = len(widths) - (origin.resolution // resolution).bit_length() + 1
        return origin.config.model_copy(update={"widths": widths[:kept]}) if kept > 1 else None


def _ask_for_model(*_: object) -> NoReturn:
    raise PosableError("This preset fine-tunes a trained model. Give one with --from, or leave out --preset.")


def _keep(hp: FinetuneHyperparameters, conditions: Conditions) -> Adapted[FinetuneHyperparameters]:
    return Adapted(conditions.resolution or _ask_for_model(), hp)


def _preset(family: str) -> Preset[FinetuneHyperparameters]:
    return Preset(
        networks=_InheritedNetworks(family, _ask_for_model),
        hyperparameters=FinetuneHyperparameters(),
        resolution=None,
        augmentation=Augmentation(default_below=10_000, adapts_over=10_000),
        saves=SaveSchedule(seconds=180),  # a published model is slow to write and to validate
        adapt=_keep,
    )


FINETUNE = Recipe(
    name="finetune",
    hyperparameters=FinetuneHyperparameters,
    objective=FinetuneObjective,
    presets={f"finetune-{family}": _preset(family) for family in (StyleGAN2.family, MobileStyleGAN.family)},
)
