"""The three trainers, `posable.train`, `posable.train_transformer` and `posable.train_encoder`, and their dry runs."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from posable.core.devices import Placement
from posable.core.errors import PosableError
from posable.core.files import FINISHED_FOLDER_NAME, MODEL_NAME, RUN_SETTINGS_NAME, digest_of
from posable.core.identity import identity_of
from posable.core.model import Model
from posable.data.manifest import used_digests
from posable.data.sources import Source, open_source
from posable.data.survey import Fit, no_pictures
from posable.loading import load, locate
from posable.training import distributed
from posable.training.budget import Budget
from posable.training.callbacks.dispatch import cancellable, emit, listening, task
from posable.training.callbacks.events import Notice
from posable.training.callbacks.progress import TerminalProgress
from posable.training.config import LaterStageSettings, RunSettings, StageSettings, check_unchanged
from posable.training.options import (
    AddNetworkOptions,
    AnyPath,
    CallOptions,
    GeneratorChoices,
    TrainEncoderOptions,
    TrainOptions,
    TrainTransformerOptions,
    size_of,
    with_keywords,
)
from posable.training.pictures import (
    check_generator_pictures,
    check_later_stage_pictures,
    early_warnings,
    framing_for,
    measure_subject,
    name_of,
    picture_warnings,
    read_pictures,
)
from posable.training.planning import plan_generator, with_run_budget
from posable.training.recipes.registry import LATER_STAGES, find_preset
from posable.training.recipes.spec import StageRecipe
from posable.training.run_folder import RunFolder, StageFiles
from posable.training.stages import StageRunner, build_generator_stage, with_budget
from posable.training.trainer import training_mode

_CROPPING_FRACTION = 0.4  # of the generator's minutes


class Plan(NamedTuple):
    """What a trainer would do: the resolved settings of its first stage, and each stage's budget."""

    settings: dict[str, Any]  # as posable-run.json would hold them, without what only training can fill in
    budgets: dict[str, Budget]
    is_resumed: bool
    warnings: tuple[str, ...] = ()  # of a new run's pictures, as far as that can be told without decoding them


@with_keywords(TrainOptions)
def train(options: TrainOptions) -> Model:
    """Train a generator on pictures, and then its latent transformer and its encoder, or resume the run in `out`."""
    began = time.monotonic()
    _check_preset(options)
    folder = RunFolder(Path(options.out).expanduser(), "generator")
    with _calling(options) as placement, _opened(options.data, folder) as source, ExitStack() as stack:
        origin_file = None if options.from_model is None else locate(options.from_model)
        stack.enter_context(folder.claimed())
        stored, settings, origin = _resolve_generator(options, folder, source, origin_file, placement)
        is_resumed = stored is not None
        deadline = began + _CROPPING_FRACTION * 60 * (settings.budget.minutes or math.inf)
        framing = framing_for(source, settings.fit, folder.manifest, placement.device, deadline, is_resumed=is_resumed)
        pictures = stack.enter_context(
            closing(read_pictures(source, size_of(settings.resolution), framing, folder.path))
        )
        check_generator_pictures(settings, pictures, folder.manifest)
        found: dict[str, Any] = {"pictures": len(pictures.dataset), "fingerprint": pictures.fingerprint}
        if not stored:
            found |= {"unpacks": source.has_unpacked, "subject_coverage": measure_subject(pictures, placement.device)}
        settings = settings.model_copy(update=found)
        for warning in picture_warnings(settings):
            emit(Notice(warning, is_warning=True))
        runner = StageRunner(folder, pictures)
        build = partial(build_generator_stage, settings, folder, pictures, placement, origin, is_resumed=is_resumed)
        has_trained = runner.run(settings, build, is_resumed=is_resumed, began=began, compile=options.compile)
        if stored and not has_trained and settings.card != stored.card:
            runner.change_terms(stored, settings.card)
        for name in () if options.only_generator else settings.later_budgets:
            _continue_with(LATER_STAGES[name], runner, settings, placement, is_budget_given=options.budget is not None)
        return load(folder.path, device=placement.device)


@with_keywords(TrainTransformerOptions)
def train_transformer(options: TrainTransformerOptions) -> Model:
    """Train a latent transformer for any model, or resume the run in `out`. `model=None` means the bundled cats."""
    return _add_network(LATER_STAGES["transformer"], options)


