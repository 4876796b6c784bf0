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


class Descriptors(NamedTuple):
    """What a `MainCurve` reads of some pictures. Each is [N, width]."""

    layouts: Tensor
    colours: Tensor
    mean_features: Tensor
    parts: Tensor = torch.empty(0)  # from `describe_parts`; only `MotionModes` needs them


class Pose(NamedTuple):
    """The coordinates of some pictures' poses."""

    codes: Tensor  # [N, coordinates], about standard normal over the set
    waves: Tensor  # [N, WAVES], orthonormal cosines of the first coordinate's rank

    def regressors(self, picture_count: float = math.inf) -> Tensor:
        """Return the waves and the other coordinates, with zeros for those that a set of this size cannot support."""
        return torch.cat([_supported(self.waves, picture_count), _supported(self.codes[:, 1:], picture_count)], dim=1)


class MainCurve(nn.Module):
    """Maps descriptors to a few coordinates of pose, of which the first is the rank along the layouts' main curve.

    A turning subject traces a curve through the layouts, which PCA would spread over several components. It is found
    in closed form, by a Laplacian eigenmap on an anchor graph. A subclass supplies the other coordinates.
    """

    centre: Tensor
    components: Tensor
    anchors: Tensor
    anchor_values: Tensor
    quantiles: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("components", torch.zeros(width, _COMPONENTS))
        self.register_buffer("anchors", torch.zeros(_ANCHORS, _GRAPH_COMPONENTS))
        self.register_buffer("anchor_values", torch.zeros(_ANCHORS))
        self.register_buffer("quantiles", torch.zeros(_QUANTILES))

    def forward(self, pictures: Descriptors) -> Pose:
        rank = self._rank(self._scores(pictures.layouts))
        waves = _waves(rank)
        first = math.sqrt(2) * torch.erfinv(2 * rank - 1)
        return Pose(torch.cat([first[:, None], self.other_coordinates(pictures, waves)], dim=1), waves)

    def other_coordinates(self, pictures: Descriptors, waves: Tensor) -> Tensor:
        """Return the coordinates after the first, given the waves of the pictures' ranks."""
        raise NotImplementedError

    def fit(self, pictures: Descriptors, mirrored_layouts: Tensor, picture_count: int) -> None:
        """Choose the coordinates from samples, in random order, of a set of `picture_count` pictures."""
        raise NotImplementedError

    def calibrate(self, pictures: Descriptors, picture_count: int) -> None:
        """Make the coordinates standard normal on these pictures, and change their meaning as little as possible."""
        raise NotImplementedError

    def fit_curve(self, layouts: Tensor, mirrored_layouts: Tensor) -> float:
        """Find the main curve of these layouts, given those of the first few pictures' mirror images.

        Returns how much that curve is a turn: near 1 if the layouts lie close to it and a mirror reverses it, near 0
        if they are a shapeless cloud, and below 0 if a mirror keeps it.
        """
        self.centre.copy_(layouts.mean(0))
        kept = min(_COMPONENTS, *layouts.shape)
        _, _, axes = torch.svd_lowrank((layouts - self.centre).cpu(), min(kept + 10, *layouts.shape), niter=3)
        self.components.copy_(F.pad(axes[:, :kept], (0, _COMPONENTS - kept)))
        scores = self._scores(layouts)
        self.anchors.copy_(scores[torch.arange(_ANCHORS) % len(scores), :_GRAPH_COMPONENTS])
        affinities = (self._affinities(each).cpu().double() for each in (scores, self._scores(mirrored_layouts)))
        values, reversal = _main_curve(*affinities)
        self.anchor_values.copy_(values)
        return reversal

    def fit_rank(self, layouts: Tensor, picture_count: int) -> Tensor:
        """Fit the quantiles, and return as many waves of the rank as a set of this size supports."""
        scores = self._scores(layouts)
        values = self._affinities(scores) @ self.anchor_values
        self.quantiles.copy_(values.quantile((torch.arange(_QUANTILES, device=values.device) + 0.5) / _QUANTILES))
        return _supported(_waves(self._rank(scores)), picture_count)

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


