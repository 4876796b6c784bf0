"""The encoders of the warm start, which give real pictures codes that are about standard normal.

A generator that learns to reconstruct pictures from them can draw from random codes within its first minute.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from posable.core.grid import adaptive_pool, pixel_centres
from posable.models.encoder.layout import (
    WAVES,
    Descriptors,
    LayoutModes,
    MainCurve,
    Pose,
    describe_layout,
    layout_width,
    regression,
    with_intercept,
)
from posable.models.encoder.motion_modes import MotionModes, describe_parts, parts_width

ENCODER_SIZE = 64  # the encoder sees every picture at this size, whatever size is being trained
_THUMBNAIL = 6
THUMBNAIL_SOURCE_SIZE = 4 * _THUMBNAIL
_MIDDLE = 0.15  # the deviation of the Gaussian window on a picture's middle, as a fraction of its width
_GEOMETRY_NOISE = 0.3
_COLOUR_QUANTILES = 4  # for each channel
_DECORRELATED_WAVES = 8


class WarmStartEncoder(nn.Module):
    """This encoder learns the geometry code. Its appearance code is a fixed, whitened PCA projection of `describe`."""

    centre: Tensor
    projection: Tensor
    unused: Tensor
    correlation: Tensor
    group_weights: tuple[float, ...] = (2.0, 1.0, 0.7, 0.5)  # the thumbnail, then the mean of each feature layer

    def __init__(self, feature_widths: Sequence[int], geometry_dim: int, appearance_dim: int) -> None:
        super().__init__()
        self.groups = self._group_widths(feature_widths)
        self.register_buffer("centre", torch.zeros(sum(self.groups)))
        self.register_buffer("projection", torch.zeros(sum(self.groups), appearance_dim))
        self.register_buffer("unused", torch.zeros(appearance_dim, appearance_dim))
        self.register_buffer("correlation", torch.eye(geometry_dim))
        self.geometry = nn.Sequential(
            nn.Conv2d(feature_widths[1], 64, 3, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(64, 64, 3, stride=2, padding=1),
            nn.LeakyReLU(0.2),
            nn.Flatten(),
            nn.Linear(64 * 4 * 4, geometry_dim),
            nn.BatchNorm1d(geometry_dim, affine=False, track_running_stats=False),
        )

    def _group_widths(self, feature_widths: Sequence[int]) -> list[int]:
        return [3 * _THUMBNAIL**2, *feature_widths]

    def describe(self, pictures: Tensor, features: Sequence[Tensor]) -> Tensor:
        """Compute the descriptors [N, D] behind the fixed codes: a thumbnail and the mean of each feature layer."""
        thumbnail = adaptive_pool(pictures, _THUMBNAIL)
        return torch.cat([thumbnail.flatten(1), *(layer.float().mean((2, 3)) for layer in features)], dim=1)

    def forward(self, pictures: Tensor, features: Sequence[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return z [N, z_dim] and a decorrelation loss.

        It takes small pictures, the features of the pictures at `ENCODER_SIZE`, and normal noise of z's shape.
        """
        geometry = self.geometry(features[1].float())
        geometry_noise, appearance_noise = noise.tensor_split([geometry.shape[1]], dim=1)
        appearance = self._appearance(self.describe(pictures, features), appearance_noise)
        z = torch.cat([_noisy(geometry, geometry_noise), appearance], dim=1)
        return z, self._decorrelation_loss(geometry, geometry)

    def _appearance(self, descriptions: Tensor, noise: Tensor) -> Tensor:
        return (descriptions - self.centre) @ self.projection + noise @ self.unused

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

    def choose_components(self, descriptions: Tensor, picture_count: int) -> Tensor:
        """Fit the projection to these descriptors by PCA, and return the standard deviation along each component."""
        centred = (descriptions - descriptions.mean(0)).cpu().double()
        scale = torch.cat(
            [
                (weight / group.square().sum(1).mean().sqrt().clamp(min=1e-3)).expand(group.shape[1])
                for weight, group in zip(self.group_weights, centred.split(self.groups, dim=1), strict=True)
            ]
        )
        variances, components = torch.linalg.eigh((centred * scale).T.cov(correction=0))
        kept = self.projection.shape[1]
        deviations = variances.flip(0)[:kept].clamp(min=1e-4).sqrt()
        self.projection.copy_(scale[:, None] * components.flip(1)[:, :kept] / deviations)
        return deviations.float()

    def whiten(self, descriptions: Tensor, picture_count: int) -> None:
        """Make the codes of these pictures standard normal by ZCA whitening, which rotates them least.

        So a model keeps its looks when it is fine-tuned on other pictures. A small set cannot fill every direction;
        noise fills the rest, which teaches the generator to ignore them.
        """
        self.centre.copy_(descriptions.mean(0))
        codes = ((descriptions - self.centre) @ self.projection).cpu().double()
        variances, axes = torch.linalg.eigh(codes.T.cov(correction=0))
        filled = axes[:, variances > 1e-2]
        empty = axes[:, variances <= 1e-2]
        whitening = filled * variances[variances > 1e-2].rsqrt() @ filled.T
        self.projection.copy_(self.projection.cpu().double() @ whitening)
        self.unused.copy_(empty @ empty.T)


