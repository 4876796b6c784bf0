"""How far apart two sets of features are. Each measure reads its sets in chunks."""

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
    """Between Gaussians fitted to the sets (Heusel et al., 2017). It is biased upwards, the more the fewer rows."""
    groups = min(_GROUPS, len(first), len(second))

    def without(group: int) -> float:
        (mean, root), (other_mean, other_root) = (_gaussian(rows, groups, group) for rows in (first, second))
        # With C = R'R, the trace of the square root of C1 C2 is the sum of the singular values of R1 R2'.
        shared = torch.linalg.svdvals(root @ other_root.T).sum()
        distance = (mean - other_mean).square().sum() + root.square().sum() + other_root.square().sum() - 2 * shared
        return float(distance.clamp(min=0))

    return jackknife(without(-1), [without(group) if groups > 2 else math.nan for group in range(groups)])


def kernel_distance(first: Features, second: Features) -> Estimate:
    """The unbiased squared MMD with a cubic kernel (Binkowski et al., 2018), over all rows instead of subsets."""
    groups = min(_GROUPS, len(first), len(second))
    sums = [_kernel_sums(*sets, groups) for sets in ((first, first), (second, second), (first, second))]

    def without(group: int) -> float:
        kept = (torch.arange(groups) != group).double()
        within, other_within, between = (kept @ totals @ kept / (kept @ counts @ kept) for totals, counts in sums)
        return float(within + other_within - 2 * between)

    return jackknife(without(-1), [without(group) for group in range(groups)])


def share_inside(points: Features, manifold: Features) -> Estimate:
    """The share of points that lie as near to some row of the manifold as its third neighbour does.

    With samples as the points it is precision, and with real pictures recall (Kynkäänniemi et al., 2019).
    The error is that of the points, for this manifold.
    """
    rank, radii = min(_NEIGHBOURS + 1, len(manifold)), torch.empty(len(manifold))  # each is its own nearest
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
    """[N]: between rows scaled to unit length, as for ArcFace. 0 is the same, and 1.41 unrelated."""
    return (F.normalize(first, dim=1) - F.normalize(second, dim=1)).norm(dim=1)


def diversity(features: Features) -> Estimate:
    """The `unit_distance` of random pairs. No row is in two of them."""
    pairs = (rows[: len(rows) // 2 * 2].chunk(2) for _, rows in features.chunks() if len(rows) > 1)
    return mean_of(distance for pair in pairs for distance in unit_distance(*pair).tolist())


def _gaussian(features: Features, groups: int, left_out: int) -> tuple[Tensor, Tensor]:
    """The mean, and a root R of the covariance that has no more rows than the set has, or than columns."""

    def chunks() -> Iterator[Tensor]:
        return (rows[indices % groups != left_out].double() for indices, rows in features.chunks())

    count = int((torch.arange(len(features)) % groups != left_out).sum())
    mean = sum((rows.sum(0) for rows in chunks()), torch.zeros(())) / count
    root = mean.new_empty(0, len(mean))
    for rows in chunks():
        root = torch.linalg.qr(torch.cat([root, rows - mean]), mode="r").R
    return mean, root / math.sqrt(count - 1)


def _kernel_sums(first: Features, second: Features, groups: int) -> tuple[Tensor, Tensor]:
    """[groups, groups]: the kernel summed over the pairs of rows from each two groups, and how many pairs those are."""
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
