"""Finding points again after the latent has changed: on the generator's features, and then finely on its picture."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.pictures import to_images, without_alpha
from posable.perception.flow import dis_flow, sample
from posable.pose.feature_maps import channel_scale, gaussian_window, patches_at
from posable.pose.field import warped_picture
from posable.pose.flows import read

_RADIUS = 2  # cells: of a patch, and of the search
_SUBDIVISIONS = 16  # of a cell
_DOUBT = 0.03  # of the likeness, at the end of the search: where all places look alike, the guess stands
_PICTURE_SIZE = 256


class FeatureTracker:
    """Finds the patch most like each point's first one. Features follow a part even where it is dark or plain."""

    def __init__(self, features: Tensor, points: Tensor) -> None:
        self.scale = channel_scale(features)
        self._centre = features.mean((2, 3), keepdim=True)
        self._window = gaussian_window(_RADIUS / 2, _RADIUS, features.device)
        patches = self._patches(features, points, _RADIUS) * self._window.sqrt()
        self._templates = F.normalize(patches.flatten(1)).view_as(patches) * self._window.sqrt()

    def find(self, features: Tensor, guesses: Tensor) -> tuple[Tensor, Tensor]:
        """Return where the points [K, 2] are, near their guessed places, and each match's correlation [K]."""
        side = max(features.shape[2:])
        # Searching from a cell's centre reads the features without interpolation, which would blur them.
        centres = ((guesses * side - 0.5).round() + 0.5) / side
        areas = self._patches(features, centres, 2 * _RADIUS)
        products = F.conv2d(areas.flatten(0, 1)[None], self._templates, groups=len(areas))
        energies = F.conv2d(areas.square().sum(1, keepdim=True), self._window[None, None]).transpose(0, 1)
        steps = 2 * _RADIUS * _SUBDIVISIONS + 1
        likeness = (products / energies.sqrt()).nan_to_num(0, 0, 0).cpu()
        likeness = F.interpolate(likeness, steps, mode="bicubic", align_corners=True)[0].flatten(1)
        line = torch.linspace(-_RADIUS, _RADIUS, steps) / side
        places = centres[:, None] + torch.cartesian_prod(line, line).flip(1)
        doubts = _DOUBT * ((places - guesses[:, None]) * side / _RADIUS).square().sum(2)
        best = torch.arange(len(places)), (likeness - doubts).argmax(1)
        return places[best], likeness[best]

    def _patches(self, features: Tensor, points: Tensor, radius: int) -> Tensor:
        return (patches_at(features, points.to(features.device), radius)[0] - self._centre) * self.scale


def seen_places(before: Tensor, after: Tensor, points: Tensor, flow: Tensor) -> Tensor:
    """Return where points of one picture lie in another, by optical flow. `flow` is a first guess at the motion.

    Features can slide beneath a texture that is fixed to the screen, and it is the picture that the user sees.
    """
    factor = max(1, max(before.shape[2:]) // _PICTURE_SIZE)
    first, second = (without_alpha(F.avg_pool2d(picture, factor)) for picture in (before, after))
    old, undone = to_images(torch.cat([first, warped_picture(second, flow)]))
    places = points + points.new_tensor(sample(dis_flow(old, undone, max(old.size)), points.numpy()))
    return places + read(flow, places)
