"""`posable.train_encoder`, and the same as a stage of `posable.train`."""

import os
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Literal

import torch
from pydantic import BaseModel

from posable.analysis.cache import weights_digest
from posable.analysis.cost import is_large
from posable.core.card import TrainingRecord
from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.core.model import Model
from posable.core.model_file import read_aux_networks
from posable.core.terminal import say
from posable.data.manifest import differences, write_manifest
from posable.data.sources import open_source
from posable.loading import load
from posable.models.encoder.compact import CompactEncoder
from posable.models.encoder.config import CompactConfig
from posable.training.additions import Addition, AdditionSettings, own_run
from posable.training.encoder import EncoderObjective, EncoderRecipe
from posable.training.keeping import Product
from posable.training.loop import Job, run_job
from posable.training.pictures import Pictures, read_pictures
from posable.training.presets import ENCODER_PRESETS
from posable.training.run_folder import Position
from posable.training.settings import Budget, Seed, validated


class EncoderOptions(BaseModel, frozen=True):
    """None means the default or, on resuming, what the run began with."""

    preset: Literal["quick", "debug"] | None = None
    mirror: bool | None = None
    seed: Seed | None = None


class EncoderSettings(AdditionSettings, frozen=True):
    trains: Literal["encoder"] = "encoder"
    network: CompactConfig
    recipe: EncoderRecipe
    mirror: bool
    data: str | None  # the name of the real pictures, if any
    fingerprint: str | None

    def choices(self) -> dict[str, object]:
        return super().choices() | {"mirror": self.mirror}


def train_encoder(
    model: str | os.PathLike[str] | None,
    out: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    preset: str | None = None,
    mirror: bool | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
) -> Model:
    """Give any model an encoder for photos, or resume the run in `out`. The options are those of the command."""
    budget = validated(Budget, minutes=minutes, steps=steps)
    options = validated(EncoderOptions, preset=preset, mirror=mirror, seed=seed)
    with ExitStack() as stack:
        source = None if data is None else stack.enter_context(closing(open_source(data)))
        addition, pictures = stack.enter_context(own_run(model, out, EncoderSettings, options, device)), None
        if source is not None:
            if len(set(addition.model.size)) > 1:
                raise PosableError("--data gives square pictures, and this model's are not. Leave it out.")
            size = (addition.stored or _plan(addition.model.generator, options, None)).network.size
            pictures = stack.enter_context(closing(read_pictures(source, size, "crop", addition.folder.path)))
        add_encoder(addition, options, budget, pictures)
    return load(addition.folder.path, device=addition.model.generator.device)


def add_encoder(
    addition: Addition[EncoderSettings], options: EncoderOptions, budget: Budget, pictures: Pictures | None
) -> None:
    model, source, folder, stored, began = addition
    settings, device = stored or _plan(model.generator, options, pictures), model.generator.device
    if settings.fingerprint != (pictures and pictures.fingerprint):
        began_on = f"the pictures in {settings.data}" if settings.data else "generated pictures alone"
        if pictures and (changes := differences(pictures.dataset, folder.manifest)):
            began_on += f", which now has {changes}"
        raise PosableError(f"The run in {folder.path} began on {began_on}. Give the same --data, or a new --out.")
    if budget != Budget():
        settings = settings.model_copy(update={"budget": budget})
    torch.default_generator.manual_seed(settings.seed)
    encoder, companions = CompactEncoder(settings.network, model.generator).to(device), read_aux_networks(source)
    draw = pictures.drawing(mirror=settings.mirror, device=device) if pictures else None
    objective = EncoderObjective(model, encoder, settings.recipe, draw)

    def prepare() -> None:
        objective.prepare()
        if pictures and not folder.stage:
            write_manifest(pictures.dataset, folder.manifest)

    def model_at(position: Position) -> Model:
        card = model.card.model_copy(update={"encoder": _record(settings, position)})
        return replace(model, card=card, encoder=encoder)

    say(f"photo encoder, preset {settings.preset}, on {device}")
    product = Product(
        model_at,
        companions=lambda: companions,
        sheets=lambda _: {"encodings.png": objective.trial()[1]},
        figures=lambda: {"held_out_error": objective.trial()[0]},
        judged_by="held_out_error",
    )
    cadence = ENCODER_PRESETS[settings.preset].cadence
    job = Job("encoder", folder, settings, objective, product, settings.budget, settings.seed, cadence)
    run_job(job, None if stored else prepare, began)


def _plan(generator: Generator, options: EncoderOptions, pictures: Pictures | None) -> EncoderSettings:
    name = options.preset or "quick"
    preset = ENCODER_PRESETS[name]
    size = max(size for size in (32, 64, 128) if size <= min(max(generator.resolution, 64), preset.network.size))
    # A backward pass through a large generator takes gigabytes for each picture.
    recipe = preset.recipe.model_copy(update={"real": 1}) if is_large(generator) else preset.recipe
    return EncoderSettings(
        preset=name,
        seed=options.seed or 0,
        network=preset.network.model_copy(update={"size": size}),
        recipe=recipe,
        budget=Budget(minutes=preset.minutes, steps=preset.steps),
        generator=weights_digest(generator),
        mirror=bool(options.mirror),
        data=pictures.name if pictures else None,
        fingerprint=pictures.fingerprint if pictures else None,
    )


def _record(settings: EncoderSettings, position: Position) -> TrainingRecord:
    return TrainingRecord(
        data=f"generated pairs and {settings.data}" if settings.data else "generated pairs",
        pictures=position.step * settings.recipe.generated,
        preset=settings.preset,
        steps=position.step,
        minutes=position.minutes,
        settings=settings.model_dump(mode="json", include={"seed", "mirror", "recipe", "budget"}),
    )
