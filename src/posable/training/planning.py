"""The settings of a new run. The `quick` preset's resolution and warm start are fitted to the budget and the device."""

import math
import time
from collections.abc import Callable, Sequence

import torch

from posable.core.card import Card
from posable.core.devices import Placement
from posable.core.errors import PosableError
from posable.core.model import Model
from posable.data.sources import Source
from posable.data.survey import typical_side
from posable.models.generators.lcgan.blocks import COMPACT_FIRST_PICTURE
from posable.models.generators.lcgan.config import LCGANConfig
from posable.training.objective import Step
from posable.training.pictures import name_of
from posable.training.presets import (
    AUGMENTING,
    PRESETS,
    RESOLUTIONS,
    SCHEDULES,
    GeneratorConfig,
    Preset,
    Recipe,
    build_objective,
)
from posable.training.quick import QuickRecipe
from posable.training.settings import AddedLoss, Budget, Options, RunSettings

# A larger picture is worth its cost only when the budget buys this many steps at that size.
_STEPS_TO_EARN = {128: 1_800, 256: 20_000}
_MOST_WARM_STEPS = 2_000
_MOST_WARM_SHARE = 0.45


def plan_run(
    source: Source, options: Options, budget: Budget, origin: Model | None, placement: Placement
) -> RunSettings:
    """`origin` is the model to go on from, if any."""
    name = options.preset or (_preset_of(origin) if origin else "quick")
    if name not in PRESETS:
        raise PosableError(f"The --from model was trained with an unknown preset, {name!r}. Choose one with --preset.")
    preset, fit = PRESETS[name], options.fit or "crop"
    recipe, default_steps = preset.recipe, preset.steps
    schedule = options.schedule or ("ffhq" if name.startswith("paper") else None)
    if schedule:
        if not name.startswith("paper"):
            raise PosableError(f"--schedule belongs to the paper presets, not to {name}. Leave it out.")
        default_steps, freeze_from = SCHEDULES[schedule]
        recipe = recipe.model_copy(update={"freeze_from": freeze_from})
        if placement.device.type != "cuda":
            # At 256 px a picture takes gigabytes, so a card's share of the batch would not fit in a laptop.
            recipe = recipe.model_copy(update={"part": 4 if name == "paper-256" else 2})
    augmenting = AUGMENTING[name.partition("-")[0]]
    augment = len(source.names) < augmenting.below if options.augment is None else options.augment
    if augment:
        recipe = recipe.model_copy(update={"augment_over": augmenting.over})
    recipe = _without(options.without or (), recipe, name)
    if budget == Budget():
        budget = Budget(minutes=preset.minutes, steps=default_steps)

    resolution = options.resolution or preset.resolution
    if origin:
        config = _inherited_config(origin, preset, name, options)
        if isinstance(recipe, QuickRecipe):
            recipe = recipe.model_copy(update={"warm_until": 0.0})
    elif isinstance(recipe, QuickRecipe):

        def steps_at(size: int) -> float:
            return _affordable_steps(budget.shared()[0], lambda: _seconds_per_step(preset, size, placement))

        small_steps = steps_at(min(resolution or COMPACT_FIRST_PICTURE, COMPACT_FIRST_PICTURE))
        config = preset.generator(resolution or _choose_resolution(small_steps, steps_at, typical_side(source, fit)))
        warm_until = min(_MOST_WARM_SHARE, _MOST_WARM_STEPS / small_steps)
        recipe = recipe.model_copy(update={"warm_until": warm_until})
    else:
        config = preset.generator(resolution or RESOLUTIONS[-1])
    return RunSettings(
        preset=name,
        schedule=schedule,
        resolution=2 << len(config.widths),
        augment=augment,
        without=options.without or (),
        fit=fit,
        mirror=bool(options.mirror),
        seed=options.seed or 0,
        generator=config,
        recipe=recipe,
        budget=budget,
        data=name_of(source),
        card=origin.card.of_generator() if origin else Card(),
    )


def _without(losses: Sequence[AddedLoss], recipe: Recipe, preset: str) -> Recipe:
    for loss in losses:
        if not isinstance(PRESETS[preset].largest, LCGANConfig) or not getattr(recipe, f"{loss}_weight", 0):
            raise PosableError(f"The {preset} preset has no {loss} loss. Leave out --without {loss}.")
    return recipe.model_copy(update={f"{loss}_weight": 0.0 for loss in losses})


def _preset_of(origin: Model) -> str:
    if origin.card.training:
        return origin.card.training[-1].preset
    is_compact = _trainable_config(origin).blocks == "compact"
    return "quick" if is_compact else f"paper-{max(origin.resolution, 256)}"


def _trainable_config(origin: Model) -> LCGANConfig:
    config = origin.generator.config
    if not isinstance(config, LCGANConfig):
        raise PosableError(f"--from takes an LC-GAN, and this is a {origin.generator.family}. Leave out --from.")
    if config.channels != 3 or config.constant != (4, 4) or config.resolution not in RESOLUTIONS:
        raise PosableError("--from takes a square colour model of 32 to 1024 px. Leave out --from.")
    # Stored averages would go stale.
    return config.model_copy(update={"stored_centre": False})


def _inherited_config(origin: Model, preset: Preset, name: str, options: Options) -> GeneratorConfig:
    if origin.generator.config == preset.generator(resolution := options.resolution or origin.resolution):
        return preset.generator(resolution)
    config = _trainable_config(origin)
    if not isinstance(preset.largest, LCGANConfig) or config.blocks != preset.largest.blocks:
        raise PosableError(f"The {name} preset cannot train the --from model's architecture. Leave out --preset.")
    if resolution < config.resolution:
        raise PosableError(
            f"The --from model draws {config.resolution} px and cannot shrink to {resolution}. Leave out --resolution."
        )
    added = preset.generator(resolution).widths[len(config.widths) :]
    return config.model_copy(update={"widths": config.widths + added, "pose_size": preset.largest.pose_size})


def _choose_resolution(small_steps: float, steps_at: Callable[[int], float], picture_side: int) -> int:
    resolution, steps = COMPACT_FIRST_PICTURE, small_steps
    for size, needed in _STEPS_TO_EARN.items():
        # A size is only timed if the one below could afford it.
        if picture_side < 0.75 * size or steps < needed or (steps := steps_at(size)) < needed:
            break
        resolution = size
    return resolution


def _affordable_steps(budget: Budget, seconds_per_step: Callable[[], float]) -> float:
    by_time = 60 * budget.minutes / seconds_per_step() if budget.minutes else math.inf
    return min(by_time, budget.steps or math.inf)


def _seconds_per_step(preset: Preset, size: int, placement: Placement) -> float:
    """Time real steps with every loss, on networks that are then thrown away."""

    def noise(count: int, random: torch.Generator) -> torch.Tensor:
        return torch.rand(count, size, size, 3, generator=random).permute(0, 3, 1, 2).to(placement.device)

    objective, durations = build_objective(preset.generator(size), preset.recipe, placement, noise), []
    for number in range(4):
        began = time.perf_counter()
        objective.advance(Step(number, 1.0, torch.Generator()))["reconstruction"].item()  # waits for the device
        durations.append(time.perf_counter() - began)
    return min(durations)  # the first steps also pay for choosing kernels
