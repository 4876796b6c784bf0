"""Finds the main coordinates of pose in a set of pictures, with no labels and no training."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.grid import adaptive_pool

WAVES = 31  # the cosines of the first coordinate that stand for "any function of it"

_GRID = 4
_COMPONENTS = 48
_GRAPH_COMPONENTS = 8  # distances in more components than these mostly tell subjects apart
_ANCHORS = 512
_NEIGHBOURS = _ANCHORS // 10  # the anchor of this rank sets the width of a picture's kernel
_QUANTILES = 512
_MIRROR_WEIGHT = 0.5  # of a curve's reversal in a mirror, beside its smoothness
_PICTURES_PER_REGRESSOR = 16  # with fewer, a regression on pose would also explain who is in each picture


def describe_layout(features: Sequence[Tensor]) -> Tensor:
    """Compute descriptors [N, D] of where things are: the deeper feature maps, less their means, on a 4x4 grid."""
    centred = (layer.float() - layer.float().mean((2, 3), keepdim=True) for layer in features[1:])
    return torch.cat([adaptive_pool(F.normalize(layer, eps=1e-3), _GRID).flatten(1) for layer in centred], 1)


def layout_width(feature_widths: Sequence[int]) -> int:
    """Return the length of a descriptor from `describe_layout`."""
    return _GRID**2 * sum(feature_widths[1:])


class Pose(NamedTuple):
    """The coordinates of some pictures' poses."""

    codes: Tensor  # [N, coordinates], about standard normal over the set
    waves: Tensor  # [N, WAVES], orthonormal cosines of the first coordinate's rank

    def regressors(self, picture_count: int | None = None) -> Tensor:
        """Return the waves and the other coordinates, with zeros for those that a set of this size cannot support."""
        parts = self.waves, self.codes[:, 1:]
        return torch.cat([part if picture_count is None else _supported(part, picture_count) for part in parts], dim=1)


