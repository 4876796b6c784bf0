"""Describing pictures as grids of whitened ResNet features, in which subjects are sought and compared."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from posable.core.pictures import to_tensor
from posable.core.sizes import Size
from posable.subject.crop import Crop

CELLS = 6  # along the longer side of a template
STRIDE = 16  # pixels for each cell

_DIMENSIONS = 96  # that whitening keeps
_BATCH = 16


class Network(Protocol):
    """A network that maps pictures to feature maps at 1/4, 1/8 and 1/16 of their size."""

    device: torch.device

    def __call__(self, pictures: Tensor, /) -> list[Tensor]: ...


class Region(NamedTuple):
    """A crop of a picture in 8-bit RGB."""

    pixels: np.ndarray
    crop: Crop


class Level(NamedTuple):
    """One level of a picture's pyramid."""

    cells: Tensor  # [D, rows, columns]
    picture_size: Size
    side: float  # the longer one of a template on this level, in the picture's pixels


Pyramid = list[Level]


class Describer(NamedTuple):
    """Turns pictures into grids of unit vectors, in which what is common to most cells counts little."""

    network: Network
    mean: Tensor
    whitening: Tensor

    @classmethod
    def fitted(cls, network: Network, grids: Iterable[Tensor]) -> "Describer":
        """Return the describer that whitens these raw grids [C, rows, columns]."""
        vectors = torch.cat([grid.flatten(1) for grid in grids], dim=1)
        variances, axes = torch.linalg.eigh(vectors.cov())
        return cls(network, vectors.mean(1), (axes * (variances + variances.mean() + 1e-9).rsqrt())[:, -_DIMENSIONS:])

    def pyramid(self, pixels: np.ndarray, sides: Iterable[float]) -> Pyramid:
        """Describe a picture once for each side that a subject may have in it."""
        return self.whitened_pyramid(raw_pyramid(self.network, pixels, sides))

    def regions(self, regions: Iterable[Region], cells: Size = (CELLS, CELLS)) -> Tensor:
        """Describe each region upright, by this many columns and rows: [N, D, rows, columns]."""
        return self.whitened(raw_regions(self.network, regions, cells))

    def whitened_pyramid(self, pyramid: Pyramid) -> Pyramid:
        return [level._replace(cells=self.whitened(level.cells[None])[0]) for level in pyramid]

    def whitened(self, grids: Tensor) -> Tensor:
        return F.normalize((grids.movedim(1, -1) - self.mean) @ self.whitening, dim=-1).movedim(-1, 1)


def raw_pyramid(network: Network, pixels: np.ndarray, sides: Iterable[float]) -> Pyramid:
    """Return a picture's pyramid before whitening."""
    picture = Image.fromarray(pixels)
    levels = []
    for side in sides:
        width, height = (STRIDE * max(1, round(CELLS * length / side)) for length in picture.size)
        scaled = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
        levels.append(Level(_features(network, [scaled])[0], picture.size, side))
    return levels


def raw_regions(network: Network, regions: Iterable[Region], cells: Size) -> Tensor:
    """Return the grids of regions before whitening."""
    cuts = (crop.cut(pixels, (cells[0] * STRIDE, cells[1] * STRIDE)) for pixels, crop in regions)
    return torch.cat([_features(network, batch) for batch in iter(lambda: [*islice(cuts, _BATCH)], [])])


def _features(network: Network, pictures: Sequence[np.ndarray]) -> Tensor:
    _, fine, coarse = network(to_tensor(np.array(pictures), network.device))
    layers = F.avg_pool2d(fine.float(), 2), coarse.float()
    roots = (layer.movedim(1, -1).sqrt() for layer in layers)
    return torch.cat([F.normalize(root, dim=-1) for root in roots], dim=-1).movedim(-1, 1).cpu()
