"""Finds the small motions of a subject that turns, such as a nod or a smile, with no labels and no training."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.models.encoder.layout import (
    WAVES,
    Descriptors,
    MainCurve,
    regression,
    rewhitened,
    whitened_axes,
    with_intercept,
)

_GRID = 16  # the side of the first feature layer, for pictures of the encoder's size
_MOTION_WIDTH = 2 * (_GRID - 2) ** 2  # x and y at each cell inside the rim
_MOTION_SCALE = 100  # brings the main modes' deviations near 1, well above the floor that whitening has
_TEMPLATE_WAVES = 6
_TEMPLATE_PICTURES = 2048
_BATCH = 256


def describe_parts(first_layer: Tensor) -> Tensor:
    """Compute descriptors [N, D] that show small motions: the first feature layer, at unit length in each cell."""
    return F.normalize(first_layer.float(), eps=1e-3).flatten(1)


def parts_width(channels: int) -> int:
    """Return the length of a descriptor from `describe_parts`."""
    return channels * _GRID**2


class MotionModes(MainCurve):
    """Maps descriptors to the rank along the main curve, and then to the principal components of small motions.

    The motions are measured against a template, which is the mean of the features at that rank. Projecting a picture's
    difference from it on its spatial gradient gives the right-hand side of Lucas and Kanade's flow equations. That is
    large where the template is sharp, as at the eyes and the mouth, and small for what no motion explains, as glasses.
    """

    template: Tensor
    predicted: Tensor
    projection: Tensor

    def __init__(self, layout_width: int, channels: int, coordinates: int) -> None:
        super().__init__(layout_width)
        self.register_buffer("template", torch.zeros(1 + _TEMPLATE_WAVES, parts_width(channels)))
        self.register_buffer("predicted", torch.zeros(1 + WAVES, _MOTION_WIDTH))
        self.register_buffer("projection", torch.zeros(_MOTION_WIDTH, coordinates - 1))

    def other_coordinates(self, pictures: Descriptors, waves: Tensor) -> Tensor:
        return (self._motions(pictures.parts, waves) - with_intercept(waves) @ self.predicted) @ self.projection

    def fit(self, pictures: Descriptors, mirrored_layouts: Tensor, picture_count: int) -> None:
        self.fit_curve(pictures.layouts, mirrored_layouts)
        self.projection.copy_(whitened_axes(self._fit_template(pictures, picture_count), self.projection.shape[1]))

    def calibrate(self, pictures: Descriptors, picture_count: int) -> None:
        self.projection.copy_(rewhitened(self.projection, self._fit_template(pictures, picture_count)))

    def _fit_template(self, pictures: Descriptors, picture_count: int) -> Tensor:
        """Fit the template, and return the motions from it that the rank does not predict."""
        waves = self.fit_rank(pictures.layouts, picture_count)
        known = with_intercept(waves)
        some = slice(_TEMPLATE_PICTURES)
        self.template.copy_(regression(known[some, : 1 + _TEMPLATE_WAVES], pictures.parts[some]))
        batches = zip(pictures.parts.split(_BATCH), waves.split(_BATCH), strict=True)
        motions = torch.cat([self._motions(*batch) for batch in batches])
        self.predicted.copy_(regression(known, motions))
        return motions - known @ self.predicted

    def _motions(self, parts: Tensor, waves: Tensor) -> Tensor:
        template = (with_intercept(waves[:, :_TEMPLATE_WAVES]) @ self.template).unflatten(1, (-1, _GRID, _GRID))
        difference = parts.view_as(template) - template
        along_axes = [(difference * slope).sum(1) for slope in torch.gradient(template, dim=(3, 2))]
        return _MOTION_SCALE * torch.stack(along_axes, dim=1)[:, :, 1:-1, 1:-1].flatten(1)