@with_keywords(TrainEncoderOptions)
def train_encoder(options: TrainEncoderOptions) -> Model:
    """Train an encoder of photos for any model, or resume the run in `out`. `model=None` means the bundled cats."""
    return _add_network(LATER_STAGES["encoder"], options)


@with_keywords(TrainOptions)
def plan_training(options: TrainOptions) -> Plan:
    """Return the settings and budgets that `train` would use with the same arguments. It writes nothing."""
    _check_preset(options)
    folder = RunFolder(Path(options.out).expanduser(), "generator")
    with _calling(options) as placement, _opened(options.data, folder) as source:
        origin_file = None if options.from_model is None else locate(options.from_model)
        folder.check_usable()
        stored, settings, _ = _resolve_generator(options, folder, source, origin_file, placement)
    later_budgets = {} if options.only_generator else settings.later_budgets
    warnings = () if stored else early_warnings(settings, len(source.names))
    return Plan(_chosen(settings), {settings.trains: settings.budget, **later_budgets}, stored is not None, warnings)


def plan_added_network(stage: str, options: AddNetworkOptions) -> Plan:
    """Return the settings and the budget that `train_transformer` or `train_encoder` would use. It writes nothing."""
    folder = RunFolder(Path(options.out).expanduser(), stage)
    with _calling(options) as placement:
        folder.check_not_replaced(source := locate(options.model))
        folder.check_usable()
        stored, settings = _resolve_added(LATER_STAGES[stage], options, folder, load(source, device=placement.device))
        if options.pictures is not None and not stored:
            with _opened(options.pictures, folder) as pictures:
                settings = settings.model_copy(update={"data": name_of(pictures)})
    return Plan(_chosen(settings), {stage: settings.budget}, is_resumed=stored is not None)


def _chosen(settings: StageSettings) -> dict[str, Any]:
    measured = {"pictures", "fingerprint", "unpacks", "subject_coverage", "cut_off_warning"}
    return settings.model_dump(mode="json", exclude={*measured, "budget", "later_budgets"})


def _check_preset(options: TrainOptions) -> None:
    """Refuse an unknown preset before any pictures are listed, which can take long."""
    if options.preset:
        find_preset(options.preset)


@contextmanager
def _calling(options: CallOptions) -> Iterator[Placement]:
    """Set up one call of any trainer: its ranks, its device, its callbacks and its cancel token."""
    callbacks = [TerminalProgress()] if options.callbacks is None else options.callbacks
    placement = distributed.join(options.device)
    with listening(callbacks), cancellable(options.cancel), training_mode():
        yield placement


@contextmanager
def _opened(data: AnyPath, folder: RunFolder) -> Iterator[Source]:
    with closing(_open_for_run(data, folder)) as source:
        if not source.names:
            raise no_pictures(source)
        yield source


def _open_for_run(data: AnyPath, folder: RunFolder) -> Source:
    """Open the data of a run. One that resumes reads it as it did at its start, which may be in an earlier release."""
    if not StageFiles(folder, folder.first_stage).checkpoint.exists():
        return open_source(data, progress=task)
    try:
        unpacks = json.loads((folder.path / RUN_SETTINGS_NAME).read_bytes()).get("unpacks", False)
    except (OSError, ValueError, AttributeError):
        unpacks = True  # the damage is reported when the settings are read in full
    return open_source(data, used_digests(folder.manifest), unpack=unpacks, progress=task)


def _resolve_generator(
    options: TrainOptions, folder: RunFolder, source: Source, origin_file: Path | None, placement: Placement
) -> tuple[RunSettings | None, RunSettings, tuple[Model, Path] | None]:
    """Return the stored settings if the run resumes, the settings to train with, and a new run's --from model."""
    origin = None
    if stored := StageFiles(folder, "generator").read_settings(RunSettings):
        check_unchanged(options, GeneratorChoices, stored, folder.path)
        if origin_file and not _has_held(origin_file, stored.origin):
            raise PosableError(
                f"The run in {folder.path} did not begin from the model that {origin_file} holds now.\n"
                "Leave out --from to resume it, or give --out a new folder."
            )
        settings = with_run_budget(stored, options.budget)
    else:
        if origin_file:
            folder.check_not_replaced(origin_file)
            origin = load(origin_file, device="cpu"), origin_file
        settings = distributed.run_on_rank0(lambda: plan_generator(source, options, origin, placement))
    if options.compile and not find_preset(settings.preset)[0].can_compile:
        raise PosableError(f"The {settings.preset} preset cannot be compiled. Leave out --compile.")
    card = settings.card.with_terms(options.license, options.credit)
    return stored, settings.model_copy(update={"card": card}), origin


