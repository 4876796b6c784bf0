"""Guessing a pose that optical flow cannot reach, by comparing the frame with the fitted subject in several poses."""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import pixel_centres
from posable.core.pictures import without_alpha
from posable.core.sizes import fitted_size
from posable.perception.resnet import search_features
from posable.photo.features import to_picture
from posable.photo.inversion import Inversion

_SLIDERS = 6
_AMOUNTS = (-3, -1.5, 1.5, 3)
_SIDE = 128
_LEAST_SIDE = 32
_SUBJECT_RADIUS = 0.4  # the deviation of the Gaussian window, where the picture spans -1..1
_REACH = 4  # the largest shift, in cells of 8 px


class Guess(NamedTuple):
    """A rough pose, and where the subject has gone."""

    sliders: np.ndarray
    shift: np.ndarray  # x and y, as fractions of the longer side


class PoseGuesser:
    """Draws a fitted subject with big moves of its strongest sliders, and matches frames to those by features."""

    @torch.no_grad()
    def __init__(self, fitted: Inversion, directions: Tensor) -> None:
        self._generator = generator = fitted.generator
        self._resnet = search_features(generator.device)
        self._shape = [max(side, _LEAST_SIDE) for side in fitted_size(generator.shape[::-1], _SIDE)][::-1]
        moves = [amount * axis for axis in np.eye(len(directions))[:_SLIDERS] for amount in _AMOUNTS]
        self._poses = np.stack([np.zeros(len(directions)), *moves])
        latents = fitted.latent + directions.new_tensor(self._poses) @ directions
        described = torch.cat([self._described(generator.synthesize(latent)) for latent in latents.split(1)])
        distances = pixel_centres(described.shape[2:], generator.device).square().sum(0)
        self._templates = described * (-distances / (2 * _SUBJECT_RADIUS**2)).exp()

    @torch.no_grad()
    def __call__(self, view: Image.Image) -> Guess:
        picture = to_picture(np.asarray(view), self._generator.channels, self._generator.device)
        scores = F.conv2d(self._described(picture), self._templates, padding=_REACH)[0]
        pose, row, column = np.unravel_index(int(scores.argmax()), scores.shape)
        return Guess(self._poses[pose], (np.array([column, row]) - _REACH) / max(self._templates.shape[2:]))

    def _described(self, picture: Tensor) -> Tensor:
        small = F.interpolate(without_alpha(picture).clamp(-1, 1), self._shape, mode="bilinear", antialias=True)
        features = self._resnet(small, depth=2)[-1].sqrt()
        return F.normalize(features - features.mean((2, 3), keepdim=True))
