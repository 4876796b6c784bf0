"""The registry of recipes. To add one, give it a folder beside these and register its spec at the end of this file."""

from typing import Any

from posable.core.devices import Placement
from posable.core.errors import PosableError
from posable.models.generators.families import FAMILIES
from posable.training.config import RunSettings
from posable.training.objective import GeneratorObjective, RealSampler
from posable.training.recipes.encoder.spec import ENCODER
from posable.training.recipes.finetune.spec import FINETUNE
from posable.training.recipes.paper.spec import PAPER
from posable.training.recipes.quick.spec import QUICK
from posable.training.recipes.spec import Preset, Recipe, StageRecipe, choose_preset
from posable.training.recipes.transformer.spec import TRANSFORMER

DEFAULT_PRESET = "quick"
# Stored runs and models still name these presets, whose work another has taken over.
REPLACED_PRESETS = {"quick-gated": "quick", "quick-ungated": "quick"}

RECIPES: dict[str, Recipe[Any]] = {}
LATER_STAGES: dict[str, StageRecipe[Any]] = {TRANSFORMER.name: TRANSFORMER, ENCODER.name: ENCODER}


def register_recipe(recipe: Recipe[Any]) -> None:
    """Make a recipe's presets available to `posable.train`. Stored runs hold these names, so each must be new."""
    if taken := ({recipe.name} & RECIPES.keys()) | (recipe.presets.keys() & all_presets().keys()):
        raise ValueError(f"A recipe or preset is registered already as {', '.join(sorted(taken))}.")
    RECIPES[recipe.name] = recipe


def all_presets() -> dict[str, Preset[Any]]:
    """Return the presets of every recipe by name, in the order of registration."""
    return {name: preset for recipe in RECIPES.values() for name, preset in recipe.presets.items()}


def find_preset(name: str) -> tuple[Recipe[Any], Preset[Any]]:
    """Return the recipe that has a preset of this name, and that preset."""
    if name in REPLACED_PRESETS:
        raise PosableError(f"The {name} preset is now part of {REPLACED_PRESETS[name]}. Leave out --preset.")
    recipe = choose_preset({name: recipe for recipe in RECIPES.values() for name in recipe.presets}, name)
    return recipe, recipe.presets[name]


def build_objective(settings: RunSettings, placement: Placement, sample_real: RealSampler) -> GeneratorObjective:
    """Build the generator and the objective that a run's settings describe, with fresh weights."""
    family = FAMILIES[settings.family]
    generator = family(family.config_type.model_validate(settings.generator)).place(placement)
    recipe = RECIPES[settings.recipe]
    hyperparameters = recipe.hyperparameters.model_validate(settings.hyperparameters)
    return recipe.objective(generator, hyperparameters, placement, sample_real)


register_recipe(QUICK)
register_recipe(PAPER)
register_recipe(FINETUNE)
