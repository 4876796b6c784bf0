"""`posable.train`: start or resume a run."""

import hashlib
import os
import re
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import torch

from posable.core.devices import choose_placement, keep_freed_memory
from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.model_file import load_weights, read_companions
from posable.core.terminal import say
from posable.data.dataset import Dataset
from posable.data.sources import open_source
from posable.data.survey import no_pictures
from posable.loading import load, locate
from posable.training.additions import stage_of
from posable.training.encoder_run import EncoderOptions, EncoderSettings, add_encoder
from posable.training.keeping import save_generator
from posable.training.loop import Job, make_step, run_loop
from posable.training.objective import GeneratorObjective
from posable.training.pictures import Pictures, read_pictures
from posable.training.planning import plan_run
from posable.training.presets import PRESETS, SCHEDULES, build_objective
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
    seed: int | None = None,
    from_model: str | os.PathLike[str] | None = None,
    license: str | None = None,
    credit: str | None = None,
    device: str | torch.device | None = None,
) -> Model:
    """Train on a folder or zip of pictures, or resume the run in `out`. The options are those of `posable train`."""
    began = time.monotonic()
    budget = validated(Budget, minutes=minutes, steps=steps)
    options = validated(
        Options, preset=preset, schedule=schedule, resolution=resolution, fit=fit, mirror=mirror, seed=seed
    )
    placement, folder = choose_placement(device), RunFolder(Path(out).expanduser())
    origin = None if from_model is None else locate(from_model)
    keep_freed_memory()
    # The caller's random numbers are left alone.
    with closing(open_source(data)) as source, torch.random.fork_rng([]), torch.enable_grad():
        if not source.names:
            raise no_pictures(source)
        with folder.claimed():
            inherited = None
            if stored := folder.read_settings(RunSettings):
                settings = _resumed_settings(stored, options, budget, origin, folder)
            else:
                inherited = load(origin, device="cpu") if origin else None
                settings = plan_run(source, options, budget, inherited, placement)
            card = settings.card.with_terms(license, credit)
            settings = settings.model_copy(update={"card": card, "origin": settings.origin or _digest(origin)})
            with closing(read_pictures(source, settings.resolution, settings.fit, folder.path)) as pictures:
                dataset = pictures.dataset
                settings = _tied_to(dataset, settings, folder)
                torch.default_generator.manual_seed(settings.seed)
                draw = pictures.drawing(mirror=settings.mirror, device=placement.device)
                objective = build_objective(settings.generator, settings.recipe, placement, draw)
                if stored:
                    position = folder.restore(objective)
                    say(f"resuming at step {position.step}")
                else:
                    continuing = bool(origin and inherited and _inherit(objective, inherited, origin))
                    objective.prepare(make_step(settings.seed, 0), len(dataset), continuing=continuing)
                    position = Position(setup_seconds=time.monotonic() - began)
                folder.write_settings(settings)
                say(f"{len(dataset)} pictures, preset {settings.preset}, {settings.resolution} px, on {placement}")
                save = partial(save_generator, folder, objective, settings, position)
                cadence = PRESETS[settings.preset].cadence
                run_loop(
                    Job("generator", objective, settings.budget.shared()[0], settings.seed, cadence, save), position
                )
                _add_networks(folder, settings, pictures, placement.device)
    return load(folder.path, device=placement.device)


def _add_networks(folder: RunFolder, settings: RunSettings, pictures: Pictures, device: torch.device) -> None:
    budgets = settings.budget.shared()[1:]
    if settings.schedule and settings.budget == Budget(steps=SCHEDULES[settings.schedule].steps):
        budgets = (Budget(), Budget())  # their presets have lengths of their own
    family = settings.preset.partition("-")[0]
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
    if origin and _digest(origin) != stored.origin:
        raise PosableError(
            f"The run in {folder.path} did not begin from the model that {origin} holds now.\n"
            "Leave out --from to resume it, or give --out a new folder."
        )
    return stored if budget == Budget() else stored.model_copy(update={"budget": budget})


def _digest(path: Path | None) -> str | None:
    if path is None:
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _tied_to(dataset: Dataset, settings: RunSettings, folder: RunFolder) -> RunSettings:
    """A run belongs to the pictures that it began on."""
    if settings.fingerprint not in ("", dataset.survey.fingerprint):
        raise PosableError(
            f"The run in {folder.path} began on other pictures: {settings.pictures} in {settings.data}, "
            f"not these {len(dataset)}.\nTo go on with these, use --from {folder.path} with a new --out."
        )
    return settings.model_copy(update={"pictures": len(dataset), "fingerprint": dataset.survey.fingerprint})


def _wherever(name: str) -> str:
    """The pose field's weights serve at any size, so its block is no part of their name."""
    return re.sub(r"block[0-9]+\.pose", "pose", name)


def _inherit(objective: GeneratorObjective, model: Model, path: Path) -> bool:
    """Start from a model's weights. Returns whether its file also holds the networks that trained it."""
    inherited = {_wherever(name): value for name, value in model.generator.state_dict().items()}
    # Levels that a larger resolution adds keep their fresh weights.
    weights = {name: inherited.get(_wherever(name), fresh) for name, fresh in objective.generator.state_dict().items()}
    load_weights(objective.generator, weights, path)
    load_weights(objective.average, weights, path)
    if companions := read_companions(path):
        load_weights(objective.companions, companions, path)
    return bool(companions)
