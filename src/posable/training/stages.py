"""The wiring that all trainers share: it skips, starts or resumes each stage of a run."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from posable.core.card import Card, TrainingRecord
from posable.core.devices import Placement, benchmarked_convolutions
from posable.core.model import Model
from posable.core.model_file import read_aux_networks, write_model
from posable.data.manifest import write_manifest
from posable.loading import load, load_aux_networks
from posable.training import distributed
from posable.training.budget import Budget, TrainState
from posable.training.callbacks.dispatch import emit
from posable.training.callbacks.events import Notice
from posable.training.callbacks.health import check_mode_collapse
from posable.training.checkpoint import is_of_earlier_recipe
from posable.training.config import LaterStageSettings, RunSettings, StageSettings
from posable.training.finetune import inherit_weights
from posable.training.migrations import EARLIER_RECIPE
from posable.training.objective import make_step
from posable.training.pictures import Pictures, picture_warnings
from posable.training.recipes.registry import build_objective, find_preset
from posable.training.recipes.spec import Stage, StageInputs, StageOutputs, StageRecipe
from posable.training.run_folder import RunFolder, StageFiles
from posable.training.trainer import Trainer
from posable.training.validation import Validator


class StageRunner:
    """Runs the stages of one call in a claimed run folder, and keeps the finished model that they would replace."""

    def __init__(self, folder: RunFolder, pictures: Pictures | None) -> None:
        self.folder = folder
        self.pictures = pictures
        self._has_written = False

    def run(
        self,
        settings: StageSettings,
        build: Callable[[], Stage],
        *,
        is_resumed: bool,
        began: float,
        compile: bool = False,
    ) -> bool:
        """Train a stage and return True. If it has spent its budget already, write nothing and return False.

        `began` is when setting the stage up began, on the clock of `time.monotonic`.
        """
        files = StageFiles(self.folder, settings.trains)
        resuming = "resuming" if files.is_first else f"resuming the {files.stage}"
        end = _finished_state(self.folder, settings)
        if end and settings.budget.is_spent(end):
            emit(Notice(f"{resuming} at step {end.step}: the {files.stage} is finished"))
            return False
        torch.default_generator.manual_seed(settings.seed)
        stage = build()
        emit(Notice(stage.description))
        with benchmarked_convolutions():  # every step has the same shapes
            state = files.restore(stage.objective) if is_resumed else None
            self._before_writing(is_model_finished=end is not None or not is_resumed)
            if state:
                emit(Notice(f"{resuming} at step {state.step}"))
                distributed.run_on_rank0(lambda: files.write_settings(settings))
                if distributed.run_on_rank0(partial(is_of_earlier_recipe, files.checkpoint)):
                    emit(Notice(EARLIER_RECIPE, is_warning=True))
                if not stage.objective.is_prepared:
                    distributed.run_on_rank0(partial(self._upgrade, files, stage, state))
                    files.restore(stage.objective)
            else:
                state = distributed.run_on_rank0(lambda: self._start(files, settings, stage, began))
                if not distributed.is_rank0():
                    files.restore(stage.objective)
            stage.objective.is_compiled = compile
            Trainer(stage, settings, files, state).run()
        return True

    def run_later_stage(
        self,
        recipe: StageRecipe[Any],
        settings: LaterStageSettings,
        model: Model,
        source: Path,
        *,
        is_resumed: bool,
        began: float,
    ) -> None:
        """Add a network to `model`, which was read from the file `source`."""

        def build() -> Stage:
            return recipe.build(settings, StageInputs(model, load_aux_networks(source), self.pictures, began))

        self.run(settings, build, is_resumed=is_resumed, began=began)

    def change_terms(self, stored: RunSettings, card: Card) -> None:
        """Give a run whose generator is finished the licence and the credit of `card`. No weight changes."""

        def rewrite() -> None:
            model = load(self.folder.model, device="cpu")
            relabelled = replace(model, card=model.card.with_terms(card.license, card.credit))
            write_model(self.folder.model, relabelled, read_aux_networks(self.folder.model))
            StageFiles(self.folder, stored.trains).write_settings(stored.model_copy(update={"card": card}))

        self._before_writing(is_model_finished=True)
        distributed.run_on_rank0(rewrite)

    def _before_writing(self, *, is_model_finished: bool) -> None:
        """Keep the model that this call found, if it is a finished one. Models between its own stages are not kept."""
        must_keep = is_model_finished and not self._has_written
        if must_keep and (copy := distributed.run_on_rank0(self.folder.keep_finished_model)):
            emit(Notice(f"the finished model is kept as {copy}"))
        self._has_written = True

    def _start(self, files: StageFiles, settings: StageSettings, stage: Stage, began: float) -> TrainState:
        """Prepare a new stage and save its step 0, from which the other ranks start and to which it can roll back."""
        files.checkpoint.unlink(missing_ok=True)  # a later stage's, if its generator has changed since
        files.write_settings(settings)
        if self.pictures and files.is_first:
            write_manifest(self.pictures.dataset, self.folder.manifest)
        stage.prepare()
        state = TrainState(setup_seconds=time.monotonic() - began)
        files.save_start(stage.objective, state)
        return state

    def _upgrade(self, files: StageFiles, stage: Stage, state: TrainState) -> None:
        stage.prepare()
        files.save(stage.objective, state)


def _finished_state(folder: RunFolder, settings: StageSettings) -> TrainState | None:
    """Return the state at which a stage last finished, if the run's model is still the one that it ended with."""
    record = distributed.run_on_rank0(lambda: folder.record_of(settings.trains))
    end = settings.finished
    return end if end and record and record.steps == end.step else None


