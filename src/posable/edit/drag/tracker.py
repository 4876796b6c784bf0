"""Point tracking on a generator's own features, which follow a part even where its texture sticks to the screen."""

import cv2
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.analysis.feature_maps import FeatureBand, gaussian_window, patches_at
from posable.core.pictures import to_images, without_alpha
from posable.perception.flow import WORKING_SIZE, dis_flow, sample

_PATCH_SIGMA = 1 / 64  # of the picture
_SUBDIVISIONS = 16  # of a cell

_CHECKED_RADIUS = 4  # pixels
_LEAST_SEEN = 0.15  # of the tracked move

_NEAR = 0.03  # of the picture: the standard deviations of the windows in which flow is averaged
_WIDE = 0.12
_FLOW_REACH = 0.012  # of the picture: a flow that is further than this from the features' match has lost the point
_SHARPENING = 0.62
_USUAL_WEIGHT = 0.52


class FeatureTracker:
    """Finds the patch most like each point's first one, by cosine similarity, so errors do not add up."""

    def __init__(self, features: Tensor, points: Tensor) -> None:
        self._centre = features.mean((2, 3), keepdim=True)
        sigma = max(1.0, _PATCH_SIGMA * max(features.shape[2:]))
        self._radius = round(2 * sigma)  # in cells, of a patch and of the search
        window = gaussian_window(sigma, self._radius, features.device)
        self._templates = F.normalize(patches_at(features, points, self._radius)[0] - self._centre) * window

    @property
    def reach(self) -> int:
        """How many cells around each guess `find` reads."""
        return 2 * self._radius

    def find(self, features: FeatureBand, guesses: Tensor) -> Tensor:
        """Return where the points [K, 2] are in these features, near their guessed places."""
        side = features.side
        # Searching from a cell's centre reads the features without interpolation, which would blur them.
        centres = ((guesses * side - 0.5).round() + 0.5) / side
        areas = features.patches(centres, self.reach)[0] - self._centre
        likeness = F.conv2d(F.normalize(areas).flatten(0, 1)[None], self._templates, groups=len(areas))
        steps = 2 * self._radius * _SUBDIVISIONS + 1
        best = F.interpolate(likeness, steps, mode="bicubic", align_corners=True)[0].flatten(1).argmax(1)
        return centres + (torch.stack([best % steps, best // steps], dim=1) / _SUBDIVISIONS - self._radius) / side


def has_stayed(before: Tensor, after: Tensor, points: Tensor, moves: Tensor) -> bool:
    """Return whether two pictures show none of the points' tracked moves, by patches and by optical flow alike.

    Features can move beneath a texture that is fixed to the screen, and then the picture is only repainted.
    """
    factor = max(1, max(before.shape[2:]) // WORKING_SIZE)
    pictures = without_alpha(torch.cat([F.avg_pool2d(picture, factor) for picture in (before, after)]))
    here, there = (patches_at(pictures, places, _CHECKED_RADIUS) for places in (points, points + moves))
    first, stayed, moved = ((each - each.mean((2, 3), keepdim=True)).flatten(1) for each in (*here, there[1]))
    if F.cosine_similarity(first, moved).mean() >= F.cosine_similarity(first, stayed).mean():
        return False
    old, new = to_images(pictures)
    seen = points.new_tensor(sample(dis_flow(old, new, max(old.size)), points.cpu().numpy()))
    return bool((seen * moves).sum() < _LEAST_SEEN * moves.square().sum())


def surface_moves(before: Tensor, after: Tensor, points: Tensor, matched: Tensor, usual: Tensor, size: int) -> Tensor:
    """Estimate how far points [K, 2] on a turning subject have moved between two pictures.

    A patch moves as the average of what it holds, so a part that stands out moves further than its patch does.
    Unsharp masking of the optical flow adds back a fraction of its lead over its surroundings. `matched` are the
    moves that `FeatureTracker` found, and `usual` those of the average picture, which steady the estimate. If all of
    these agree, as they do under a plain shift, nothing is added. The flow is measured at `size` pixels.
    """
    size = min(size, max(before.shape[2:]))
    first, second = to_images(without_alpha(torch.cat([before, after])))
    flow = cv2.resize(dis_flow(first, second, size), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    near, wide = (
        points.new_tensor(sample(cv2.GaussianBlur(flow, (0, 0), sigma * max(flow.shape[:2])), points.cpu().numpy()))
        for sigma in (_NEAR, _WIDE)
    )
    near = matched + (near - matched).clamp(-_FLOW_REACH, _FLOW_REACH)
    return near + _SHARPENING * (near - wide) + _USUAL_WEIGHT * (usual - near)
