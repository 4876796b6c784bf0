"""Locates a common subject by latent alignment of a whitened template (the LDA detector of Hariharan et al., 2012).

Each picture is a pyramid of convolutional features, whitened over the whole sample. A template is slid over every
pyramid and replaced by the mean of its best matches, a few times over. Nothing in it knows any one kind of subject.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from posable.core.pictures import to_tensor
from posable.data.subject.squares import Square, cut, hottest_square

CELLS = 6  # along a template's side
STRIDE = 16  # pixels for each cell
_DIMENSIONS = 96  # that whitening keeps
_SEED_PICTURES = 12
_SEED_LEVELS = 4
_ALIGNMENTS = 4
_CONTEXT_CELLS = 12  # along the side of the region in which the subject's extent is measured
_UPSAMPLING = 4
_AREA_COST = 0.5  # as a fraction of the agreement's peak
_CLEAR_CONTRAST = 0.15  # within a cell, on the scale of -1 to 1


class Network(Protocol):
    """A network that maps pictures to feature maps at 1/4, 1/8 and 1/16 of their size."""

    device: torch.device

    def __call__(self, pictures: Tensor, /) -> list[Tensor]: ...


class Level(NamedTuple):
    """One level of a picture's pyramid."""

    cells: Tensor  # [D, rows, columns]
    picture_size: tuple[int, int]
    side: float  # of a template on this level, in the picture's pixels


Pyramid = list[Level]


class Describer:
    """Turns pictures into grids of feature vectors, whitened by the statistics of a sample's pyramids."""

    def __init__(self, network: Network, sample: Sequence[Image.Image], scales: Sequence[float]) -> None:
        self._network = network
        raw = [self._raw_pyramid(picture, scales) for picture in sample]
        vectors = torch.cat([level.cells.flatten(1) for pyramid in raw for level in pyramid], dim=1)
        variances, axes = torch.linalg.eigh(vectors.cov())
        self._mean = vectors.mean(1).view(-1, 1, 1)
        self._whitening = (axes * (variances + variances.mean() + 1e-9).rsqrt())[:, -_DIMENSIONS:]
        self.pyramids = [self._whitened_pyramid(pyramid) for pyramid in raw]

    def pyramid(self, picture: Image.Image, scales: Sequence[float]) -> Pyramid:
        """Describe a picture once for each scale, which is a template's side over the picture's shorter side."""
        return self._whitened_pyramid(self._raw_pyramid(picture, scales))

    def regions(self, regions: Iterable[tuple[Image.Image, Square]], cells: int = CELLS) -> Tensor:
        """Describe a grid of this many cells around each square, in which the square itself takes `CELLS`."""
        cuts = [cut(picture, square.part(0, 0, cells / CELLS), cells * STRIDE) for picture, square in regions]
        return torch.cat([self._whitened(self._features(cuts[first : first + 8])) for first in range(0, len(cuts), 8)])

    def _raw_pyramid(self, picture: Image.Image, scales: Sequence[float]) -> Pyramid:
        levels = []
        for side in (scale * min(picture.size) for scale in scales):
            width, height = (STRIDE * round(CELLS * length / side) for length in picture.size)
            scaled = picture.resize((width, height), Image.Resampling.BILINEAR)
            levels.append(Level(self._features([scaled])[0], picture.size, side))
        return levels

    def _features(self, pictures: Sequence[Image.Image]) -> Tensor:
        _, fine, coarse = self._network(to_tensor(np.array(pictures), self._network.device))
        layers = F.avg_pool2d(fine.float(), 2), coarse.float()
        return torch.cat([F.normalize(layer.sqrt()) for layer in layers], dim=1).cpu()

    def _whitened_pyramid(self, pyramid: Pyramid) -> Pyramid:
        return [level._replace(cells=self._whitened(level.cells[None])[0]) for level in pyramid]

    def _whitened(self, cells: Tensor) -> Tensor:
        return F.normalize(torch.einsum("nchw,cd->ndhw", cells - self._mean, self._whitening))


def as_templates(windows: Tensor) -> Tensor:
    """Remove each window's mean and scale it to length 1, so that it responds to a layout and not to a texture."""
    centred = windows - windows.mean((-2, -1), keepdim=True)
    return F.normalize(centred.flatten(-3), dim=-1).view_as(centred)


