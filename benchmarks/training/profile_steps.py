"""Profile one training step and one drag step, for the fraction of its time that each part takes."""

import cProfile
import itertools
import math
import pstats
import time

import torch

import posable
from benchmarks.harness import table
from benchmarks.options import MODEL
from posable.core.devices import choose_placement
from posable.training.objective import Step
from posable.training.recipes.quick.spec import QUICK


def seconds_each(work, count):
    began = time.perf_counter()
    for _ in range(count):
        work()
    return (time.perf_counter() - began) / count


def training_step(precision):
    preset = QUICK.presets["quick"]
    placement = choose_placement("cpu", precision)
    numbers = itertools.count()
    random = torch.Generator()

    def noise(count, random):
        return torch.rand(count, 128, 128, 3).permute(0, 3, 1, 2)

    objective = QUICK.objective(preset.networks.build(128).place(placement), preset.hyperparameters, placement, noise)

    def step():
        objective.train_step(Step(next(numbers), 0.9, random))

    seconds_each(step, 8)
    return step


def profile_training():
    plain = seconds_each(training_step("float32"), 8)
    step = training_step("auto")
    tuned = seconds_each(step, 8)
    heading = f"quick at 128 px: {tuned:.2f} s a step, {plain / tuned:.2f} times as fast as in float32"
    with torch.profiler.profile() as profile:
        seconds_each(step, 4)
    operations = sorted(profile.key_averages(), key=lambda each: -each.self_cpu_time_total)
    total = sum(each.self_cpu_time_total for each in operations)
    for each in operations[:8]:
        yield {heading: each.key, "share": each.self_cpu_time_total / total}


def profile_drag(source):
    model = posable.load(source)
    size = model.resolution
    sides = (0.5 + 0.12 * math.sin(frame / 5) for frame in itertools.count())
    drag = posable.Editor(model).begin_drag([(0.5 * size, 0.68 * size)])

    def step():
        drag.aim([(next(sides) * size, 0.68 * size)])
        drag.step()

    seconds_each(step, 10)
    heading = f"one drag step: {seconds_each(step, 40) * 1000:.1f} ms"
    with cProfile.Profile() as profile:
        total = seconds_each(step, 40) * 40
    functions = pstats.Stats(profile).get_stats_profile().func_profiles
    for name in ("run_stage", "_plan", "_by_latent", "_by_field", "seen_places"):
        yield {heading: name, "share": functions[name].cumtime / total}


OPTIONS = [MODEL]


def run(options):
    drag = [*profile_drag(options.model)]
    return table(drag, profile_training())
