"""Distances between two sets of features: Fréchet, kernel, precision and recall. Each reads its sets in chunks."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.evaluate.features import Features
from posable.evaluate.report import Estimate, jackknife, mean_of

# Row i of both sets is in group i % 10, so that the errors also hold for sets of paired pictures.
_GROUPS = 10
_NEIGHBOURS = 3


def frechet_distance(first: Features, second: Features) -> Estimate:
    """Return the Fréchet distance between Gaussians fitted to two sets, as in FID (Heusel et al., 2017).

    It is biased upwards, and more so for small sets. The standard error is a grouped jackknife's.
    """
    groups = min(_GROUPS, len(first), len(second))

    def without(group: int) -> float:
        mean, root = _gaussian(first, groups, group)
        other_mean, other_root = _gaussian(second, groups, group)
        # With C = R'R, the trace of the square root of C1 C2 is the sum of the singular values of R1 R2'.
        shared = torch.linalg.svdvals(root @ other_root.T).sum()
        distance = (mean - other_mean).square().sum() + root.square().sum() + other_root.square().sum() - 2 * shared
        return float(distance.clamp(min=0))

    return jackknife(without(-1), [without(group) if groups > 2 else math.nan for group in range(groups)])


def kernel_distance(first: Features, second: Features) -> Estimate:
    """Return KID, the unbiased squared MMD with a cubic kernel (Binkowski et al., 2018), over all rows at once."""
    groups = min(_GROUPS, len(first), len(second))
    sums = [_kernel_sums(*sets, groups) for sets in ((first, first), (second, second), (first, second))]

    def without(group: int) -> float:
        kept = (torch.arange(groups) != group).double()
        within, other_within, between = (kept @ totals @ kept / (kept @ counts @ kept) for totals, counts in sums)
        return float(within + other_within - 2 * between)

    return jackknife(without(-1), [without(group) for group in range(groups)])


def fraction_in_manifold(points: Features, manifold: Features) -> Estimate:
    """Return the fraction of points that lie as near to some row of the manifold as that row's third neighbour does.

    With samples as the points it is precision, and with real pictures recall (Kynkäänniemi et al., 2019).
    The standard error counts the sampling of the points, and takes the manifold as fixed.
    """
    rank = min(_NEIGHBOURS + 1, len(manifold))  # each row is its own nearest neighbour
    radii = torch.empty(len(manifold))
    for indices, rows in manifold.chunks():
        nearest = torch.full((len(rows), rank), torch.inf)
        for _, others in manifold.chunks():
            nearest = torch.cat([nearest, torch.cdist(rows, others)], dim=1).topk(rank, largest=False).values
        radii[indices] = nearest[:, -1]
    inside = torch.zeros(len(points), dtype=torch.bool)
    for indices, rows in points.chunks():
        for places, others in manifold.chunks():
            inside[indices] |= (torch.cdist(rows, others) <= radii[places]).any(1)
    return mean_of(inside.tolist())


def unit_distance(first: Tensor, second: Tensor) -> Tensor:
    """Return the Euclidean distances [N] between rows scaled to unit length: 0 if alike, and 1.41 if orthogonal."""
    return (F.normalize(first, dim=1) - F.normalize(second, dim=1)).norm(dim=1)


def diversity(features: Features) -> Estimate:
    """Return the mean `unit_distance` over disjoint pairs of rows."""
    pairs = (rows[: len(rows) // 2 * 2].chunk(2) for _, rows in features.chunks() if len(rows) > 1)
    return mean_of(distance for pair in pairs for distance in unit_distance(*pair).tolist())


def _gaussian(features: Features, groups: int, left_out: int) -> tuple[Tensor, Tensor]:
    """Return the mean and a factor R of the covariance R'R, by incremental QR, leaving out one jackknife group."""

    def chunks() -> Iterator[Tensor]:
        return (rows[indices % groups != left_out].double() for indices, rows in features.chunks())

    count = int((torch.arange(len(features)) % groups != left_out).sum())
    mean = sum((rows.sum(0) for rows in chunks()), torch.zeros(())) / count
    root = mean.new_empty(0, len(mean))
    for rows in chunks():
        root = torch.linalg.qr(torch.cat([root, rows - mean]), mode="r").R
    return mean, root / math.sqrt(count - 1)


def _kernel_sums(first: Features, second: Features, groups: int) -> tuple[Tensor, Tensor]:
    """Return the kernel's sum over the pairs of rows from each two groups, and their count, as two matrices."""
    totals = torch.zeros(groups, groups, dtype=torch.float64)
    for indices, rows in first.chunks():
        for places, others in second.chunks():
            kernel = (rows @ others.T).div_(rows.shape[1]).add_(1).double().pow_(3)
            if first is second and indices[0] == places[0]:
                kernel.fill_diagonal_(0)
            totals += (
                F.one_hot(indices % groups, groups).double().T @ kernel @ F.one_hot(places % groups, groups).double()
            )
    sizes, other_sizes = ((torch.arange(len(each)) % groups).bincount().double() for each in (first, second))
    return totals, sizes.outer(other_sizes) - (first is second) * sizes.diag()