def best_matches(pyramid: Pyramid, templates: Tensor) -> tuple[list[Square], Tensor]:
    """Return where each template [T, D, CELLS, CELLS] matches a pyramid best, and the cells there."""
    padded = [F.pad(level.cells, (1, 1, 1, 1)) for level in pyramid]  # a match may overhang by one cell
    scores = [F.conv2d(cells, templates) for cells in padded]
    winners = torch.stack([each.amax((1, 2)) for each in scores]).argmax(0).tolist()
    squares = []
    windows = []
    for index, winner in enumerate(winners):
        level = pyramid[winner]
        score = scores[winner][index]
        row, column = divmod(int(score.argmax()), score.shape[1])
        x, y = (_peak(score) - 1 + CELLS / 2) * level.picture_size / level.cells.shape[:0:-1]
        squares.append(Square(x, y, level.side))
        windows.append(padded[winner][:, row : row + CELLS, column : column + CELLS])
    return squares, torch.stack(windows)


def discover(pyramids: Sequence[Pyramid]) -> list[Square]:
    """Return the square of each picture that shows what the pictures have most in common."""
    seeded = pyramids[:_SEED_PICTURES]
    seeds = torch.stack([seed for index in range(len(seeded)) for seed in _seeds(seeded, index)])
    templates = as_templates(seeds).expand(len(pyramids), *seeds.shape)
    for _ in range(_ALIGNMENTS):
        matches = [best_matches(*pair) for pair in zip(pyramids, templates, strict=True)]
        windows = torch.stack([found for _, found in matches])
        templates = as_templates(windows.sum(0) - windows)  # a picture's own match would hold it where it is
    best = int((templates * windows).sum((0, 2, 3, 4)).argmax())
    return [squares[best] for squares, _ in matches]


def agreement(windows: Tensor) -> float:
    """Return the mean correlation between the windows [N, D, CELLS, CELLS] of two different pictures."""
    return float(_mean_pair_product(as_templates(windows)).sum())


def extent(describer: Describer, regions: Sequence[tuple[Image.Image, Square]]) -> Square:
    """Return the part of the aligned squares' surroundings in which the pictures agree, for `Square.part`.

    Agreement is measured on the differences between neighbouring cells, and only where the pictures have detail.
    """
    cells = describer.regions(regions, _CONTEXT_CELLS)
    changes = torch.cat(torch.gradient(cells, dim=(2, 3)), dim=1)
    changes *= torch.stack([_has_detail(picture, square) for picture, square in regions])
    heat = _mean_pair_product(changes).sum(0).clamp(min=0).sqrt()
    heat = F.interpolate(heat[None, None], scale_factor=_UPSAMPLING, mode="bilinear")[0, 0]
    x, y, side = hottest_square(heat.numpy(), _AREA_COST * float(heat.quantile(0.97)))
    unit = CELLS * _UPSAMPLING
    return Square((x - len(heat) / 2) / unit, (y - len(heat) / 2) / unit, side / unit)


def _has_detail(picture: Image.Image, square: Square) -> Tensor:
    """Return, for each cell around a square, 1 if it has contrast, and 0 if it is flat or outside the picture."""
    around = square.part(0, 0, _CONTEXT_CELLS / CELLS)
    pixels = to_tensor(np.array(cut(picture, around, _CONTEXT_CELLS * STRIDE // 2))[None], "cpu")[0]
    contrast = F.max_pool2d(pixels, STRIDE // 2) + F.max_pool2d(-pixels, STRIDE // 2)
    offsets = ((torch.arange(_CONTEXT_CELLS) + 0.5) / _CONTEXT_CELLS - 0.5) * around.side
    is_inside_x = (offsets + around.x - picture.width / 2).abs() < picture.width / 2
    is_inside_y = (offsets + around.y - picture.height / 2).abs() < picture.height / 2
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


def _peak(scores: Tensor) -> np.ndarray:
    """Return the column and the row of a map's maximum, to a fraction of a cell."""
    row, column = divmod(int(scores.argmax()), scores.shape[1])
    return np.array([_vertex(scores[row], column), _vertex(scores[:, column], row)])


def _vertex(values: Tensor, top: int) -> float:
    """Return where the parabola through a maximum and its two neighbours peaks. A maximum at either end stays there."""
    if not 0 < top < len(values) - 1:
        return top
    before, at, after = values[top - 1 : top + 2].tolist()
    return top + (after - before) / (2 * (2 * at - before - after) + 1e-9)
