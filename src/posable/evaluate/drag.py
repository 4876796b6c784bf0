"""Runs each drag method on the same seeded cases, and scores it from the pictures before and after."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from posable.core.model import SEED_COUNT, Model
from posable.core.pictures import on_white
from posable.core.terminal import progress_bar
from posable.editor import Editor
from posable.evaluate import figures
from posable.evaluate.draggan import DragGAN
from posable.evaluate.report import Report, Row, means_of
from posable.evaluate.sampling import images_of, label_for
from posable.perception.flow import dis_flow, sample
from posable.pose.cost import is_large

_FLOW_SIZE = 256
_NO_PINS = np.empty((0, 2))
_SHOWN = 2

Follow = Callable[[Image.Image, Image.Image, np.ndarray], np.ndarray]  # where points of the first lie in the second
Method = str | DragGAN  # one of the editor's, or "none"


class Case(NamedTuple):
    """One drag to make: its points, their targets and its pins, each [K, 2] in pixels."""

    points: np.ndarray
    targets: np.ndarray
    pins: np.ndarray = _NO_PINS


CaseMaker = Callable[[Model, int, Follow], Case]


def follow_flow(before: Image.Image, after: Image.Image, points: np.ndarray) -> np.ndarray:
    """Track points, in pixels, from one picture to another by DIS optical flow."""
    side = max(before.size)
    return points + side * sample(dis_flow(before, after, _FLOW_SIZE), points / side)


def one_point(model: Model, seed: int, follow: Follow) -> Case:
    """Make a case that moves a random point of the central half by 8% of the width, in a random direction."""
    random = np.random.default_rng(seed)
    start = random.uniform(0.25, 0.75, (1, 2))
    return Case(start * model.size, (start + 0.08 * _direction(random)) * model.size)


def against_pins(
    model: Model,
    seed: int,
    follow: Follow,
    point: Sequence[float] = (0.5, 0.75),
    pins: Sequence[Sequence[float]] = ((0.35, 0.45), (0.65, 0.45)),
) -> Case:
    """Make a case that moves a point by 5% of the width in a random direction, while two pins stay."""
    start = np.array([point])
    move = 0.05 * _direction(np.random.default_rng(seed))
    return Case(*(places * model.size for places in (start, start + move, np.array(pins))))


def to_another_pose(model: Model, seed: int, follow: Follow, count: int) -> Case:
    """Make a case that moves points of the central three quarters to where they lie under another seed's pose."""
    editor = _editor(model, seed)
    before = on_white(editor.image)
    editor.new_pose((seed + 1_000_000) % SEED_COUNT)
    points = np.random.default_rng(seed).permutation(np.mgrid[2:15, 2:15].reshape(2, -1).T)[:count] / 16 * model.size
    return Case(points, follow(before, on_white(editor.image), points).clip(0, model.size))


CASES: dict[str, CaseMaker] = {
    "1 point": one_point,
    "5 points": partial(to_another_pose, count=5),
    "32 points": partial(to_another_pose, count=32),
    "pinned": against_pins,
}


def methods_for(model: Model, lr: float | None = None, feature_size: int | None = None) -> dict[str, Method]:
    """Return the drag methods that a model supports, by name.

    By default DragGAN has its paper's settings on a large model, and otherwise those that did best on the bundled one.
    """
    usual = DragGAN() if is_large(model.generator) else DragGAN(0.03, min(model.resolution // 2, 64))
    ours = ("none", "transformer", "solver", "auto") if model.transformer else ("none", "solver")
    return {name: name for name in ours} | {"draggan": DragGAN(lr or usual.lr, feature_size or usual.feature_size)}


def drag_table(
    model: Model,
    methods: Mapping[str, Method],
    seeds: Sequence[int],
    cases: Mapping[str, CaseMaker] = CASES,
    follow: Follow = follow_flow,
    extra_measures: Mapping[str, Callable[[Image.Image, Image.Image], float]] | None = None,
) -> Report:
    """Score each method on each kind of case, once per seed. No case is dropped, whatever its outcome.

    `follow` tracks the points, and `extra_measures` adds columns that are computed from the pictures before and after.
    """
    rows = list[Row]()
    shown = []
    with progress_bar("drags", len(cases) * len(seeds)) as advance:
        for name in {"solver", "transformer", "auto"}.intersection(methods):
            # A model's own measurements are made once, when the editor opens.
            _run(name, model, 0, to_another_pose(model, 0, follow, 5))
        for kind, make in cases.items():
            found: dict[str, list[dict[str, float]]] = {name: [] for name in methods}
            tiles = list[figures.Tile]()
            for index, seed in enumerate(seeds):
                case = make(model, seed, follow)
                # The methods take turns, so that a busy moment slows all alike.
                for name, method in methods.items():
                    before, after, seconds, claimed = _run(method, model, seed, case)
                    starts, ends = (np.concatenate([places, case.pins]) for places in (case.points, case.targets))
                    reached = starts if method == "none" else follow(before, after, starts)
                    more = {key: measure(before, after) for key, measure in (extra_measures or {}).items()}
                    found[name].append(_errors(case, reached, claimed) | {"seconds": seconds} | more)
                    tiles += [figures.Tile(after, reached, ends)] if index < _SHOWN else []
                advance(1)
            rows += [{"method": name, "case": kind, "samples": len(seeds), **means_of(found[name])} for name in methods]
            shown.append((kind, tiles))
    sheet = figures.Sheet("Results, with lines to the targets", shown, list(methods) * min(_SHOWN, len(seeds)))
    return Report(rows, lambda: _draw(rows, sheet))


def _run(method: Method, model: Model, seed: int, case: Case) -> tuple[Image.Image, Image.Image, float, float]:
    """Make one drag, and return the pictures before and after, the seconds taken and the error that it reports."""
    editor = _editor(model, seed)
    claimed = math.nan
    before = on_white(editor.image)
    began = time.perf_counter()
    if method == "none":
        return before, before, 0.0, claimed
    if isinstance(method, DragGAN):
        places = (np.concatenate([ends, case.pins]) / model.resolution for ends in (case.points, case.targets))
        (after,) = images_of(model, method.drag(model.generator, editor.latent, *places)[0])
    else:
        claimed = editor.drag(list(zip(case.points, case.targets, strict=True)), case.pins.tolist(), method).error
        after = on_white(editor.image)
    return before, after, time.perf_counter() - began, claimed


def _errors(case: Case, reached: np.ndarray, claimed: float) -> dict[str, float]:
    moved, pinned = np.split(reached, [len(case.points)])
    left, asked = (float(np.linalg.norm(places - case.targets, axis=1).mean()) for places in (moved, case.points))
    return {
        "distance": left,
        "removed": 1 - left / asked if asked else math.nan,
        "drift": float(np.linalg.norm(pinned - case.pins, axis=1).mean()) if len(pinned) else math.nan,
        "misjudged": abs(claimed - left),
    }


def _editor(model: Model, seed: int) -> Editor:
    return Editor(model, seed, label=label_for(model, seed))


def _direction(random: np.random.Generator) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _draw(rows: list[Row], sheet: figures.Sheet) -> "figures.Figure":
    figure, plots = figures.page(len(sheet.rows), [sheet])
    for axes, (kind, _) in zip(plots, sheet.rows, strict=True):
        figures.bars(axes, "distance", [row for row in rows if row["case"] == kind])
        axes.set(title=kind, xlabel="pixels from the targets")
    return figure
