"""Discovers what unlabelled pictures have in common, by latent alignment.

A template is slid over every picture's pyramid and replaced by the mean of its best matches, a few times over.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.pictures import to_tensor
from posable.subject.alignment import moved
from posable.subject.description import CELLS, STRIDE, Describer, Pyramid, Region
from posable.subject.frame import Frame
from posable.subject.matching import as_templates, frame_at, padded
from posable.subject.sets.squares import hottest_square

_SEED_PICTURES = 12
_SEED_LEVELS = 4
_ALIGNMENTS = 4
_CONTEXT_CELLS = 12  # along the side of the region in which the subject's extent is measured
_UPSAMPLING = 4
_AREA_COST = 0.5  # as a fraction of the agreement's peak
_CLEAR_CONTRAST = 0.15  # within a cell, on the scale of -1 to 1


def _best_matches(pyramid: Pyramid, templates: Tensor) -> tuple[list[Frame], Tensor]:
    """Return where each template [T, D, CELLS, CELLS] matches a pyramid best, and the cells there."""
    grids = [*map(padded, pyramid)]
    scores = [F.conv2d(cells, templates) for cells in grids]
    winners = torch.stack([each.amax((1, 2)) for each in scores]).argmax(0).tolist()
    squares = []
    windows = []
    for index, winner in enumerate(winners):
        score = scores[winner][index]
        row, column = divmod(int(score.argmax()), score.shape[1])
        squares.append(frame_at(pyramid[winner], score, row, column))
        windows.append(grids[winner][:, row : row + CELLS, column : column + CELLS])
    return squares, torch.stack(windows)


def discover(pyramids: Sequence[Pyramid]) -> list[Frame]:
    """Return the square of each picture that shows what the pictures have most in common."""
    seeded = pyramids[:_SEED_PICTURES]
    seeds = torch.stack([seed for index in range(len(seeded)) for seed in _seeds(seeded, index)])
    templates = as_templates(seeds).expand(len(pyramids), *seeds.shape)
    for _ in range(_ALIGNMENTS):
        matches = [_best_matches(*pair) for pair in zip(pyramids, templates, strict=True)]
        windows = torch.stack([found for _, found in matches])
        templates = as_templates(windows.sum(0) - windows)  # a picture's own match would hold it where it is
    best = int((templates * windows).sum((0, 2, 3, 4)).argmax())
    return [squares[best] for squares, _ in matches]


def agreement(windows: Tensor) -> float:
    """Return the mean correlation between the windows [N, D, CELLS, CELLS] of two different pictures."""
    return float(_mean_pair_product(as_templates(windows)).sum())


def extent(describer: Describer, regions: Sequence[Region]) -> tuple[float, float, float, float]:
    """Return the move that leads from aligned squares to the part of their surroundings in which the pictures agree.

    Agreement is measured on the differences between neighbouring cells, and only where the pictures have detail.
    """
    contexts = [moved(region, (0, 0, math.log(_CONTEXT_CELLS / CELLS), 0)) for region in regions]
    cells = describer.regions(contexts, (_CONTEXT_CELLS, _CONTEXT_CELLS))
    changes = torch.cat(torch.gradient(cells, dim=(2, 3)), dim=1)
    changes *= torch.stack([*map(_has_detail, contexts)])
    heat = _mean_pair_product(changes).sum(0).clamp(min=0).sqrt()
    heat = F.interpolate(heat[None, None], scale_factor=_UPSAMPLING, mode="bilinear")[0, 0]
    x, y, side = hottest_square(heat.numpy(), _AREA_COST * float(heat.quantile(0.97)))
    unit = CELLS * _UPSAMPLING
    return (x - len(heat) / 2) / unit, (y - len(heat) / 2) / unit, math.log(side / unit), 0


def _has_detail(context: Region) -> Tensor:
    """Return, for each cell of a context, 1 if it has contrast, and 0 if it is flat or outside the picture."""
    picture, crop = context
    side = _CONTEXT_CELLS * STRIDE
    pixels = to_tensor(crop.cut(picture, (side, side))[None], "cpu")
    pixels = F.interpolate(pixels, scale_factor=0.5, mode="bilinear", antialias=True)[0]  # grain is no contrast
    contrast = F.max_pool2d(pixels, STRIDE // 2) + F.max_pool2d(-pixels, STRIDE // 2)
    places = crop.frame.corner + (np.arange(_CONTEXT_CELLS)[:, None] + 0.5) / _CONTEXT_CELLS * crop.frame.extent
    is_inside_x, is_inside_y = torch.from_numpy((places > 0) & (places < picture.shape[1::-1])).T
    return (contrast.amax(0, keepdim=True) / _CLEAR_CONTRAST).clamp(max=1) * is_inside_x * is_inside_y[:, None]


def _seeds(pyramids: Sequence[Pyramid], index: int) -> list[Tensor]:
    """Return the window on each level of one pyramid whose cells recur most in other pictures, and least in its own."""
    others = [
        torch.cat([level.cells.flatten(1) for level in pyramid[:_SEED_LEVELS]], dim=1)
        for other, pyramid in enumerate(pyramids)
        if other != index
    ]
    seeds = []
    for cells, _, _ in pyramids[index][:_SEED_LEVELS]:
        vectors = cells.flatten(1).T
        elsewhere = torch.stack([(vectors @ other).amax(1) for other in others]).mean(0)
        at_home = (vectors @ vectors.T).topk(9).values.mean(1)
        scores = F.avg_pool2d((elsewhere - at_home).view(1, *cells.shape[1:]), CELLS, stride=1)[0]
        row, column = divmod(int(scores.argmax()), scores.shape[1])
        seeds.append(cells[:, row : row + CELLS, column : column + CELLS])
    return seeds


def _mean_pair_product(values: Tensor) -> Tensor:
    """Return the mean product of two different rows, element by element."""
    count = len(values)
    return (values.sum(0).square() - values.square().sum(0)) / (count * (count - 1))
