"""A small picture read straight from early features, for models that are too large to follow the pointer."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import adaptive_pool

_CELL = 4  # pixels along the side of one cell of the features
_RIDGE = 0.05


class Sketcher:
    """Maps each cell of the features to its pixels, by ridge regression on pictures whose colours it then keeps."""

    def __init__(self, pictures: Tensor, features: Tensor) -> None:
        pixels = _cells(F.pixel_unshuffle(self.reduced(pictures, features), _CELL)).clamp(-1, 1)
        centre = _cells(features).mean(0)
        inputs = _cells(features) - centre
        covariance = inputs.T @ inputs / len(inputs)
        deviations = covariance.diagonal().sqrt()
        scale = 1 / (deviations + 0.01 * deviations.mean() + 1e-12)[:, None]
        normal = scale * covariance * scale.T + _RIDGE * torch.eye(len(scale), device=features.device)
        self.readout = scale * torch.linalg.solve(normal, scale * (inputs.T @ (pixels - pixels.mean(0))) / len(inputs))
        self._bias = pixels.mean(0) - centre @ self.readout

    @staticmethod
    def reduced(pictures: Tensor, features: Tensor) -> Tensor:
        """Return pictures at the size of the sketches of these features."""
        return adaptive_pool(pictures, (features.shape[2] * _CELL, features.shape[3] * _CELL))

    def __call__(self, features: Tensor) -> Tensor:
        """Return the sketch of one feature map."""
        pixels = torch.addmm(self._bias, _cells(features), self.readout)
        return F.pixel_shuffle(pixels.T.reshape(1, -1, *features.shape[2:]), _CELL)


def without_grid(sketch: Tensor) -> Tensor:
    """Remove from a sketch the pattern that repeats in each cell, which shows once its pose has changed."""
    detail = F.pixel_unshuffle(sketch - _local_mean(_local_mean(sketch)), _CELL)
    return sketch - F.pixel_shuffle(_local_mean(detail), _CELL)


def _local_mean(maps: Tensor) -> Tensor:
    """Average over 3 by 3 cells, by sums of slices, which a CPU does several times as fast as pooling."""
    padded = F.pad(maps, (1, 1, 1, 1), "replicate")
    columns = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return (columns[..., :-2] + columns[..., 1:-1] + columns[..., 2:]) / 9


def _cells(maps: Tensor) -> Tensor:
    """Return maps [N, C, h, w] as [cells, C]."""
    return maps.permute(0, 2, 3, 1).flatten(0, 2)
