"""Resolves the options of `posable train` and a preset into the settings of a run."""

from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from posable.core.card import Card
from posable.core.devices import Placement
from posable.core.errors import PosableError
from posable.core.files import digest_of
from posable.core.model import Model
from posable.data.proportions import Size, common_quarters, crop_warning, sample_sizes, size_at, typical_side
from posable.data.sources import Source
from posable.data.survey import Fit
from posable.training.budget import Budget
from posable.training.config import RunSettings
from posable.training.options import SIDES, GeneratorChoices, TrainOptions, given_choices, resolution_of, size_of
from posable.training.pictures import name_of
from posable.training.recipes.registry import DEFAULT_PRESET, LATER_STAGES, REPLACED_PRESETS, all_presets, find_preset
from posable.training.recipes.spec import Conditions, Preset

# Of a run's minutes, each later stage takes this fraction, up to a limit.
_LATER_STAGE_FRACTION = 0.04
_MOST_LATER_STAGE_MINUTES = 15
_SQUARE = (4, 4)


def plan_generator(
    source: Source, options: TrainOptions, origin: tuple[Model, Path] | None, placement: Placement
) -> RunSettings:
    """Return the settings of a new run. `origin` is the --from model and its file."""
    inherited = origin[0] if origin else None
    options = _with_framing_of(inherited, options)
    name = options.preset or (_preset_for(inherited) if inherited else DEFAULT_PRESET)
    recipe, preset = find_preset(name)
    schedule = _choose_schedule(options.schedule, preset, name)
    run_budget = options.budget or (Budget(steps=preset.schedules[schedule].steps) if schedule else preset.budget)
    budget, later_budgets = split_budget(run_budget, preset, schedule)

    augment = _should_augment(options.augment, preset, name, len(source.names))
    changes = dict(preset.schedules[schedule].hyperparameters) if schedule else {}
    if preset.augmentation and augment:
        changes["augment_over"] = preset.augmentation.adapts_over
    for loss in options.without:
        if loss not in preset.optional_losses:
            choices = f"It can leave out: {', '.join(preset.optional_losses) or 'none'}"
            raise PosableError(f"The {name} preset has no {loss} loss for --without. {choices}.")
        changes[preset.optional_losses[loss]] = 0.0

    sizes = sample_sizes(source)
    quarters = _choose_quarters(options, preset, name, inherited, sizes)
    side = max(size_of(options.resolution)) if options.resolution else inherited.resolution if inherited else None
    config = _inherited_config(inherited, preset, name, side) if inherited and side else None
    picture_side = typical_side(sizes, quarters, is_padded=options.fit == "pad")
    conditions = Conditions(side or preset.resolution, budget, placement, inherited, picture_side)
    side, hyperparameters, networks = preset.adapt(preset.hyperparameters.model_copy(update=changes), conditions)
    size = size_at(quarters, side)
    config = config or (networks or preset.networks).config_at(side)
    if preset.networks.reshape:
        config = preset.networks.reshape(config, _quarters_of(size))
    resolved: dict[str, Any] = {
        "preset": name,
        "schedule": schedule,
        "resolution": resolution_of(size),
        "augment": augment,
    }
    return RunSettings(
        **given_choices(options, GeneratorChoices) | resolved,
        data=name_of(source),
        cut_off_warning=crop_warning(sizes, size) if options.fit == "crop" else None,
        budget=budget,
        run_budget=run_budget,
        later_budgets=later_budgets,
        family=preset.networks.family,
        generator=config.model_dump(mode="json"),
        recipe=recipe.name,
        hyperparameters=hyperparameters.model_dump(mode="json"),
        origin=digest_of(origin[1]) if origin else None,
        card=inherited.card.of_generator() if inherited else Card(),
    )


def split_budget(run_budget: Budget, preset: Preset[Any], schedule: str | None) -> tuple[Budget, dict[str, Budget]]:
    """Return the generator's budget and that of each later stage. They share the minutes, and each has all the steps.

    A schedule's steps are the generator's alone, so with those the later stages keep their own presets' budgets.
    """
    if schedule and run_budget == Budget(steps=preset.schedules[schedule].steps):
        return run_budget, {stage: LATER_STAGES[stage].budgets[name] for stage, name in preset.later_stages.items()}
    if run_budget.minutes is None:
        return run_budget, dict.fromkeys(preset.later_stages, run_budget)
    each = min(_LATER_STAGE_FRACTION * run_budget.minutes, _MOST_LATER_STAGE_MINUTES)
    own = Budget(minutes=run_budget.minutes - len(preset.later_stages) * each, steps=run_budget.steps)
    return own, dict.fromkeys(preset.later_stages, Budget(minutes=each, steps=run_budget.steps))


