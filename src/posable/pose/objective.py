"""The drag's objective for small parts: the least visible change of the latent that moves them, and nothing else.

Each step is the shortest, under the local prior, that meets two linear conditions: the points go on towards their
targets, and the worst change far from them is undone. Each condition takes one backward pass, for any number of points.
"""

from itertools import islice

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.cost import coarse_size, fine_size
from posable.pose.feature_maps import cell_centres, patches_at
from posable.pose.flows import kernel
from posable.pose.plan import PART_SIZE, Constraints
from posable.pose.space import PoseSpace
from posable.pose.tracker import FeatureTracker

CLOSE_ENOUGH = 0.003  # of the picture: a fifth of a cell of the fine features, which is as well as they can tell

_STEPS = 3
_GAIN = 0.8  # of what is left, in each step; parts go further than first order says
_LONGEST_STEPS = (1.2, 2.0)  # for the two conditions, in `PoseSpace.length`: about as far as first order holds
_REACH = 0.1  # of the picture: how far around a part its surroundings may change with it


def moved_parts(
    generator: Generator, space: PoseSpace, latent: Tensor, tracker: FeatureTracker, constraints: Constraints
) -> tuple[Tensor, Tensor]:
    """Return a change of the latent that makes small moves, and where the points are expected to be after it.

    The `constraints` are in the latent's own picture, and need give only roughly where the points are now.
    """
    points, moves, weights = constraints
    offset = latent.new_zeros(1, space.offsets.dimensions)
    for step in range(_STEPS):
        with torch.enable_grad():
            leaf = (latent + space.offsets.change(offset)).requires_grad_()
            coarse, fine = _features(generator, leaf)
            coarse = coarse * space.statistics.scale
            found, _ = tracker.find(fine.detach(), points)
            if step == 0:
                points, targets, first = found, found + moves, coarse.detach()
                far = _far_from(torch.cat([points, targets])[weights.repeat(2) > 0.5], first, constraints.longest)
            else:  # a part that covers or uncovers another is matched less far on than it is
                points = points.lerp(found, 0.5)
            errors = targets - points
            if (errors * weights[:, None]).norm(dim=1).max() < CLOSE_ENOUGH / 2:
                break
            conditions = [_moving(fine, tracker.scale, points, errors, weights)]
            conditions += [_restoring(coarse, first, far)] if step else []
            slopes = [torch.autograd.grad(value, leaf, retain_graph=True)[0] for value, _ in conditions]
        rows = space.offsets.per_unit(torch.cat(slopes))
        responses = space.local_responses(rows)
        inverse = torch.linalg.pinv((rows @ responses.T).cpu().double(), hermitian=True).to(rows)
        parts = inverse @ responses * rows.new_tensor([wanted for _, wanted in conditions])[:, None]
        fractions = (parts.new_tensor(_LONGEST_STEPS[: len(parts)]) / space.length(parts)).clamp(max=1)
        offset = offset + (fractions @ parts).nan_to_num(0, 0, 0)
        points = points + float(fractions[0]) * _GAIN * errors
    return space.offsets.change(offset), points


def _moving(features: Tensor, scale: Tensor, points: Tensor, errors: Tensor, weights: Tensor) -> tuple[Tensor, float]:
    """Return a value whose gradient is that of the points' way towards their targets, and how much it should grow.

    By Lucas and Kanade, a change dF of features whose spatial gradient is G is a motion of -pinv(G) dF.
    """
    patches = patches_at(features, points.to(features.device), 1)[0] * scale
    around = patches.detach()
    slopes = torch.stack([around[..., 1, 2] - around[..., 1, 0], around[..., 2, 1] - around[..., 0, 1]], dim=1)
    slopes = slopes * max(features.shape[2:]) / 2
    normal = (slopes @ slopes.mT).cpu()
    # Along an edge the motion cannot be seen; this keeps it small instead of arbitrary.
    normal += (0.01 * normal.diagonal(dim1=1, dim2=2).mean(1) + 1e-12)[:, None, None] * torch.eye(2)
    # Neighbours move together, so they share their pull.
    pulls = torch.linalg.solve(kernel(points, points, PART_SIZE) + (0.1 / weights.square()).diag(), errors)
    probes = -torch.linalg.solve(normal, pulls).to(slopes)[:, None] @ slopes
    return (probes[:, 0] * patches[..., 1, 1]).sum(), _GAIN * float((pulls * errors).sum())


def _restoring(features: Tensor, first: Tensor, far: Tensor) -> tuple[Tensor, float]:
    """Likewise for the change far from the points. Its fourth power singles out the worst, such as the other eye."""
    change = features.detach() - first
    probe = change * change.square().mean(1, keepdim=True) * far.square()
    return (probe * features).sum(), -float((probe * change).sum())


def _far_from(points: Tensor, features: Tensor, longest_move: float) -> Tensor:
    """Return weights [h, w] that rise from 0 around the points to 1."""
    height, width = features.shape[2:]
    distances = torch.cdist(cell_centres((height, width), points.device), points).amin(1).view(height, width)
    return (1 - torch.exp(-((distances / (_REACH + longest_move)) ** 4))).to(features)


def _features(generator: Generator, latent: Tensor) -> tuple[Tensor, Tensor]:
    coarse, fine = (generator.stage_at(size(generator)) for size in (coarse_size, fine_size))
    states = list(islice(generator.run(latent), fine + 1))
    return generator.aligned(coarse, states[coarse]), generator.aligned(fine, states[fine])
