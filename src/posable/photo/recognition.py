"""Telling whether a part of a photo shows a subject like the generator's own.

Its deep ResNet features are correlated with the mean of those of the generator's pictures. How well the generator can
be fitted says less: it draws a blank wall well, and an unusual cat badly.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.sizes import fitted_size
from posable.photo.features import resnet_for, to_picture
from posable.photo.samples import random_pictures
from posable.photo.source import Photo
from posable.pose.cache import once_per_generator
from posable.pose.disk_cache import cached_on_disk
from posable.subject.frame import Frame, cut

POOR_MISMATCH = 0.21  # sessions store mismatches, so this sets their scale and must not change

_SIDE = 128
_SAMPLES = 12
_LEAST_OF_USUAL = 0.47  # of the own pictures' mean correlation; real subjects reach 0.55 or more, other things 0.35
_LEAST_OF_LOWEST = 0.8  # of their lowest, which decides for a generator of very varied pictures


@torch.no_grad()
def mismatch(generator: Generator, photo: Photo, frame: Frame) -> float:
    """Return how unlike the generator's pictures a frame is: about 0 for them, and over POOR_MISMATCH for others."""
    template, correlations = _own_pictures(generator)
    pixels = cut(photo.pixels, frame, fitted_size(generator.shape[::-1], 2 * _SIDE))
    correlation = _described(generator, to_picture(pixels, generator.channels, generator.device))[0] @ template
    usual = correlations.mean()
    least = torch.minimum(_LEAST_OF_USUAL * usual, _LEAST_OF_LOWEST * correlations.min())
    return POOR_MISMATCH * float((usual - correlation) / (usual - least).clamp(min=1e-6))


@once_per_generator
def _own_pictures(generator: Generator) -> tuple[Tensor, ...]:
    """Return the mean description of some generated pictures, and each one's correlation with it."""

    def measure() -> tuple[Tensor, Tensor]:
        described = torch.cat([_described(generator, picture) for picture in random_pictures(generator, _SAMPLES)])
        template = F.normalize(described.mean(0), dim=0)
        return template, described @ template

    return cached_on_disk(generator, "recognition", 1, measure)


def _described(generator: Generator, pictures: Tensor) -> Tensor:
    """Return unit vectors [N, D] that say how the deepest features vary over each picture, without its rim."""
    shape = [max(round(_SIDE * side / generator.resolution), _SIDE // 4) for side in generator.shape]
    features = resnet_for(generator)(F.interpolate(pictures, shape, mode="bilinear", antialias=True))[-1].float().sqrt()
    rows, columns = (slice(side // 8, side - side // 8) for side in features.shape[2:])
    return F.normalize((features - features.mean((2, 3), keepdim=True))[..., rows, columns].flatten(1))
