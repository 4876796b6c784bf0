"""Measure what drags do to pictures: their distance to real cats, a tilt's angle, and what leaks past a mask."""

import numpy as np
from PIL import Image, ImageDraw

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import judge
from benchmarks.options import CASES, DATASETS, MODEL, Option
from posable.evaluate.drag import follow_flow, one_point

FACE = np.array([0.25, 0.3, 0.75, 0.8])  # as fractions of the width
TILT = 20


def dragged_distance(model, count, cats_zip):
    """Return the Fréchet distance to real cats before and after one-point drags."""
    before = []
    after = []
    for seed in range(count):
        case = one_point(model, seed, follow_flow)
        editor = posable.Editor(model, seed=seed)
        before.append(editor.image)
        editor.drag(list(zip(case.points, case.targets, strict=True)))
        after.append(editor.image)
    first = judge.frechet_distance(before, cats_zip)
    second = judge.frechet_distance(after, cats_zip)
    return [{"pictures": count, "cat distance": first, "after a drag": second, "ratio": second / first}]


def tilt(model, count):
    """Return the error of the angle when the face is rotated.

    Optical flow often loses a rotation this large, so the result is also rotated back, and the remainder is measured.
    """
    box = FACE * model.resolution
    centre = tuple(box.reshape(2, 2).mean(0))
    points = np.array([(x, y) for x in np.linspace(*box[::2], 7)[1:-1] for y in np.linspace(*box[1::2], 7)[1:-1]])

    def angle(before, after):
        old, new = ((places - places.mean(0)) @ (1, 1j) for places in (points, judge.track(before, after, points)))
        return -np.degrees(np.angle(np.vdot(old, new)))

    def turned(picture, degrees):
        return picture.rotate(degrees, Image.Resampling.BICUBIC, center=centre)

    errors = []
    for seed in range(count):
        editor = posable.Editor(model, seed=seed)
        asked = TILT * (-1) ** seed
        before = editor.image
        editor.transform(box.tolist(), angle=asked)
        after = editor.image
        errors.append(
            [
                angle(before, turned(after, -asked)),
                angle(before, after) - asked,
                angle(before, turned(before, asked)) - asked,
            ]
        )
    names = ("turned back first", "directly", "directly, on an exactly turned copy of the first picture")
    return [
        {f"a tilt by {TILT} degrees, measured": name, "off by": column.mean(), "within 2": np.mean(column <= 2)}
        for name, column in zip(names, np.abs(errors).T, strict=True)
    ]


def masked(model, count):
    """Return how far one-point drags get inside a round mask, and how many values change outside it."""
    leaks = 0
    removed = []
    for seed in range(count):
        case = one_point(model, seed, follow_flow)
        editor = posable.Editor(model, seed=seed)
        mask = Image.new("L", model.size)
        ImageDraw.Draw(mask).circle(tuple((case.points[0] + case.targets[0]) / 2), 0.25 * model.resolution, 255)
        before = editor.image
        editor.mask = mask
        editor.drag(list(zip(case.points, case.targets, strict=True)))
        leaks += (np.asarray(before) != np.asarray(editor.image))[np.asarray(mask) == 0].sum()
        left = np.linalg.norm(judge.track(before, editor.image, case.points) - case.targets)
        removed.append(1 - left / np.linalg.norm(case.points - case.targets))
    return [{"removed in a mask half the picture wide": np.mean(removed), "values changed outside it": leaks}]


OPTIONS = [MODEL, DATASETS, CASES.default(100), Option("--pictures", type=int, default=500)]


def run(options):
    cats_zip = dataset(options.datasets, "cats-256.zip")
    loaded = posable.load(options.model)
    return table(
        tilt(loaded, options.cases), masked(loaded, options.cases), dragged_distance(loaded, options.pictures, cats_zip)
    )
