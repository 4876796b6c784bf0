"""The encoder of the warm start, which gives real pictures codes that are about standard normal.

A generator that learns to reconstruct pictures from them can draw from random codes within its first minute.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from posable.core.grid import adaptive_pool

CODER_SIZE = 64  # the encoder sees every picture at this size, whatever size is being trained
_THUMBNAIL = 6
THUMBNAIL_SOURCE_SIZE = 4 * _THUMBNAIL
_GROUP_WEIGHTS = (2.0, 1.0, 0.7, 0.5)  # the thumbnail, then the mean of each feature layer
_GEOMETRY_NOISE = 0.3


def describe(pictures: Tensor, features: Sequence[Tensor]) -> Tensor:
    """Compute the descriptors [N, D] behind the appearance code: a thumbnail and the mean of each feature layer."""
    thumbnail = adaptive_pool(pictures, _THUMBNAIL)
    return torch.cat([thumbnail.flatten(1), *(layer.float().mean((2, 3)) for layer in features)], dim=1)


class WarmStartEncoder(nn.Module):
    """This encoder learns the geometry code. Its appearance code is a fixed, whitened PCA projection of `describe`."""

    centre: Tensor
    projection: Tensor
    unused: Tensor
    correlation: Tensor

    def __init__(self, feature_widths: Sequence[int], geometry_dim: int, appearance_dim: int) -> None:
        super().__init__()
        self.groups = [3 * _THUMBNAIL**2, *feature_widths]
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

    def forward(self, pictures: Tensor, features: Sequence[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return z [N, z_dim] and a decorrelation loss.

        It takes small pictures, the features of the pictures at `CODER_SIZE`, and normal noise of z's shape.
        """
        geometry = self.geometry(features[1].float())
        geometry_noise, appearance_noise = noise.tensor_split([geometry.shape[1]], dim=1)
        appearance = (describe(pictures, features) - self.centre) @ self.projection + appearance_noise @ self.unused
        noisy = (1 - _GEOMETRY_NOISE**2) ** 0.5 * geometry + _GEOMETRY_NOISE * geometry_noise
        return torch.cat([noisy, appearance], dim=1), self._decorrelation_loss(geometry)

    def _decorrelation_loss(self, geometry: Tensor) -> Tensor:
        """Compute a loss with the gradient of |correlation - I|^2, from a running estimate of the correlation.

        One batch is too small to estimate it. Without this loss the code repeats a few poses in many columns, and
        random codes, whose columns do not agree, get only a fraction of the real range of pose.
        """
        of_batch = geometry.T @ geometry / len(geometry)
        excess = self.correlation - torch.eye(len(of_batch), device=geometry.device)
        self.correlation.lerp_(of_batch.detach(), 0.05)
        return 2 * (excess * of_batch).sum()

    def choose_components(self, descriptions: Tensor) -> Tensor:
        """Fit the projection to these descriptors by PCA, and return the standard deviation along each component."""
        centred = (descriptions - descriptions.mean(0)).cpu().double()
        scale = torch.cat(
            [
                (weight / group.square().sum(1).mean().sqrt().clamp(min=1e-3)).expand(group.shape[1])
                for weight, group in zip(_GROUP_WEIGHTS, centred.split(self.groups, dim=1), strict=True)
            ]
        )
        variances, components = torch.linalg.eigh((centred * scale).T.cov(correction=0))
        kept = self.projection.shape[1]
        deviations = variances.flip(0)[:kept].clamp(min=1e-4).sqrt()
        self.projection.copy_(scale[:, None] * components.flip(1)[:, :kept] / deviations)
        return deviations.float()

    def whiten(self, descriptions: Tensor) -> None:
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