def with_budget(settings: LaterStageSettings, budget: Budget | None) -> LaterStageSettings:
    """Return the settings with a new budget, or as they are if none was given."""
    return settings.model_copy(update={"budget": budget}) if budget else settings


def build_generator_stage(
    settings: RunSettings,
    folder: RunFolder,
    pictures: Pictures,
    placement: Placement,
    origin: tuple[Model, Path] | None,
    *,
    is_resumed: bool,
) -> Stage:
    """Build the stage that trains a generator with any recipe. `origin` is the --from model and its file."""
    sample_real = pictures.sampler(mirror=settings.mirror, device=placement.device)
    objective = build_objective(settings, placement, sample_real)

    def prepare() -> None:
        if origin:
            inherit_weights(objective, settings.preset, *origin)
        objective.prepare(make_step(settings.seed, 0), settings.pictures, is_inherited=is_resumed or origin is not None)

    def model_at(state: TrainState) -> Model:
        history = (*settings.card.training, _record(settings, state))
        return Model(objective.export_generator(), settings.card.model_copy(update={"training": history}))

    validator = Validator(Model(objective.ema, settings.card), pictures, placement, mirror=settings.mirror)
    outputs = StageOutputs(
        model=model_at,
        generator=lambda: objective.ema,
        aux_networks=objective.aux_networks.state_dict,
        sheets=validator.sheets,
        preview=validator.preview,
        metrics=validator.metrics,
        judged_by="distance",
        checks={"variety": partial(check_mode_collapse, folder.best)},
        warnings=picture_warnings(settings),
        restart_from=folder.best,
    )
    ranks = f", {distributed.world_size()} ranks" if distributed.world_size() > 1 else ""
    description = (
        f"{settings.pictures} pictures{', augmented' * settings.augment}, preset {settings.preset}, "
        f"{settings.resolution} px, on {placement}{ranks}"
    )
    return Stage(objective, prepare, outputs, find_preset(settings.preset)[1].saves, description)


def _record(settings: RunSettings, state: TrainState) -> TrainingRecord:
    stored = settings.model_dump(mode="json")
    return TrainingRecord(
        data=settings.data,
        pictures=settings.pictures,
        preset=settings.preset,
        steps=state.step,
        minutes=state.minutes,
        settings={name: stored[name] for name in ("schedule", "fit", "mirror", "seed")}
        | {"recipe": {"objective": settings.recipe, **stored["hyperparameters"]}, "budget": stored["run_budget"]},
    )
