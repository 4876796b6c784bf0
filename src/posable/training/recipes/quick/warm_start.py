"""The encoder of the warm start, which gives real pictures codes that are about standard normal.

A generator that learns to reconstruct pictures from them can draw from random codes within its first minute. It takes
each fact from the code that tells it best, so these codes also decide what is pose and what is look.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from posable.core.grid import adaptive_pool, pixel_centres
from posable.training.recipes.quick.layout import (
    WAVES,
    Pose,
    PoseCoordinates,
    covariance,
    describe_layout,
    layout_width,
    regression,
    with_intercept,
)

ENCODER_SIZE = 64  # the encoder sees every picture as a square of this size, whatever size is being trained
_THUMBNAIL = 6
THUMBNAIL_SOURCE_SIZE = 4 * _THUMBNAIL
_FIXED_FRACTION = 5 / 8  # of the geometry code
# The weight of each part of a look: the thumbnail, the mean of each feature layer, and the deeper layers' middles.
_LOOK_WEIGHTS = (2.0, 0.7, 0.5, 0.35, 1.0, 1.0)
_MIDDLE = 0.15  # the deviation of the Gaussian window on a picture's middle, as a fraction of its width
_GEOMETRY_NOISE = 0.3
_COLOUR_QUANTILES = 4  # for each channel
_DECORRELATED_WAVES = 8
_LEAST_VARIANCE = 1e-2  # of a direction of the look that the pictures fill


class WarmStartEncoder(nn.Module):
    """This encoder takes the pose out of a picture before it describes the look.

    The geometry code begins with fixed `PoseCoordinates`. The appearance code is the whitened principal components of
    what a regression on those leaves of the look. The rest of geometry is learned, and kept uncorrelated with both.
    """

    is_fitted: Tensor
    explained: Tensor
    centre: Tensor
    projection: Tensor
    unused: Tensor
    correlation: Tensor
    rotation: Tensor

    def __init__(self, feature_widths: Sequence[int], geometry_dim: int, appearance_dim: int) -> None:
        super().__init__()
        self.fixed_dim = max(2, int(_FIXED_FRACTION * geometry_dim))
        self._geometry_dim = geometry_dim
        learned = geometry_dim - self.fixed_dim
        self._look_widths = [3 * _THUMBNAIL**2, *feature_widths, *feature_widths[1:]]
        look_width = sum(self._look_widths)
        self._widths = [look_width, layout_width(feature_widths), 3 * _COLOUR_QUANTILES]
        self.pose = PoseCoordinates(self._widths[1], self._widths[2], self.fixed_dim)
        self.register_buffer("is_fitted", torch.tensor(False))
        self.register_buffer("explained", torch.zeros(WAVES + self.fixed_dim, look_width))
        self.register_buffer("centre", torch.zeros(look_width))
        self.register_buffer("projection", torch.zeros(look_width, appearance_dim))
        self.register_buffer("unused", torch.zeros(appearance_dim, appearance_dim))
        others = _DECORRELATED_WAVES + self.fixed_dim - 1 + appearance_dim
        self.register_buffer("correlation", torch.eye(learned, learned + others))
        self.register_buffer("rotation", torch.eye(geometry_dim + appearance_dim))
        self.geometry = nn.Sequential(
            nn.Conv2d(feature_widths[1], 64, 3, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(64, 64, 3, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Flatten(),
            nn.Linear(64 * 4 * 4, learned),
            nn.BatchNorm1d(learned, affine=False, track_running_stats=False),
        )

    @property
    def learned_axes(self) -> Tensor:
        """The directions [learned columns, geometry_dim] of the generator's geometry code that the encoder learns."""
        return self.rotation[self.fixed_dim : self._geometry_dim, : self._geometry_dim]

    def describe(self, thumbnails: Tensor, features: Sequence[Tensor]) -> Tensor:
        """Compute descriptors [N, D] of the look, whose thumbnail is symmetric, then of the layout and the colours."""
        symmetric = adaptive_pool((thumbnails + thumbnails.flip(3)) / 2, _THUMBNAIL).flatten(1)
        layers = [layer.float() for layer in features]
        look = [symmetric, *(layer.mean((2, 3)) for layer in layers), *map(_middle, layers[1:])]
        colours = thumbnails.flatten(2).sort().values.unflatten(2, (_COLOUR_QUANTILES, -1)).mean(3)
        return torch.cat([*look, describe_layout(layers), colours.flatten(1)], dim=1)

    def forward(self, thumbnails: Tensor, features: Sequence[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return z [N, z_dim] and a decorrelation loss.

        It takes small pictures, the features of the pictures at `ENCODER_SIZE`, and normal noise of z's shape.
        """
        look, layouts, colours = self.describe(thumbnails, features).split(self._widths, dim=1)
        pose = self.pose(layouts, colours)
        first, others = pose.codes.tensor_split([1], dim=1)
        learned = self.geometry(features[1].float())
        _, geometry_noise, appearance_noise = noise.tensor_split([1, self._geometry_dim], dim=1)
        appearance = (self._without_pose(look, pose) - self.centre) @ self.projection + appearance_noise @ self.unused
        # The first coordinate gets no noise, so that the generator finds it nowhere else as clearly.
        z = torch.cat([first, _noisy(torch.cat([others, learned], dim=1), geometry_noise), appearance], dim=1)
        codes = torch.cat([learned, pose.waves[:, :_DECORRELATED_WAVES], others, appearance], dim=1)
        return z @ self.rotation, self._decorrelation_loss(learned, codes)

    def fit(self, descriptions: Tensor, mirrored_layouts: Tensor, picture_count: int) -> Tensor:
        """Choose the fixed codes, and return the look's standard deviation along each column of appearance.

        The arguments are as in `PoseCoordinates.fit`. `calibrate` must follow.
        """
        _, layouts, colours = descriptions.split(self._widths, dim=1)
        self.pose.fit(layouts, colours, mirrored_layouts, picture_count)
        looks = self._regress_out_pose(descriptions, picture_count)
        centred = (looks - looks.mean(0)).cpu().double()
        scale = torch.cat(
            [
                (weight / part.square().sum(1).mean().sqrt().clamp(min=1e-3)).expand(part.shape[1])
                for weight, part in zip(_LOOK_WEIGHTS, centred.split(self._look_widths, dim=1), strict=True)
            ]
        )
        variances, components = torch.linalg.eigh(covariance(centred * scale))
        kept = self.projection.shape[1]
        deviations = variances.flip(0)[:kept].clamp(min=1e-4).sqrt()
        self.projection.copy_(scale[:, None] * components.flip(1)[:, :kept] / deviations)
        self.is_fitted.fill_(True)
        return deviations.float()

    def calibrate(self, descriptions: Tensor, picture_count: int) -> None:
        """Make the codes of these pictures standard normal by ZCA whitening, which rotates them least.

        So a model keeps its looks when it is fine-tuned on other pictures. A small set cannot fill every direction;
        noise fills the rest, which teaches the generator to ignore them.
        """
        _, layouts, colours = descriptions.split(self._widths, dim=1)
        self.pose.calibrate(layouts, colours, picture_count)
        looks = self._regress_out_pose(descriptions, picture_count)
        self.centre.copy_(looks.mean(0))
        variances, axes = torch.linalg.eigh(covariance(looks @ self.projection))
        is_filled = variances > _LEAST_VARIANCE
        filled, empty = axes[:, is_filled], axes[:, ~is_filled]
        self.projection.copy_(self.projection.cpu().double() @ (filled * variances[is_filled].rsqrt() @ filled.T))
        self.unused.copy_(empty @ empty.T)

    def align(self, codes: Tensor, z: Tensor) -> None:
        """Rotate each kind of code towards a trained generator's own, by orthogonal Procrustes.

        It takes the codes that this encoder gives to the pictures that the generator drew from `z`.
        """
        rotations = []
        for kind in (slice(self._geometry_dim), slice(self._geometry_dim, None)):
            left, _, right = torch.linalg.svd((codes[:, kind].T @ z[:, kind]).cpu())
            rotations.append(left @ right)
        self.rotation.copy_(self.rotation.cpu() @ torch.block_diag(*rotations))

    def _decorrelation_loss(self, learned: Tensor, codes: Tensor) -> Tensor:
        """Compute a loss with the gradient of |correlation - I|^2, from a running estimate of the correlation.

        One batch is too small to estimate it. Without this loss the code repeats a few poses in many columns, and
        random codes, whose columns do not agree, get only a fraction of the real range of pose. `codes` begins with
        the columns of `learned`.
        """
        of_batch = learned.T @ codes / len(learned)
        excess = self.correlation - torch.eye(*of_batch.shape, device=learned.device)
        self.correlation.lerp_(of_batch.detach(), 0.05)
        return 2 * (excess * of_batch).sum()

    def _regress_out_pose(self, descriptions: Tensor, picture_count: int) -> Tensor:
        """Fit the regression of the look's descriptors on the pose, and return its residuals."""
        look, layouts, colours = descriptions.split(self._widths, dim=1)
        pose = self.pose(layouts, colours)
        self.explained.copy_(regression(with_intercept(pose.regressors(picture_count)), look))
        return self._without_pose(look, pose)

    def _without_pose(self, look: Tensor, pose: Pose) -> Tensor:
        return look - with_intercept(pose.regressors()) @ self.explained


def _middle(layer: Tensor) -> Tensor:
    """Return the mean [N, C] of a feature map under a Gaussian window on its middle."""
    offsets = pixel_centres(layer.shape[2:], layer.device) / 2
    window = (-offsets.square().sum(0) / (2 * _MIDDLE**2)).flatten().softmax(0)
    return layer.flatten(2) @ window


def _noisy(codes: Tensor, noise: Tensor) -> Tensor:
    """Mix noise into standard normal codes, so that they stay standard normal."""
    return (1 - _GEOMETRY_NOISE**2) ** 0.5 * codes + _GEOMETRY_NOISE * noise