class LayoutModes(MainCurve):
    """Its other coordinates are the principal components of the layouts, which suits a subject with moving limbs.

    What the rank, the picture's colours and its traits predict is removed first. The traits are the main components
    of the mean features, and tell the kinds of subject apart. There may be none.
    """

    trait_axes: Tensor
    predicted: Tensor
    projection: Tensor

    def __init__(self, width: int, colour_width: int, feature_width: int, coordinates: int, traits: int) -> None:
        super().__init__(width)
        self.register_buffer("trait_axes", torch.zeros(feature_width, traits))
        self.register_buffer("predicted", torch.zeros(1 + WAVES + colour_width + traits, _COMPONENTS))
        self.register_buffer("projection", torch.zeros(_COMPONENTS, coordinates - 1))

    def other_coordinates(self, pictures: Descriptors, waves: Tensor) -> Tensor:
        known = with_intercept(torch.cat([waves, *self._looks(pictures)], dim=1))
        return (self._scores(pictures.layouts) - known @ self.predicted) @ self.projection

    def fit(self, pictures: Descriptors, mirrored_layouts: Tensor, picture_count: int) -> None:
        self.fit_curve(pictures.layouts, mirrored_layouts)
        traits = residuals(self.fit_rank(pictures.layouts, picture_count), pictures.mean_features)
        self.trait_axes.copy_(whitened_axes(traits, self.trait_axes.shape[1]))
        self.projection.copy_(whitened_axes(self._fit_regression(pictures, picture_count), self.projection.shape[1]))

    def calibrate(self, pictures: Descriptors, picture_count: int) -> None:
        self.projection.copy_(rewhitened(self.projection, self._fit_regression(pictures, picture_count)))

    def _fit_regression(self, pictures: Descriptors, picture_count: int) -> Tensor:
        """Fit the regression of the layout on the rank, the colours and the traits, and return its residuals."""
        scores = self._scores(pictures.layouts)
        looks = (_supported(part, picture_count) for part in self._looks(pictures))
        known = with_intercept(torch.cat([self.fit_rank(pictures.layouts, picture_count), *looks], dim=1))
        self.predicted.copy_(regression(known, scores))
        return scores - known @ self.predicted

    def _looks(self, pictures: Descriptors) -> tuple[Tensor, Tensor]:
        return pictures.colours, pictures.mean_features @ self.trait_axes


def with_intercept(regressors: Tensor) -> Tensor:
    """Put a column of ones before the regressors [N, R]."""
    return F.pad(regressors, (1, 0), value=1.0)


def regression(regressors: Tensor, targets: Tensor) -> Tensor:
    """Return the least-squares weights [R, D]. A slight ridge gives a column of zeros the weight zero."""
    x = regressors.cpu().double()
    ridge = 1e-4 * len(x) * torch.eye(x.shape[1])
    return torch.linalg.solve(x.T @ x + ridge, x.T @ targets.cpu().double()).float().to(targets.device)


def residuals(regressors: Tensor, targets: Tensor) -> Tensor:
    """Return what is left of the targets [N, D] after a linear regression on the regressors [N, R] and a constant."""
    known = with_intercept(regressors)
    return targets - known @ regression(known, targets)


def rewhitened(projection: Tensor, samples: Tensor) -> Tensor:
    """Return the nearest projection that gives these samples [N, D] uncorrelated coordinates of unit variance."""
    variances, axes = torch.linalg.eigh(torch.atleast_2d((samples @ projection).cpu().double().T.cov(correction=0)))
    return projection.cpu().double() @ (axes * variances.clamp(min=1e-2).rsqrt()) @ axes.T


def whitened_axes(samples: Tensor, count: int) -> Tensor:
    """Return the projection [D, count] of samples [N, D] to their first principal components, at unit variance."""
    variances, axes = torch.linalg.eigh(samples.cpu().double().T.cov(correction=0))
    return axes.flip(1)[:, :count] * variances.flip(0)[:count].clamp(min=1e-4).rsqrt()


def _main_curve(affinities: Tensor, mirrored: Tensor) -> tuple[Tensor, float]:
    """Return the anchors' values in the graph Laplacian's first eigenvector, and how strongly a mirror reverses it.

    A negative edge joins each picture to its mirror image. A mirror reverses a turn and keeps the subject, so these
    edges let a turn win over a difference between subjects that is about as strong.
    """
    root_degrees = affinities.mean(0).sqrt()
    ours, reflected = ((each - each.mean(0)) / root_degrees for each in (affinities, mirrored))
    smoothness = ours.T @ ours / len(ours)
    symmetry = ours[: len(reflected)].T @ reflected / len(reflected)
    _, vectors = torch.linalg.eigh(smoothness - _MIRROR_WEIGHT * (symmetry + symmetry.T) / 2)
    curve = vectors[:, -1]
    return curve / root_degrees, -float(curve @ symmetry @ curve)


def _waves(rank: Tensor) -> Tensor:
    return math.sqrt(2) * torch.cos(math.pi * rank[:, None] * torch.arange(1, WAVES + 1, device=rank.device))


def _supported(regressors: Tensor, picture_count: float) -> Tensor:
    needed = _PICTURES_PER_REGRESSOR * torch.arange(1, regressors.shape[1] + 1, device=regressors.device)
    return regressors * (needed <= picture_count)