class PoseCoordinates(nn.Module):
    """Maps layouts to their rank along the set's main curve, and then to the principal components of what that leaves.

    A turning subject traces a curve through the layouts, which PCA would spread over several components. It is found
    in closed form, by a Laplacian eigenmap on an anchor graph. What a picture's colours predict is no part of its pose.
    """

    centre: Tensor
    components: Tensor
    anchors: Tensor
    anchor_values: Tensor
    quantiles: Tensor
    predicted: Tensor
    projection: Tensor

    def __init__(self, width: int, colour_width: int, coordinates: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("components", torch.zeros(width, _COMPONENTS))
        self.register_buffer("anchors", torch.zeros(_ANCHORS, _GRAPH_COMPONENTS))
        self.register_buffer("anchor_values", torch.zeros(_ANCHORS))
        self.register_buffer("quantiles", torch.zeros(_QUANTILES))
        self.register_buffer("predicted", torch.zeros(1 + WAVES + colour_width, _COMPONENTS))
        self.register_buffer("projection", torch.zeros(_COMPONENTS, coordinates - 1))

    def forward(self, layouts: Tensor, colours: Tensor) -> Pose:
        scores = self._scores(layouts)
        rank = self._rank(scores)
        waves = _waves(rank)
        first = math.sqrt(2) * torch.erfinv(2 * rank - 1)
        others = (scores - with_intercept(torch.cat([waves, colours], dim=1)) @ self.predicted) @ self.projection
        return Pose(torch.cat([first[:, None], others], dim=1), waves)

    def fit(self, layouts: Tensor, colours: Tensor, mirrored_layouts: Tensor, picture_count: int) -> None:
        """Choose the coordinates from samples, in random order, of a set of `picture_count` pictures.

        `mirrored_layouts` are those of the first few samples' mirror images.
        """
        self.centre.copy_(layouts.mean(0))
        kept = min(_COMPONENTS, *layouts.shape)
        _, _, axes = torch.svd_lowrank((layouts - self.centre).cpu(), min(kept + 10, *layouts.shape), niter=3)
        self.components.copy_(F.pad(axes[:, :kept], (0, _COMPONENTS - kept)))
        scores = self._scores(layouts)
        self.anchors.copy_(scores[torch.arange(_ANCHORS) % len(scores), :_GRAPH_COMPONENTS])
        affinities = (self._affinities(each).cpu().double() for each in (scores, self._scores(mirrored_layouts)))
        self.anchor_values.copy_(_main_curve(*affinities))
        variances, axes = torch.linalg.eigh(covariance(self._fit_regression(layouts, colours, picture_count)))
        count = self.projection.shape[1]
        self.projection.copy_(axes.flip(1)[:, :count] * variances.flip(0)[:count].clamp(min=1e-4).rsqrt())

    def calibrate(self, layouts: Tensor, colours: Tensor, picture_count: int) -> None:
        """Make the coordinates standard normal on these pictures, and change their meaning as little as possible."""
        others = self._fit_regression(layouts, colours, picture_count) @ self.projection
        variances, axes = torch.linalg.eigh(covariance(others))
        self.projection.copy_(self.projection.cpu().double() @ (axes * variances.clamp(min=1e-2).rsqrt()) @ axes.T)

    def _fit_regression(self, layouts: Tensor, colours: Tensor, picture_count: int) -> Tensor:
        """Fit the rank's quantiles, then regress the layout on the rank and the colours. Returns the residuals."""
        scores = self._scores(layouts)
        values = self._affinities(scores) @ self.anchor_values
        self.quantiles.copy_(values.quantile((torch.arange(_QUANTILES, device=values.device) + 0.5) / _QUANTILES))
        parts = _waves(self._rank(scores)), colours
        known = with_intercept(torch.cat([_supported(part, picture_count) for part in parts], dim=1))
        self.predicted.copy_(regression(known, scores))
        return scores - known @ self.predicted

    def _scores(self, layouts: Tensor) -> Tensor:
        return (layouts - self.centre) @ self.components

    def _affinities(self, scores: Tensor) -> Tensor:
        """Return each picture's weights [N, anchors], by a Gaussian kernel that is wider where anchors are sparse."""
        distances = (scores[:, None, :_GRAPH_COMPONENTS] - self.anchors).square().sum(2)
        width = distances.sort().values[:, _NEIGHBOURS, None].clamp(min=1e-6)
        return (-2 * distances / width).softmax(1)

    def _rank(self, scores: Tensor) -> Tensor:
        """Return the fraction of the set that comes before each picture along the curve, strictly inside 0..1."""
        values = self._affinities(scores) @ self.anchor_values
        return 0.5 + (values[:, None] - self.quantiles).sign().sum(1) / (2 * _QUANTILES + 2)


def with_intercept(regressors: Tensor) -> Tensor:
    """Put a column of ones before the regressors [N, R]."""
    return F.pad(regressors, (1, 0), value=1.0)


def regression(regressors: Tensor, targets: Tensor) -> Tensor:
    """Return the least-squares weights [R, D]. A slight ridge gives a column of zeros the weight zero."""
    x = regressors.cpu().double()
    ridge = 1e-4 * len(x) * torch.eye(x.shape[1])
    return torch.linalg.solve(x.T @ x + ridge, x.T @ targets.cpu().double()).float().to(targets.device)


def covariance(samples: Tensor) -> Tensor:
    """Return the covariance [D, D] of samples [N, D], on the processor and in double precision."""
    return torch.atleast_2d(samples.cpu().double().T.cov(correction=0))


def _main_curve(affinities: Tensor, mirrored: Tensor) -> Tensor:
    """Return the anchors' values in the graph Laplacian's first eigenvector.

    A negative edge joins each picture to its mirror image. A mirror reverses a turn and keeps the subject, so these
    edges let a turn win over a difference between subjects that is about as strong.
    """
    root_degrees = affinities.mean(0).sqrt()
    ours, reflected = ((each - each.mean(0)) / root_degrees for each in (affinities, mirrored))
    smoothness = ours.T @ ours / len(ours)
    symmetry = ours[: len(reflected)].T @ reflected / len(reflected)
    _, vectors = torch.linalg.eigh(smoothness - _MIRROR_WEIGHT * (symmetry + symmetry.T) / 2)
    return vectors[:, -1] / root_degrees


def _waves(rank: Tensor) -> Tensor:
    return math.sqrt(2) * torch.cos(math.pi * rank[:, None] * torch.arange(1, WAVES + 1, device=rank.device))


def _supported(regressors: Tensor, picture_count: int) -> Tensor:
    needed = _PICTURES_PER_REGRESSOR * torch.arange(1, regressors.shape[1] + 1, device=regressors.device)
    return regressors * (needed <= picture_count)
