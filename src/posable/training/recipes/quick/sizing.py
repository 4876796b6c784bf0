"""Fits a quick run's resolution, width, batch and warm start to its budget, by timing a few steps on the device.

The resolution grows while the budget still buys enough steps. On a GPU, which a small step leaves mostly idle, it and
the width and the batch also grow while that costs hardly any time.
"""

import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from posable.core.devices import Placement, is_out_of_memory
from posable.training.objective import Step
from posable.training.recipes.quick.objective import WARM_START_SIZE, QuickHyperparameters, QuickObjective
from posable.training.recipes.spec import Adapted, Conditions, Networks, unchanged

# A larger picture is worth its cost only when the budget buys this many steps at that size.
_STEPS_NEEDED = {128: 1_800, 256: 20_000}
# Of the width and of the batch. A wider generator learns no more from the same time, so no budget is spent on one.
FACTORS = (2, 4)
_NEARLY_FREE = 0.75  # the fraction of the smallest run's steps that a larger one must keep
# In a shorter run, the generator cannot learn to draw the random codes that lie beyond the real ones.
_STEPS_NEEDED_TO_SHRINK_CODES = 5_000
_CODE_SCALE = 0.8
_MOST_WARM_STEPS = 2_000
# The full learning rate would first undo much of what a --from model has learned.
_GOING_ON: dict[str, object] = {"warm_until": 0.0, "lr": 0.0007, "ema_rampup": 0.15}
_REFINING: dict[str, object] = {"code_scales": (_CODE_SCALE, _CODE_SCALE)}


class Size(NamedTuple):
    """How large a run is."""

    resolution: int
    width: int = 1  # as a multiple of the preset's channels
    batch: int = 1  # as a multiple of the preset's batch


def fit_to_budget(
    widened: Callable[[int], Networks], hp: QuickHyperparameters, conditions: Conditions, *, can_widen: bool
) -> Adapted[QuickHyperparameters]:
    """Return the resolution, the hyperparameters and the networks that suit the run's length.

    `widened` gives the networks with so many times the usual channels. Going on from a model has no warm start.
    """
    if conditions.origin:
        is_mature = sum(run.steps for run in conditions.origin.card.training) >= _STEPS_NEEDED_TO_SHRINK_CODES
        return unchanged(hp.model_copy(update=_GOING_ON | (_REFINING if is_mature else {})), conditions)

    def affordable_steps(size: Size) -> float:
        minutes, most = conditions.budget.minutes, conditions.budget.steps or math.inf
        timed = hp.model_copy(update={"batch": size.batch * hp.batch})
        if minutes is None:
            return most
        seconds = seconds_per_step(widened(size.width), timed, size.resolution, conditions.placement)
        return min(most, 60 * minutes / seconds)

    size = Size(conditions.resolution or WARM_START_SIZE)
    steps = first_steps = affordable_steps(size)
    # A number of steps buys the same run on any device.
    is_idle = conditions.placement.device.type != "cpu" and not conditions.budget.steps
    enough = _NEARLY_FREE * first_steps if is_idle else math.inf
    side = 0 if conditions.resolution else conditions.picture_side
    only_if_free = dict.fromkeys(FACTORS if is_idle else (), math.inf)
    ladders: dict[str, Mapping[int, float]] = {  # each larger value, and the steps that it needs
        "resolution": {each: needed for each, needed in _STEPS_NEEDED.items() if side >= 0.75 * each},
        "width": only_if_free if can_widen else {},
        "batch": only_if_free,
    }
    for dimension, ladder in ladders.items():
        for value, needed in ladder.items():
            larger = size._replace(**{dimension: value})
            # A size is only timed if the one below could afford it.
            if steps < min(needed, enough) or (fewer := affordable_steps(larger)) < min(needed, enough):
                break
            size, steps = larger, fewer
    changes: dict[str, object] = {
        "batch": size.batch * hp.batch,
        "warm_until": min(hp.warm_until, _MOST_WARM_STEPS / max(1, first_steps)),
    }
    if first_steps >= _STEPS_NEEDED_TO_SHRINK_CODES:
        changes["code_scales"] = 1.0, _CODE_SCALE
    return Adapted(size.resolution, hp.model_copy(update=changes), widened(size.width))


def seconds_per_step(networks: Networks, hp: QuickHyperparameters, size: int, placement: Placement) -> float:
    """Time real steps with every loss and no augmentation, on networks that are then thrown away."""

    def noise(count: int, random: torch.Generator) -> torch.Tensor:
        return torch.rand(count, size, size, 3, device=placement.device).permute(0, 3, 1, 2)

    plain = hp.model_copy(update={"augment_over": None})
    durations = []
    try:
        objective = QuickObjective(networks.build(size).place(placement), plain, placement, noise)
        for number in range(4):
            began = time.perf_counter()
            objective.train_step(Step(number, 1.0, torch.Generator()))["reconstruction"].item()  # waits for the device
            durations.append(time.perf_counter() - began)
    except RuntimeError as error:
        if not is_out_of_memory(error) or size <= WARM_START_SIZE:
            raise
        return math.inf
    return min(durations[1:])  # the first takes no optimiser's step, and pays for choosing kernels
