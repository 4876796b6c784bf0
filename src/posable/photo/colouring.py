"""What a generator's own pictures say about the colours of its subject."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.perception.colours import LAB_WEIGHTS, hue_bins, lab_of
from posable.photo.samples import pixels_of, random_pictures
from posable.pose.cache import once_per_generator
from posable.pose.cost import is_large
from posable.pose.disk_cache import cached_on_disk

_SIDE = 24
_MIDDLE = np.s_[:, 7:19, 8:16]
_SHOULDERS = np.s_[:, -2:, np.r_[4:8, 16:20]]
_NEAREST = 10  # of the middle's colours, with which one at a shoulder is compared
_SAME_COAT = 16.0  # in Lab units. Cats and horses are under 10 apart, and people, who wear clothes, over 20.
_HUES = 36
_LEAST_USUAL = 0.3
_HUE_FOCUS = 3.0  # of a von Mises kernel, which reaches about 35 degrees


class Colouring(NamedTuple):
    hues: np.ndarray  # how much of each hue the subject has; their mean is 1
    has_one_coat: bool  # what leaves the picture below has the colours of its middle, as an animal's body has

    def usualness(self, lab: np.ndarray) -> np.ndarray:
        """Return how usual the hues of colours are, up to 1."""
        return np.sqrt(self.hues).clip(_LEAST_USUAL, 1)[hue_bins(lab, len(self.hues))]

    def cast_of(self, chroma: np.ndarray) -> np.ndarray:
        """Return the part of a subject's mean a and b that lies off the usual hue near it, and so is the light's."""
        angles = (np.arange(len(self.hues)) + 0.5) * 2 * np.pi / len(self.hues)
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        axis = (self.hues * np.exp(_HUE_FOCUS * directions @ chroma / (np.hypot(*chroma) + 1e-6))) @ directions
        return chroma - axis * (axis @ chroma) / (axis @ axis + 1e-6)


@once_per_generator
def colouring_of(generator: Generator) -> Colouring:
    hues, distance = cached_on_disk(generator, "colouring", 2, lambda: _measure(generator))
    return Colouring(hues.cpu().numpy(), bool(distance < _SAME_COAT))


def _measure(generator: Generator) -> tuple[Tensor, Tensor]:
    drawn = random_pictures(generator, 16 if is_large(generator) else 64)
    lab = np.array([lab_of(pixels_of(each, (_SIDE, _SIDE))) for each in drawn]) * LAB_WEIGHTS
    middle, shoulders = (lab[part].reshape(len(lab), -1, 3) for part in (_MIDDLE, _SHOULDERS))
    distances = np.sort(np.linalg.norm(shoulders[:, :, None] - middle[:, None], axis=3))[..., :_NEAREST]
    amounts = np.bincount(hue_bins(middle, _HUES).ravel(), np.hypot(middle[..., 1], middle[..., 2]).ravel(), _HUES)
    smooth = amounts + np.roll(amounts, 1) + np.roll(amounts, -1) + 1e-6
    return torch.tensor(smooth / smooth.mean()).float(), torch.tensor([np.median(distances.mean((1, 2)))])
