"""`posable.train_transformer`, and the same as the last stage of `posable.train`."""

import hashlib
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel

from posable.core.card import TrainingRecord
from posable.core.devices import choose_placement, keep_freed_memory
from posable.core.errors import PosableError
from posable.core.files import MODEL_NAME
from posable.core.generator import Generator
from posable.core.model import Model
from posable.core.model_file import read_companions, write_model
from posable.core.terminal import say
from posable.loading import load, locate
from posable.models.transformer.config import TransformerConfig, sizes_for
from posable.models.transformer.network import LatentTransformer
from posable.training.loop import Job, run_loop
from posable.training.presets import TRANSFORMER_PRESETS
from posable.training.run_folder import Position, RunFolder
from posable.training.settings import RUN_VERSION, Budget, Seed, check_unchanged, validated
from posable.training.transformer import Flow, Inputs, TransformerObjective, TransformerRecipe


class TransformerOptions(BaseModel, frozen=True):
    """None means the default or, on resuming, what the run began with."""

    preset: Literal["quick", "paper", "debug"] | None = None
    flow: Flow | None = None
    inputs: Inputs | None = None
    features: bool | None = None
    position_embeddings: bool | None = None
    seed: Seed | None = None


class TransformerSettings(BaseModel, frozen=True):
    """See docs/formats.md."""

    version: int = RUN_VERSION
    trains: Literal["transformer"] = "transformer"
    preset: str
    seed: int
    network: TransformerConfig
    recipe: TransformerRecipe
    budget: Budget
    generator: str  # the SHA-256 of its weights

    def choices(self) -> dict[str, object]:
        return self.recipe.model_dump() | self.network.model_dump() | {"preset": self.preset, "seed": self.seed}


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
    source, folder, chosen = locate(model), RunFolder(Path(out).expanduser()), choose_placement(device).device
    if (folder.path / MODEL_NAME).exists() and source.samefile(folder.path / MODEL_NAME):
        raise PosableError(f"{source} is the source, which is never rewritten. Give --out a new folder.")
    began, loaded = time.monotonic(), load(source, device=chosen)
    keep_freed_memory()
    with folder.claimed(), torch.random.fork_rng([]), torch.enable_grad():
        if stored := folder.read_settings(TransformerSettings):
            check_unchanged(options, stored.choices(), folder.path)
            if stored.generator != _digest(loaded.generator):
                raise PosableError(f"The run in {folder.path} began on another generator. Give --out a new folder.")
        _train(loaded, source, folder, stored, options, budget, began)
    return load(folder.path, device=chosen)


def train_as_last_stage(run: RunFolder, options: TransformerOptions, budget: Budget, device: torch.device) -> None:
    """In a generator's own run, which the caller has claimed. If the generator has changed, it starts again."""
    began, folder, model = time.monotonic(), run.for_stage("transformer"), load(run.path, device=device)
    stored = folder.read_settings(TransformerSettings)
    if stored and stored.generator != _digest(model.generator):
        folder.checkpoint.unlink()
        stored = None
    _train(model, run.path / MODEL_NAME, folder, stored, options, budget, began)


def _train(
    model: Model,
    source: Path,
    folder: RunFolder,
    stored: TransformerSettings | None,
    options: TransformerOptions,
    budget: Budget,
    began: float,
) -> None:
    settings = stored or _plan(model.generator, options)
    if budget != Budget():
        settings = settings.model_copy(update={"budget": budget})
    torch.default_generator.manual_seed(settings.seed)
    transformer = LatentTransformer(settings.network).to(model.generator.device)
    objective, companions = TransformerObjective(model, transformer, settings.recipe), read_companions(source)
    if stored:
        position = folder.restore(objective)
        say(f"resuming {'the transformer ' if folder.stage else ''}at step {position.step}")
    else:
        objective.prepare(deadline=began + settings.budget.training_seconds(0) / 8)
        position = Position(setup_seconds=time.monotonic() - began)
    folder.write_settings(settings)
    say(f"latent transformer, preset {settings.preset}, on {model.generator.device}")

    def save() -> None:
        objective.calibrate()
        folder.save_checkpoint(objective, position)
        card = model.card.model_copy(update={"transformer": _record(settings, position)})
        write_model(folder.path / MODEL_NAME, replace(model, card=card, transformer=transformer), companions)

    cadence = TRANSFORMER_PRESETS[settings.preset].cadence
    run_loop(Job("transformer", objective, settings.budget, settings.seed, cadence, save), position)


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
        generator=_digest(generator),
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


def _digest(generator: Generator) -> str:
    """Of the convolutions' weights. Some of the rest is computed on import, and rounds by the processor."""
    digest = hashlib.sha256()
    for tensor in (tensor for tensor in generator.state_dict().values() if tensor.ndim == 4):
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
