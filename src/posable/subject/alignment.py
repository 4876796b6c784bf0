"""Correcting a crop's place, size and angle by the supervised descent method (Xiong and De la Torre, CVPR 2013).

Each step is a ridge regression from a crop's features to its error, fitted on well framed regions that were displaced
at random. A move is a shift in x and y, in sides, the log of the growth, and a turn in radians.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posable.core.sizes import Size
from posable.subject.crop import Crop
from posable.subject.description import CELLS, Describer, Region
from posable.subject.frame import Frame

# The standard deviations of the moves that each step learns to undo.
COARSE = np.array([0.08, 0.08, 0.17, 0.25])
FINE = COARSE / 2.7
UPRIGHT = np.array([1, 1, 1, 0])  # leaves out the turn

_EXAMPLES = 256
_RIDGE = 0.3  # as a fraction of the mean of the Gram matrix's diagonal
_LONGEST_MOVE = 0.4
_CONGEALING_STEPS = 2


class Step(NamedTuple):
    """A linear map from a region's description to the move that frames it better."""

    weights: Tensor
    bias: Tensor

    @classmethod
    def fitted(cls, described: Tensor, moves: Tensor) -> "Step":
        """Solve the regression in its dual form, as there are fewer examples than features."""
        centre = described.flatten(1).mean(0)
        features = described.flatten(1) - centre
        gram = features @ features.T
        ridge = (_RIDGE * gram.diagonal().mean() + 1e-6) * torch.eye(len(gram))
        weights = features.T @ torch.linalg.solve(gram + ridge, moves - moves.mean(0))
        return cls(weights, moves.mean(0) - centre @ weights)

    def moves(self, described: Tensor) -> Tensor:
        return (described.flatten(1) @ self.weights + self.bias).clamp(-_LONGEST_MOVE, _LONGEST_MOVE)


def moved(region: Region, move: Iterable[float]) -> Region:
    """Return a region after a move. Its centre stays in the picture."""
    x, y, growth, turn = map(float, move)
    pixels, crop = region
    centre = crop.to_pixels(crop.box.centre + np.array([x, y])).clip(0, pixels.shape[1::-1])
    angle = math.remainder(crop.angle + math.degrees(turn), 360)
    return Region(pixels, Crop(Frame.around(centre, crop.frame.extent * math.exp(growth)), angle))


def move_between(start: Crop, end: Crop) -> np.ndarray:
    """Return the move that leads from one crop to another."""
    growth = math.log(end.frame.extent.max() / start.frame.extent.max())
    turn = math.radians(math.remainder(end.angle - start.angle, 360))
    return np.array([*(start.normalised(end.frame.centre) - start.box.centre), growth, turn])


def displaced(
    describer: Describer, regions: Sequence[Region], cells: Size, deviations: np.ndarray, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return the descriptions of displaced copies, of each region in turn, and the moves that would put them back."""
    originals = [regions[row % len(regions)] for row in range(_EXAMPLES)]
    errors = random.normal(0, deviations, (_EXAMPLES, 4))
    copies = [*map(moved, originals, errors - errors.mean(0))]
    moves = [move_between(copy.crop, original.crop) for copy, original in zip(copies, originals, strict=True)]
    return describer.regions(copies, cells), torch.tensor(np.array(moves), dtype=torch.float32)


def congealed(describer: Describer, regions: Sequence[Region]) -> Sequence[Region]:
    """Align roughly placed, upright squares with each other."""
    described, moves = displaced(describer, regions, (CELLS, CELLS), COARSE * UPRIGHT, np.random.default_rng(0))
    owners = torch.arange(len(moves)) % len(regions)
    # Each picture is corrected by a regression on the others. Its own examples would keep it where it is.
    steps = [Step.fitted(described[owners != own], moves[owners != own]) for own in range(len(regions))]
    for _ in range(_CONGEALING_STEPS):
        moves = torch.cat([*map(Step.moves, steps, describer.regions(regions).split(1))])
        regions = [*map(moved, regions, (moves - moves.mean(0)).tolist())]  # the set as a whole must not drift
    return regions
