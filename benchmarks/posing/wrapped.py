"""Drag one random point of any wrapped module's pictures, with the pose field and without it."""

import pkgutil

import numpy as np

import posable
from benchmarks.harness import table
from benchmarks.judges import judge
from benchmarks.options import CASES, SHEET, Option
from benchmarks.posing.faces import sheet
from benchmarks.posing.landmarks import dragged

MOVE = 0.06  # of the width


OPTIONS = [
    CASES.default(50),
    SHEET,
    Option("--network", required=True, help="module:Class, which must be importable and take no arguments"),
    Option("--z-dim", required=True, type=int),
]


def run(options):
    model = posable.wrap(pkgutil.resolve_name(options.network)(), options.z_dim)
    tiles = []
    means = []
    for field in (True, False):
        rows = []
        for seed in range(options.cases):
            random = np.random.default_rng(seed)
            point = random.uniform(0.25, 0.75, (1, 2)) * model.size
            angle = random.uniform(0, 2 * np.pi)
            target = point + MOVE * model.size[0] * np.array([np.cos(angle), np.sin(angle)])
            editor = posable.Editor(model, seed)
            after = dragged(editor, point, target, field)
            left = np.linalg.norm(judge.track(editor.image, after, point) - target)
            rows.append([1 - left / np.linalg.norm(target - point), judge.colour_change(editor.image, after)])
            tiles += [[each.resize((192, 192)) for each in (editor.image, after)]] if field else []
        removed, colour = np.mean(rows, axis=0)
        means.append({"field": field, "removed": removed, "colour change": colour})
    if options.sheet:
        sheet(tiles).save(options.sheet)
    return table(means)
