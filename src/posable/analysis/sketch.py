"""A small, soft picture read straight from early features, for models that are too large to follow the pointer."""

import torch
from torch import Tensor
from torch.nn import functional as F

_SIZE = 128
_RIDGE = 0.05


class Sketcher:
    """A linear map from each cell of the features to its pixels, fitted to one picture, whose colours it keeps."""

    def __init__(self, picture: Tensor, features: Tensor) -> None:
        self._cell = max(1, _SIZE // max(features.shape[2:]))  # pixels along its side
        shape = features.shape[2] * self._cell, features.shape[3] * self._cell
        pixels = _cells(F.pixel_unshuffle(F.adaptive_avg_pool2d(picture, shape), self._cell)).clamp(-1, 1)
        deviations, self._centre = torch.std_mean(_cells(features), dim=0)
        scale, self._colour = 1 / (deviations + 0.01 * deviations.mean() + 1e-12), pixels.mean(0)
        inputs = (_cells(features) - self._centre) * scale
        normal = inputs.T @ inputs / len(inputs) + _RIDGE * torch.eye(len(scale), device=features.device)
        self._readout = scale[:, None] * torch.linalg.solve(normal, inputs.T @ (pixels - self._colour) / len(inputs))

    def __call__(self, features: Tensor) -> Tensor:
        pixels = torch.addmm(self._colour, _cells(features) - self._centre, self._readout)
        return F.pixel_shuffle(pixels.T.reshape(1, -1, *features.shape[2:]), self._cell)


def _cells(maps: Tensor) -> Tensor:
    """[1, C, h, w] as [cells, C]."""
    return maps[0].flatten(1).T
