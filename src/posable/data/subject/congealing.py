"""Aligns roughly placed squares with each other, by congealing with a learned descent step.

The step is that of the supervised descent method (Xiong and De la Torre, CVPR 2013): a ridge regression from a square's
features to its error of position and scale, fitted on copies of the sample's squares that were displaced at random.
"""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.data.subject.squares import Square
from posable.data.subject.template import Describer

_EXAMPLES = 192
_JITTER = (0.07, 0.07, 0.15)  # the standard deviations of x and y, in sides, and of the log of the side
_RIDGE = 0.5  # as a fraction of the mean of the Gram matrix's diagonal
_STEPS = 2


class Aligner:
    """Congeals a sample's squares into `squares`, and then frames any other picture as those are framed."""

    def __init__(self, describer: Describer, sample: Sequence[Image.Image], squares: Sequence[Square]) -> None:
        self._describer = describer
        self._random = np.random.default_rng(0)
        owners = torch.arange(_EXAMPLES) % len(sample)
        features, corrections = self._examples(sample, squares)
        # Each picture is corrected by a regression on the others. Its own examples would keep it where it is.
        steps = [_ridge(features[owners != own], corrections[owners != own]) for own in range(len(sample))]
        for _ in range(_STEPS):
            described = describer.regions(zip(sample, squares, strict=True)).flatten(1) - self._centre
            moves = torch.stack([row @ step for row, step in zip(described, steps, strict=True)])
            squares = [*map(_moved, squares, moves - moves.mean(0))]  # the set as a whole must not drift
        self.squares = squares
        self._step = _ridge(*self._examples(sample, squares))

    def align(self, picture: Image.Image, square: Square) -> Square:
        for _ in range(_STEPS):
            described = self._describer.regions([(picture, square)]).flatten() - self._centre
            square = _moved(square, described @ self._step)
        return square

    def _examples(self, sample: Sequence[Image.Image], squares: Sequence[Square]) -> tuple[Tensor, Tensor]:
        """Return the centred features of displaced squares, from each picture in turn, and the moves that undo that."""
        errors = torch.from_numpy(self._random.normal(0, _JITTER, (_EXAMPLES, 3))).float()
        errors -= errors.mean(0)
        features = self._describer.regions(
            (sample[row % len(sample)], _moved(squares[row % len(sample)], error)) for row, error in enumerate(errors)
        ).flatten(1)
        self._centre = features.mean(0)
        return features - self._centre, -torch.cat([errors[:, :2] / errors[:, 2:].exp(), errors[:, 2:]], dim=1)


def _ridge(features: Tensor, targets: Tensor) -> Tensor:
    """Solve a ridge regression in its dual form, as there are fewer examples than features."""
    gram = features @ features.T
    ridge = (_RIDGE * gram.diagonal().mean() + 1e-6) * torch.eye(len(gram))
    return features.T @ torch.linalg.solve(gram + ridge, targets)


def _moved(square: Square, move: Tensor) -> Square:
    x, y, growth = move.clamp(-0.5, 0.5).tolist()
    return square.part(x, y, float(np.exp(growth)))
