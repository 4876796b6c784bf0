"""Fits a quick run's resolution, width and warm start to its budget, by timing a few steps on the device."""

import math
import time
from collections.abc import Callable
from functools import partial

import torch

from posable.core.devices import Placement
from posable.training.objective import Step
from posable.training.recipes.quick.objective import WARM_START_SIZE, QuickHyperparameters, QuickObjective
from posable.training.recipes.spec import Conditions, Networks, unchanged

# A larger picture is worth its cost only when the budget buys this many steps at that size.
_STEPS_NEEDED = {128: 1_800, 256: 20_000}
# Likewise for a generator that is so many times as wide, at the run's resolution.
STEPS_NEEDED_TO_WIDEN = {2: 20_000, 4: 100_000}
# In a shorter run, the generator cannot learn to draw the random codes that lie beyond the real ones.
STEPS_NEEDED_TO_SHRINK_CODES = 5_000
CODE_SCALE = 0.8
_MOST_WARM_STEPS = 2_000
_MOST_WARM_FRACTION = 0.45


def fit_to_budget(
    networks: Networks, hp: QuickHyperparameters, conditions: Conditions
) -> tuple[int, QuickHyperparameters]:
    """Return the resolution, and the hyperparameters that suit the run's length. Fine-tuning has no warm start."""
    if conditions.origin:
        return unchanged(hp.model_copy(update={"warm_until": 0.0}), conditions)
    affordable_steps = partial(_affordable_steps, networks, hp, conditions)
    small_steps = affordable_steps(min(conditions.resolution or WARM_START_SIZE, WARM_START_SIZE))
    resolution = conditions.resolution or _choose_resolution(small_steps, affordable_steps, conditions.picture_side())
    changes: dict[str, object] = {"warm_until": min(_MOST_WARM_FRACTION, _MOST_WARM_STEPS / small_steps)}
    if hp.lcgan_losses and small_steps >= STEPS_NEEDED_TO_SHRINK_CODES:
        changes["code_scales"] = 1.0, CODE_SCALE
    return resolution, hp.model_copy(update=changes)


def choose_width(widened: Callable[[int], Networks], hp: QuickHyperparameters, conditions: Conditions) -> Networks:
    """Return the widest networks for which the budget buys enough steps at the resolution already chosen."""
    size = conditions.resolution or WARM_START_SIZE
    networks = widened(1)
    steps = _affordable_steps(networks, hp, conditions, size)
    for factor, needed in STEPS_NEEDED_TO_WIDEN.items():
        # A width is only timed if the one below could afford it.
        if steps < needed or (steps := _affordable_steps(widened(factor), hp, conditions, size)) < needed:
            break
        networks = widened(factor)
    return networks


def seconds_per_step(networks: Networks, hp: QuickHyperparameters, size: int, placement: Placement) -> float:
    """Time real steps with every loss and no augmentation, on networks that are then thrown away."""

    def noise(count: int, random: torch.Generator) -> torch.Tensor:
        return torch.rand(count, size, size, 3, generator=random).permute(0, 3, 1, 2).to(placement.device)

    plain = hp.model_copy(update={"augment_over": None})
    objective = QuickObjective(networks.build(size).place(placement), plain, placement, noise)
    durations = []
    for number in range(4):
        began = time.perf_counter()
        objective.train_step(Step(number, 1.0, torch.Generator()))["reconstruction"].item()  # waits for the device
        durations.append(time.perf_counter() - began)
    return min(durations)  # the first steps also pay for choosing kernels


def _affordable_steps(networks: Networks, hp: QuickHyperparameters, conditions: Conditions, size: int) -> float:
    minutes = conditions.budget.minutes
    by_time = 60 * minutes / seconds_per_step(networks, hp, size, conditions.placement) if minutes else math.inf
    return min(by_time, conditions.budget.steps or math.inf)


def _choose_resolution(small_steps: float, affordable_steps: Callable[[int], float], picture_side: int) -> int:
    """Return the largest size that the pictures fill and at which the budget buys enough steps."""
    resolution = WARM_START_SIZE
    steps = small_steps
    for size, needed in _STEPS_NEEDED.items():
        # A size is only timed if the one below could afford it.
        if picture_side < 0.75 * size or steps < needed or (steps := affordable_steps(size)) < needed:
            break
        resolution = size
    return resolution
