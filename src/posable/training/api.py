"""`posable.train`: start or resume a run."""

import hashlib
import os
import time
from contextlib import closing
from pathlib import Path

import torch
from pydantic import ValidationError

from posable.core.devices import choose_placement, keep_freed_memory
from posable.core.errors import PosableError, first_problem
from posable.core.model import Model
from posable.core.model_file import load_weights, read_companions
from posable.core.terminal import progress_bar, say
from posable.data.dataset import Dataset
from posable.data.sources import Source, open_source
from posable.data.survey import no_pictures
from posable.loading import load, locate
from posable.training.loop import make_step, run_loop
from posable.training.objective import Objective
from posable.training.planning import plan_run
from posable.training.presets import build_objective
from posable.training.run_folder import Position, RunFolder
from posable.training.settings import Budget, Options, RunSettings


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
    try:
        budget = Budget(minutes=minutes, steps=steps)
        options = Options.model_validate(
            {
                "preset": preset,
                "schedule": schedule,
                "resolution": resolution,
                "fit": fit,
                "mirror": mirror,
                "seed": seed,
            }
        )
    except ValidationError as error:
        raise PosableError(f"--{first_problem(error)}.") from error
    placement, folder = choose_placement(device), RunFolder(Path(out).expanduser())
    origin = None if from_model is None else locate(from_model)
    keep_freed_memory()
    # The caller's random numbers are left alone.
    with closing(open_source(data)) as source, torch.random.fork_rng([]), torch.enable_grad():
        if not source.names:
            raise no_pictures(source)
        with folder.claimed():
            inherited = None
            if stored := folder.read_settings():
                settings = _resumed_settings(stored, options, budget, origin, folder)
            else:
                inherited = load(origin, device="cpu") if origin else None
                settings = plan_run(source, options, budget, inherited, placement)
            card = settings.card.with_terms(license, credit)
            settings = settings.model_copy(update={"card": card, "origin": settings.origin or _digest(origin)})
            with closing(_read_pictures(source, settings, folder)) as dataset:
                settings = _tied_to(dataset, settings, folder)
                torch.default_generator.manual_seed(settings.seed)
                objective = build_objective(settings.generator, settings.recipe, placement)
                if stored:
                    position = folder.restore(objective)
                    say(f"resuming at step {position.step}")
                else:
                    continuing = bool(origin and inherited and _inherit(objective, inherited, origin))
                    first_step = make_step(0, 0.0, dataset, settings, placement.device)
                    objective.prepare(first_step, len(dataset), continuing=continuing)
                    position = Position(setup_seconds=time.monotonic() - began)
                folder.write_settings(settings)
                say(f"{len(dataset)} pictures, preset {settings.preset}, {settings.resolution} px, on {placement}")
                run_loop(objective, dataset, settings, folder, position)
    return load(folder.path, device=placement.device)


def _resumed_settings(
    stored: RunSettings, options: Options, budget: Budget, origin: Path | None, folder: RunFolder
) -> RunSettings:
    """The budget may change on resuming; nothing else may."""
    for name, value in options.model_dump(exclude_none=True).items():
        if value != getattr(stored, name):
            raise PosableError(
                f"The run in {folder.path} began with {name} {getattr(stored, name)}, not {value}.\n"
                f"Leave out --{name} to resume it, or give --out a new folder."
            )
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


def _inherit(objective: Objective, model: Model, path: Path) -> bool:
    """Start from a model's weights. Returns whether its file also holds the networks that trained it."""
    inherited = model.generator.state_dict()
    # Levels that a larger resolution adds keep their fresh weights.
    weights = {name: inherited.get(name, fresh) for name, fresh in objective.generator.state_dict().items()}
    load_weights(objective.generator, weights, path)
    load_weights(objective.average, weights, path)
    if companions := read_companions(path):
        load_weights(objective.companions, companions, path)
    return bool(companions)
