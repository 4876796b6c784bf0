"""Seeded drags, in pixels. Each kind takes the judge, the model, the seed of the picture and random numbers."""

from typing import NamedTuple

import numpy as np

import posable

# Where the bundled cats usually have them, as shares of the width.
CHIN, EYES = np.array([(0.5, 0.84)]), np.array([(0.36, 0.53), (0.64, 0.53)])
NO_PINS = np.empty((0, 2))


class Case(NamedTuple):
    points: np.ndarray
    targets: np.ndarray
    pins: np.ndarray = NO_PINS


def _direction(random):
    angle = random.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def one_point(judge, model, seed, random):
    """Anywhere in the central half, 8% of the width in any direction."""
    start = random.uniform(0.25, 0.75, (1, 2))
    return Case(start * model.resolution, (start + 0.08 * _direction(random)) * model.resolution)


def against_pins(judge, model, seed, random):
    """The chin, 5% of the width in any direction, with a pin near each eye."""
    return Case(*(places * model.resolution for places in (CHIN, CHIN + 0.05 * _direction(random), EYES)))


def to_another_pose(count):
    def case(judge, model, seed, random):
        """Points in the central three quarters, to where they lie under another seed's pose."""
        editor = posable.Editor(model, seed=seed)
        before = editor.image
        editor.new_pose(seed=seed + 1_000_000)
        points = random.permutation(np.mgrid[2:15, 2:15].reshape(2, -1).T)[:count] / 16 * model.resolution
        return Case(points, judge.follow([before, editor.image], points).clip(0, model.resolution))

    return case


KINDS = {"1 point": one_point, "5 points": to_another_pose(5), "32 points": to_another_pose(32), "chin": against_pins}


def cases(kind, judge, model, seeds):
    """Pairs of a seed and its case."""
    return [(seed, KINDS[kind](judge, model, seed, np.random.default_rng(seed))) for seed in seeds]
