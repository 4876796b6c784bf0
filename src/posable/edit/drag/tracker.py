"""Point tracking on a generator's own features, which follow a part even where its texture sticks to the screen."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.analysis.feature_maps import gaussian_window, patches_at

_PATCH_SIGMA = 1.0  # cells
_PATCH_RADIUS = 2
_SEARCH_RADIUS = 2
_SUBDIVISIONS = 16  # of a cell


class FeatureTracker:
    """Finds the patch most like each point's first one, by cosine similarity, so errors do not add up."""

    def __init__(self, features: Tensor, points: Tensor) -> None:
        self._centre = features.mean((2, 3), keepdim=True)
        window = gaussian_window(_PATCH_SIGMA, _PATCH_RADIUS, features.device)
        self._templates = patches_at(F.normalize(features - self._centre), points, _PATCH_RADIUS)[0] * window

    def find(self, features: Tensor, guesses: Tensor) -> Tensor:
        """Return where the points [K, 2] are in these features, within two cells of their guessed places."""
        side = max(features.shape[2:])
        # Searching from a cell's centre reads the features without interpolation, which would blur them.
        centres = ((guesses * side - 0.5).round() + 0.5) / side
        areas = patches_at(features - self._centre, centres, _PATCH_RADIUS + _SEARCH_RADIUS)[0]
        likeness = F.conv2d(F.normalize(areas).flatten(0, 1)[None], self._templates, groups=len(areas))
        steps = 2 * _SEARCH_RADIUS * _SUBDIVISIONS + 1
        best = F.interpolate(likeness, steps, mode="bicubic", align_corners=True)[0].flatten(1).argmax(1)
        return centres + (torch.stack([best % steps, best // steps], dim=1) / _SUBDIVISIONS - _SEARCH_RADIUS) / side
