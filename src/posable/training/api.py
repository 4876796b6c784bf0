"""`posable.train`: start or resume a run."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import torch

from posable.core.card import TrainingRecord
from posable.core.devices import Placement
from posable.core.errors import PosableError
from posable.core.files import digest_of
from posable.core.model import Model
from posable.core.terminal import say
from posable.data.dataset import Dataset
from posable.data.manifest import differences, write_manifest
from posable.data.sources import open_source
from posable.data.survey import no_pictures
from posable.loading import load, locate
from posable.training import ranks
from posable.training.additions import stage_of
from posable.training.encoder_run import EncoderOptions, EncoderSettings, add_encoder
from posable.training.inheriting import inherit
from posable.training.keeping import Product
from posable.training.loop import Job, make_step, run_job, training_mode
from posable.training.paper import PaperObjective, PaperRecipe
from posable.training.pictures import Pictures, read_pictures
from posable.training.planning import plan_run
from posable.training.presets import PRESETS, SCHEDULES, build_objective
from posable.training.review import Reviewer
from posable.training.run_folder import Position, RunFolder
from posable.training.settings import Budget, Options, RunSettings, check_unchanged, validated
from posable.training.transformer_run import TransformerOptions, TransformerSettings, add_transformer


def train(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    minutes: float | None = None,
    steps: int | None = None,
    preset: str | None = None,
    schedule: str | None = None,
    resolution: int | None = None,
    fit: str | None = None,
    mirror: bool | None = None,
    augment: bool | None = None,
    without: Sequence[str] | None = None,
    only_generator: bool = False,
    seed: int | None = None,
    from_model: str | os.PathLike[str] | None = None,
    license: str | None = None,
    credit: str | None = None,
    device: str | torch.device | None = None,
    compile: bool = False,
) -> Model:
    """Train on a folder or zip of pictures, or resume the run in `out`. The options are those of `posable train`."""
    began = time.monotonic()
    budget = validated(Budget, minutes=minutes, steps=steps)
    options = validated(
        Options,
        preset=preset,
        schedule=schedule,
        resolution=resolution,
        fit=fit,
        mirror=mirror,
        augment=augment,
        without=without,
        seed=seed,
    )
    placement, folder = ranks.join(device), RunFolder(Path(out).expanduser())
    origin = None if from_model is None else locate(from_model)
    with closing(open_source(data)) as source, training_mode():
        if not source.names:
            raise no_pictures(source)
        with folder.claimed():
            inherited = None
            if stored := folder.read_settings(RunSettings):
                settings = _resumed_settings(stored, options, budget, origin, folder)
            else:
                inherited = (load(origin, device="cpu"), origin) if origin else None
                settings = ranks.led(lambda: plan_run(source, options, budget, inherited and inherited[0], placement))
            if compile and not isinstance(settings.recipe, PaperRecipe):
                raise PosableError(f"--compile belongs to the paper presets, not to {settings.preset}. Leave it out.")
            card = settings.card.with_terms(license, credit)
            digest = digest_of(origin) if origin else settings.origin
            settings = settings.model_copy(update={"card": card, "origin": digest})
            with closing(read_pictures(source, settings.resolution, settings.fit, folder.path)) as pictures:
                settings = _tied_to(pictures.dataset, settings, folder)
                job, prepare = _generator_job(folder, settings, pictures, placement, inherited)
                if compile and isinstance(job.objective, PaperObjective):
                    job.objective.compile()
                run_job(job, None if stored else prepare, began)
                del job, prepare  # the later stages need their memory
                if not only_generator:
                    _add_networks(folder, settings, pictures, placement.device)
    return load(folder.path, device=placement.device)


def _generator_job(
    folder: RunFolder,
    settings: RunSettings,
    pictures: Pictures,
    placement: Placement,
    origin: tuple[Model, Path] | None,
) -> tuple[Job, Callable[[], None]]:
    """With what prepares it, if it is new."""
    torch.default_generator.manual_seed(settings.seed)
    draw = pictures.drawing(mirror=settings.mirror, device=placement.device)
    objective = build_objective(settings.generator, settings.recipe, placement, draw)

    def prepare() -> None:
        write_manifest(pictures.dataset, folder.manifest)
        continuing = origin is not None and inherit(objective, *origin)
        objective.prepare(make_step(settings.seed, 0), settings.pictures, continuing=continuing)

    def model_at(position: Position) -> Model:
        history = (*settings.card.training, _record(settings, position))
        return Model(objective.finished(), settings.card.model_copy(update={"training": history}))

    reviewer = Reviewer(Model(objective.average, settings.card), pictures, placement, mirror=settings.mirror)
    product = Product(model_at, objective.companions.state_dict, reviewer.sheets, reviewer.figures, "distance")
    where = f"{placement}, {ranks.count()} ranks" if ranks.count() > 1 else placement
    pictures_used = f"{settings.pictures} pictures{', augmented' * settings.augment}"
    say(f"{pictures_used}, preset {settings.preset}, {settings.resolution} px, on {where}")
    budget, cadence = settings.budget.shared()[0], PRESETS[settings.preset].cadence
    return Job("generator", folder, settings, objective, product, budget, settings.seed, cadence), prepare


def _record(settings: RunSettings, position: Position) -> TrainingRecord:
    return TrainingRecord(
        data=settings.data,
        pictures=settings.pictures,
        preset=settings.preset,
        steps=position.step,
        minutes=position.minutes,
        settings=settings.model_dump(mode="json", include={"schedule", "fit", "mirror", "seed", "recipe", "budget"}),
    )


def _add_networks(folder: RunFolder, settings: RunSettings, pictures: Pictures, device: torch.device) -> None:
    budgets = settings.budget.shared()[1:]
    if settings.schedule and settings.budget == Budget(steps=SCHEDULES[settings.schedule].steps):
        budgets = (Budget(), Budget())  # their presets have lengths of their own
    family = "quick" if settings.preset == "scratch" else settings.preset.partition("-")[0]
    options = validated(TransformerOptions, preset=family, seed=settings.seed)
    add_transformer(stage_of(folder, TransformerSettings, device), options, budgets[0])
    for_encoder = EncoderOptions(
        preset="debug" if family == "debug" else "quick", mirror=settings.mirror, seed=settings.seed
    )
    add_encoder(stage_of(folder, EncoderSettings, device), for_encoder, budgets[1], pictures)


def _resumed_settings(
    stored: RunSettings, options: Options, budget: Budget, origin: Path | None, folder: RunFolder
) -> RunSettings:
    check_unchanged(options, dict(stored), folder.path)
    if origin and digest_of(origin) != stored.origin:
        raise PosableError(
            f"The run in {folder.path} did not begin from the model that {origin} holds now.\n"
            "Leave out --from to resume it, or give --out a new folder."
        )
    return stored if budget == Budget() else stored.model_copy(update={"budget": budget})


def _tied_to(dataset: Dataset, settings: RunSettings, folder: RunFolder) -> RunSettings:
    """A run belongs to the pictures that it began on."""
    if settings.fingerprint not in ("", dataset.survey.fingerprint):
        changes = differences(dataset, folder.manifest) or f"{len(dataset)} that differ from them"
        raise PosableError(
            f"The run in {folder.path} began on other pictures, {settings.pictures} in {settings.data}. Here are "
            f"{changes}.\nRestore them or, to go on with these, use --from {folder.path} with a new --out."
        )
    if ranks.led(lambda: dataset.survey.fingerprint) != dataset.survey.fingerprint:
        raise PosableError(f"The ranks find different pictures in {dataset.source.path}. Give every machine the same.")
    return settings.model_copy(update={"pictures": len(dataset), "fingerprint": dataset.survey.fingerprint})