class PoseFirstEncoder(WarmStartEncoder):
    """This encoder takes the pose out of a picture before it describes the look.

    The geometry code begins with fixed `LayoutModes`, and the appearance code describes only what a regression on
    those leaves. The rest of the geometry code is learned, and is kept uncorrelated with both.
    """

    explained: Tensor
    fixed_fraction = 1 / 4  # of the geometry code
    traits = 4  # as `LayoutModes` defines them

    def __init__(self, feature_widths: Sequence[int], geometry_dim: int, appearance_dim: int) -> None:
        fixed = max(2, int(self.fixed_fraction * geometry_dim))
        learned = geometry_dim - fixed
        super().__init__(feature_widths, learned, appearance_dim)
        self._widths = [sum(self.groups), layout_width(feature_widths), 3 * _COLOUR_QUANTILES]
        self.pose = self._pose_coordinates(feature_widths, fixed)
        self.gated_columns = fixed  # the leading columns of geometry, which may draw as well as warp
        self.register_buffer("explained", torch.zeros(WAVES + fixed, sum(self.groups)))
        self.correlation = torch.eye(learned, learned + _DECORRELATED_WAVES + fixed - 1 + appearance_dim)

    def _pose_coordinates(self, feature_widths: Sequence[int], count: int) -> MainCurve:
        return LayoutModes(self._widths[1], self._widths[2], sum(feature_widths), count, self.traits)

    def _describe_look(self, pictures: Tensor, features: Sequence[Tensor]) -> Tensor:
        return super().describe((pictures + pictures.flip(3)) / 2, features)

    def describe(self, pictures: Tensor, features: Sequence[Tensor]) -> Tensor:
        """Compute descriptors [N, D] of the look, whose thumbnail is symmetric, then of the layout and the colours."""
        look = self._describe_look(pictures, features)
        colours = pictures.flatten(2).sort().values.unflatten(2, (_COLOUR_QUANTILES, -1)).mean(3)
        return torch.cat([look, describe_layout(features), colours.flatten(1)], dim=1)

    def forward(self, pictures: Tensor, features: Sequence[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        look, descriptors = self._split(self.describe(pictures, features))
        pose = self.pose(descriptors)
        first, others = pose.codes.tensor_split([1], dim=1)
        learned = self.geometry(features[1].float())
        geometry = torch.cat([others, learned], dim=1)
        _, geometry_noise, appearance_noise = noise.tensor_split([1, 1 + geometry.shape[1]], dim=1)
        appearance = self._appearance(self._without_pose(look, pose), appearance_noise)
        # The first coordinate gets no noise, so that the generator finds it nowhere else as clearly.
        z = torch.cat([first, _noisy(geometry, geometry_noise), appearance], dim=1)
        codes = torch.cat([learned, pose.waves[:, :_DECORRELATED_WAVES], others, appearance], dim=1)
        return z, self._decorrelation_loss(learned, codes)

    def choose_pose(self, descriptions: Tensor, mirrored_layouts: Tensor, picture_count: int) -> None:
        """Fit the pose coordinates, which `choose_components` needs. The arguments are as in `MainCurve.fit`."""
        self.pose.fit(self._split(descriptions)[1], mirrored_layouts, picture_count)

    def choose_components(self, descriptions: Tensor, picture_count: int) -> Tensor:
        return super().choose_components(self._regress_out_pose(descriptions, picture_count), picture_count)

    def whiten(self, descriptions: Tensor, picture_count: int) -> None:
        self.pose.calibrate(self._split(descriptions)[1], picture_count)
        super().whiten(self._regress_out_pose(descriptions, picture_count), picture_count)

    def _regress_out_pose(self, descriptions: Tensor, picture_count: int) -> Tensor:
        """Fit the regression of the look's descriptors on the pose, and return its residuals."""
        look, descriptors = self._split(descriptions)
        pose = self.pose(descriptors)
        self.explained.copy_(regression(with_intercept(pose.regressors(picture_count)), look))
        return self._without_pose(look, pose)

    def _split(self, descriptions: Tensor) -> tuple[Tensor, Descriptors]:
        """Return the descriptors of the look, and those that the pose coordinates read."""
        look, layouts, colours, *parts = descriptions.split(self._widths, dim=1)
        return look, Descriptors(layouts, colours, look[:, self.groups[0] :], *parts)

    def _without_pose(self, look: Tensor, pose: Pose) -> Tensor:
        return look - with_intercept(pose.regressors()) @ self.explained


class ArticulatedEncoder(PoseFirstEncoder):
    """For a subject with limbs, this encoder gives more of the layout to the pose.

    It leaves no traits to the look, because the mean features also count the limbs that are raised.
    """

    fixed_fraction = 5 / 8
    traits = 0


class TurningEncoder(PoseFirstEncoder):
    """For a subject that turns, this encoder lets only the turn and one more motion draw, so a pose keeps the subject.

    Its other fixed columns are `MotionModes`, and the look also describes the picture's middle, where the subject is.
    """

    fixed_fraction = 3 / 8
    group_weights = (2.0, 0.7, 0.5, 0.35, 1.0, 1.0)  # the last two are the middles of the deeper layers

    def __init__(self, feature_widths: Sequence[int], geometry_dim: int, appearance_dim: int) -> None:
        super().__init__(feature_widths, geometry_dim, appearance_dim)
        self._widths.append(parts_width(feature_widths[0]))
        self.gated_columns = 2

    def _group_widths(self, feature_widths: Sequence[int]) -> list[int]:
        return [*super()._group_widths(feature_widths), *feature_widths[1:]]

    def _pose_coordinates(self, feature_widths: Sequence[int], count: int) -> MainCurve:
        return MotionModes(self._widths[1], feature_widths[0], count)

    def _describe_look(self, pictures: Tensor, features: Sequence[Tensor]) -> Tensor:
        return torch.cat([super()._describe_look(pictures, features), *map(_middle, features[1:])], dim=1)

    def describe(self, pictures: Tensor, features: Sequence[Tensor]) -> Tensor:
        return torch.cat([super().describe(pictures, features), describe_parts(features[0])], dim=1)


def _middle(layer: Tensor) -> Tensor:
    """Return the mean [N, C] of a feature map under a Gaussian window on its middle."""
    offsets = pixel_centres(layer.shape[2:], layer.device) / 2
    window = (-offsets.square().sum(0) / (2 * _MIDDLE**2)).flatten().softmax(0)
    return layer.float().flatten(2) @ window


def _noisy(codes: Tensor, noise: Tensor) -> Tensor:
    """Mix noise into standard normal codes, so that they stay standard normal."""
    return (1 - _GEOMETRY_NOISE**2) ** 0.5 * codes + _GEOMETRY_NOISE * noise
