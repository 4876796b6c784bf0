"""`posable.train`: start or resume a run."""

import hashlib
import os
import re
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from posable.core.devices import choose_placement, keep_freed_memory
from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.model_file import load_weights, read_companions
from posable.core.terminal import progress_bar, say
from posable.data.dataset import Dataset
from posable.data.sources import Source, open_source
from posable.data.survey import no_pictures
from posable.loading import load, locate
from posable.training.keeping import save_generator
from posable.training.loop import Job, make_step, run_loop
from posable.training.objective import Draw, GeneratorObjective
from posable.training.planning import plan_run
from posable.training.presets import PRESETS, SCHEDULES, build_objective
from posable.training.run_folder import Position, RunFolder
from posable.training.settings import Budget, Options, RunSettings, check_unchanged, validated
from posable.training.transformer_run import TransformerOptions, train_as_last_stage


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
            with closing(_read_pictures(source, settings, folder)) as dataset:
                settings = _tied_to(dataset, settings, folder)
                torch.default_generator.manual_seed(settings.seed)
                draw = drawing_from(dataset, mirror=settings.mirror, device=placement.device)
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
            _add_transformer(folder, settings, placement.device)
    return load(folder.path, device=placement.device)


def drawing_from(dataset: Dataset, *, mirror: bool, device: torch.device) -> Draw:
    def draw(count: int, random: torch.Generator) -> Tensor:
        pixels = torch.from_numpy(dataset.load(torch.randint(len(dataset), (count,), generator=random).tolist()))
        if mirror:
            pixels = torch.where(torch.rand(count, 1, 1, 1, generator=random) < 0.5, pixels.flip(2), pixels)
        return pixels.to(device).permute(0, 3, 1, 2) / 127.5 - 1

    return draw


def _add_transformer(folder: RunFolder, settings: RunSettings, device: torch.device) -> None:
    budget = settings.budget.shared()[1]
    if settings.schedule and budget == Budget(steps=SCHEDULES[settings.schedule].steps):
        budget = Budget()  # the other paper has a schedule of its own
    options = validated(TransformerOptions, preset=settings.preset.partition("-")[0], seed=settings.seed)
    train_as_last_stage(folder, options, budget, device)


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


def _read_pictures(source: Source, settings: RunSettings, folder: RunFolder) -> Dataset:
    with progress_bar("reading pictures", len(source.names)) as advance:
        dataset = Dataset(source, settings.resolution, settings.fit, folder.path, lambda: advance(1))
    for skipped in dataset.survey.skipped:
        say(f"skipped {skipped.reason}")
    return dataset


def _tied_to(dataset: Dataset, settings: RunSettings, folder: RunFolder) -> RunSettings:
    """A run belongs to the pictures that it began on."""
    if not dataset:
        raise no_pictures(dataset.source)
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