def with_run_budget(stored: RunSettings, run_budget: Budget | None) -> RunSettings:
    """Return a resumed run's settings. Only a different budget is split anew, so an upgrade moves no stage's end."""
    if run_budget is None or run_budget == stored.run_budget:
        return stored
    budget, later_budgets = split_budget(run_budget, find_preset(stored.preset)[1], stored.schedule)
    return stored.model_copy(update={"run_budget": run_budget, "budget": budget, "later_budgets": later_budgets})


def _with_framing_of(origin: Model | None, options: TrainOptions) -> TrainOptions:
    """Return the options with the `fit` and `mirror` that last trained the --from model, unless they were given."""
    recorded = origin.card.training[-1].settings if origin and origin.card.training else {}
    allowed: dict[str, tuple[object, ...]] = {"fit": get_args(Fit), "mirror": (False, True)}
    kept = {name: recorded[name] for name in allowed.keys() - options.model_fields_set if name in recorded}
    return options.model_copy(update={name: value for name, value in kept.items() if value in allowed[name]})


def _choose_quarters(
    options: TrainOptions, preset: Preset[Any], name: str, origin: Model | None, sizes: list[Size]
) -> Size:
    """Return the model's width and height in quarters of its longer side."""
    asked = _quarters_of(size_of(options.resolution)) if options.resolution else None
    if origin:
        _check_resolution(origin)
        quarters = _quarters_of(origin.size)
        if asked not in (None, quarters):
            raise PosableError(
                f"The --from model draws {origin.size[0]}x{origin.size[1]}, and keeps those proportions. "
                "Change --resolution, or leave it out."
            )
    elif asked:
        quarters = asked
    else:
        return common_quarters(sizes) if preset.networks.reshape and options.fit != "subject" else _SQUARE
    if quarters != _SQUARE and not preset.networks.reshape:
        raise PosableError(
            f"The {name} preset trains only square models. The quick preset also trains tall or wide ones."
        )
    if quarters != _SQUARE and options.fit == "subject":
        raise PosableError("--fit subject crops squares, and this model is not square. Give --fit crop or --fit pad.")
    return quarters


def _quarters_of(size: Size) -> Size:
    return 4 * size[0] // max(size), 4 * size[1] // max(size)


def _choose_schedule(asked: str | None, preset: Preset[Any], name: str) -> str | None:
    if asked is None:
        return next(iter(preset.schedules), None)
    if not preset.schedules:
        raise PosableError(f"The {name} preset has no schedules. Leave out --schedule.")
    if asked not in preset.schedules:
        raise PosableError(f"--schedule must be one of {', '.join(preset.schedules)}, not {asked!r}.")
    return asked


def _should_augment(asked: bool | None, preset: Preset[Any], name: str, picture_count: int) -> bool:
    if preset.augmentation is None:
        if asked:
            raise PosableError(f"The {name} preset has no augmentation. Leave out --augment.")
        return False
    return picture_count < preset.augmentation.default_below if asked is None else asked


def _preset_for(origin: Model) -> str:
    """Return the preset that trained a model or, for an imported model, the first that can train it at its size."""
    presets = all_presets()
    if origin.card.training:
        name = origin.card.training[-1].preset
        if (name := REPLACED_PRESETS.get(name, name)) not in presets:
            raise PosableError(f"The --from model was trained with an unknown preset, {name!r}. Choose with --preset.")
        return name
    _check_resolution(origin)
    for name, preset in presets.items():
        is_large_enough = preset.resolution is None or preset.resolution >= origin.resolution
        if is_large_enough and preset.networks.config_from(origin.generator, origin.resolution):
            return name
    raise PosableError(
        f"No preset can train this {origin.generator.family}. --from takes an LC-GAN, a StyleGAN2 or a MobileStyleGAN."
    )


def _inherited_config(origin: Model, preset: Preset[Any], name: str, resolution: int) -> BaseModel:
    if resolution < origin.resolution and not preset.networks.can_shrink:
        raise PosableError(
            f"The --from model draws {origin.resolution} px and cannot shrink to {resolution}. Leave out --resolution."
        )
    if config := preset.networks.config_from(origin.generator, resolution):
        return config
    raise PosableError(
        f"The {name} preset cannot train the --from model's architecture at {resolution} px. "
        "Leave out --preset and --resolution."
    )


def _check_resolution(origin: Model) -> None:
    is_trainable = origin.resolution in SIDES and size_at(_quarters_of(origin.size), origin.resolution) == origin.size
    if origin.generator.channels != 3 or not is_trainable:
        raise PosableError("--from takes a colour model of a size that --resolution takes. Leave out --from.")
    if origin.classes:
        raise PosableError("--from takes a model without classes. Leave out --from.")