def _has_held(model_file: Path, digest: str | None) -> bool:
    """Return whether a model file has this digest, or had it before its own run was trained further."""
    earlier = model_file.parent.glob(f"{FINISHED_FOLDER_NAME}/*.safetensors") if model_file.name == MODEL_NAME else ()
    return any(digest_of(file) == digest for file in (model_file, *earlier))


def _continue_with(
    recipe: StageRecipe[Any], runner: StageRunner, run: RunSettings, placement: Placement, *, is_budget_given: bool
) -> None:
    """Run a later stage inside a generator's run. It starts again if the generator has changed since it last ran."""
    began = time.monotonic()
    model = load(runner.folder.model, device=placement.device)
    stored = StageFiles(runner.folder, recipe.name).read_settings(recipe.settings, model.generator)
    if stored and stored.generator.picture != identity_of(model.generator).picture:
        stored = None
    if stored:
        settings = with_budget(stored, run.later_budgets[recipe.name] if is_budget_given else None)
    else:
        shared = {name: value for name, value in dict(run).items() if name in recipe.choices.model_fields}
        shared["preset"] = find_preset(run.preset)[1].later_stages[recipe.name]
        choices = recipe.choices(**shared)
        settings = with_budget(recipe.plan(choices, model.generator), run.later_budgets[recipe.name])
        if recipe.picture_size:
            settings = settings.model_copy(update={"data": run.data, "fingerprint": run.fingerprint})
    runner.run_later_stage(recipe, settings, model, runner.folder.model, is_resumed=stored is not None, began=began)


def _add_network(recipe: StageRecipe[Any], options: AddNetworkOptions) -> Model:
    """Run a later stage in a run folder of its own, on any model."""
    began = time.monotonic()
    folder = RunFolder(Path(options.out).expanduser(), recipe.name)
    with _calling(options) as placement, ExitStack() as stack:
        source = None if options.pictures is None else stack.enter_context(_opened(options.pictures, folder))
        folder.check_not_replaced(model_file := locate(options.model))
        model = load(model_file, device=placement.device)
        stack.enter_context(folder.claimed())
        stored, settings = _resolve_added(recipe, options, folder, model)
        pictures = None
        if source and recipe.picture_size:
            width, height = (side * recipe.picture_size(settings) // model.resolution for side in model.size)
            framing = framing_for(
                source, settings.fit, folder.manifest, placement.device, is_resumed=stored is not None
            )
            pictures = stack.enter_context(closing(read_pictures(source, (width, height), framing, folder.path)))
        if stored:
            check_later_stage_pictures(stored, pictures, folder.manifest)
        elif pictures:
            settings = settings.model_copy(update=pictures.settings)
        runner = StageRunner(folder, pictures)
        runner.run_later_stage(recipe, settings, model, model_file, is_resumed=stored is not None, began=began)
        return load(folder.path, device=placement.device)


def _resolve_added(
    recipe: StageRecipe[Any], options: AddNetworkOptions, folder: RunFolder, model: Model
) -> tuple[LaterStageSettings | None, LaterStageSettings]:
    """Return the stored settings if the run resumes, and the settings to train with."""
    if stored := StageFiles(folder, recipe.name).read_settings(recipe.settings, model.generator):
        check_unchanged(options, recipe.choices, stored, folder.path)
        if stored.generator != identity_of(model.generator):
            raise PosableError(f"The run in {folder.path} began on another generator. Give --out a new folder.")
        return stored, with_budget(stored, options.budget)
    was_cropped = bool(model.card.training) and model.card.training[-1].settings.get("fit") == "subject"
    fit: Fit = "subject" if was_cropped and options.pictures is not None else "crop"
    return None, with_budget(recipe.plan(options, model.generator).model_copy(update={"fit": fit}), options.budget)
