"""A small picture read straight from early features, for models that are too large to follow the pointer."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.analysis.cache import once_per_generator
from posable.analysis.cost import sketch_size
from posable.core.generator import Generator
from posable.core.grid import adaptive_pool
from posable.core.pictures import without_alpha

_CELL = 4  # pixels along the side of one cell of the features
_RIDGE = 0.05
_GENERAL_PICTURES = 8


class Sketcher:
    """Maps each cell of the features to its pixels, by ridge regression on pictures whose colours it then keeps."""

    def __init__(self, pictures: Tensor, features: Tensor) -> None:
        pixels = _cells(F.pixel_unshuffle(self.reduced(pictures, features), _CELL)).clamp(-1, 1)
        deviations, centre = torch.std_mean(_cells(features), dim=0)
        scale = 1 / (deviations + 0.01 * deviations.mean() + 1e-12)
        inputs = (_cells(features) - centre) * scale
        normal = inputs.T @ inputs / len(inputs) + _RIDGE * torch.eye(len(scale), device=features.device)
        self.readout = scale[:, None] * torch.linalg.solve(normal, inputs.T @ (pixels - pixels.mean(0)) / len(inputs))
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

    def local_mean(maps: Tensor, side: int) -> Tensor:
        return F.avg_pool2d(maps, side, stride=1, padding=side // 2, count_include_pad=False)

    detail = F.pixel_unshuffle(sketch - local_mean(local_mean(sketch, 3), 3), _CELL)
    return sketch - F.pixel_shuffle(local_mean(detail, 3), _CELL)


def general_sketches(generator: Generator) -> Callable[[Tensor], Tensor]:
    """Return a cheap stand-in for `synthesize`, which shows the geometry of any latents in the average colours."""
    sketcher = _general_sketcher(generator)
    size = sketch_size(generator)
    return lambda latents: torch.cat([sketcher(generator.features(latent, size)) for latent in latents.split(1)])


@once_per_generator
def _general_sketcher(generator: Generator) -> Sketcher:
    latents = generator.sample_latents(_GENERAL_PICTURES, torch.Generator().manual_seed(0))
    latents = latents.where(generator.columns_of("geometry"), generator.mean_latent())
    features = generator.features(latents, sketch_size(generator))
    pictures = (Sketcher.reduced(without_alpha(generator.synthesize(latent)), features) for latent in latents.split(1))
    return Sketcher(torch.cat([*pictures]), features)


def _cells(maps: Tensor) -> Tensor:
    """Return maps [N, C, h, w] as [cells, C]."""
    return maps.permute(0, 2, 3, 1).flatten(0, 2)
