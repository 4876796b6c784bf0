"""`posable.train_transformer`, and the same as a stage of `posable.train`."""

import os
from dataclasses import replace
from typing import Literal

import torch
from pydantic import BaseModel

from posable.analysis.cache import weights_digest
from posable.core.card import TrainingRecord
from posable.core.generator import Generator
from posable.core.model import Model
from posable.core.model_file import read_aux_networks
from posable.core.terminal import say
from posable.loading import load
from posable.models.transformer.config import TransformerConfig, sizes_for
from posable.models.transformer.network import LatentTransformer
from posable.training.additions import Addition, AdditionSettings, own_run
from posable.training.keeping import Product
from posable.training.loop import Job, run_job
from posable.training.presets import TRANSFORMER_PRESETS
from posable.training.run_folder import Position
from posable.training.settings import Budget, Seed, validated
from posable.training.transformer import Flow, Inputs, TransformerObjective, TransformerRecipe


class TransformerOptions(BaseModel, frozen=True):
    """None means the default or, on resuming, what the run began with."""

    preset: Literal["quick", "paper", "debug"] | None = None
    flow: Flow | None = None
    inputs: Inputs | None = None
    features: bool | None = None
    position_embeddings: bool | None = None
    seed: Seed | None = None


class TransformerSettings(AdditionSettings, frozen=True):
    trains: Literal["transformer"] = "transformer"
    network: TransformerConfig
    recipe: TransformerRecipe

    def choices(self) -> dict[str, object]:
        return self.recipe.model_dump() | self.network.model_dump() | super().choices()


def train_transformer(
    model: str | os.PathLike[str] | None,
    out: str | os.PathLike[str],
    *,
    minutes: float | None = None,
    steps: int | None = None,
    preset: str | None = None,
    flow: str | None = None,
    inputs: str | None = None,
    features: bool | None = None,
    position_embeddings: bool | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
) -> Model:
    """Give any model a latent transformer, or resume the run in `out`. The options are those of the command."""
    budget = validated(Budget, minutes=minutes, steps=steps)
    options = validated(
        TransformerOptions,
        preset=preset,
        flow=flow,
        inputs=inputs,
        features=features,
        position_embeddings=position_embeddings,
        seed=seed,
    )
    with own_run(model, out, TransformerSettings, options, device) as addition:
        add_transformer(addition, options, budget)
    return load(addition.folder.path, device=addition.model.generator.device)


def add_transformer(addition: Addition[TransformerSettings], options: TransformerOptions, budget: Budget) -> None:
    model, source, folder, stored, began = addition
    settings = stored or _plan(model.generator, options)
    if budget != Budget():
        settings = settings.model_copy(update={"budget": budget})
    torch.default_generator.manual_seed(settings.seed)
    transformer = LatentTransformer(settings.network).to(model.generator.device)
    objective, companions = TransformerObjective(model, transformer, settings.recipe), read_aux_networks(source)

    def prepare() -> None:
        objective.prepare(deadline=began + settings.budget.training_seconds(0) / 8)

    def model_at(position: Position) -> Model:
        card = model.card.model_copy(update={"transformer": _record(settings, position)})
        return replace(model, card=card, transformer=objective.calibrated())

    say(f"latent transformer, preset {settings.preset}, on {model.generator.device}")
    product = Product(
        model_at,
        companions=lambda: companions,
        sheets=lambda _: {"drags.png": objective.trial_sheet},
        figures=lambda: {"held_out_error": objective.held_out_error()},
        judged_by="held_out_error",
    )
    cadence = TRANSFORMER_PRESETS[settings.preset].cadence
    job = Job("transformer", folder, settings, objective, product, settings.budget, settings.seed, cadence)
    run_job(job, None if stored else prepare, began)


def _plan(generator: Generator, options: TransformerOptions) -> TransformerSettings:
    name = options.preset or "quick"
    preset = TRANSFORMER_PRESETS[name]
    switches = options.model_dump(include={"features", "position_embeddings"}, exclude_none=True)
    sizes = sizes_for(generator, preset.architecture.feature_size)
    return TransformerSettings(
        preset=name,
        seed=options.seed or 0,
        network=TransformerConfig.model_validate(preset.architecture.model_dump() | switches | sizes),
        recipe=preset.recipe.model_copy(update=options.model_dump(include={"flow", "inputs"}, exclude_none=True)),
        budget=Budget(minutes=preset.minutes, steps=preset.steps),
        generator=weights_digest(generator),
    )


def _record(settings: TransformerSettings, position: Position) -> TrainingRecord:
    return TrainingRecord(
        data="generated pairs",
        pictures=position.step * settings.recipe.perturbations,
        preset=settings.preset,
        steps=position.step,
        minutes=position.minutes,
        settings=settings.model_dump(mode="json", include={"seed", "recipe", "budget"}),
    )
