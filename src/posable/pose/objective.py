"""The drag's objective for small parts: the least visible change of the latent that moves them, and nothing else.

Each step is the shortest, under the local prior, that meets some linear conditions. First the points go on towards
their targets. Then the worst change far from them is undone, while the change near them stays. A condition takes one
backward pass, however many points there are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.cost import coarse_size, fine_size
from posable.pose.drawing import Drawing
from posable.pose.feature_maps import cell_centres, patches_at
from posable.pose.flows import kernel
from posable.pose.plan import PART_SIZE, Constraints
from posable.pose.space import PoseSpace
from posable.pose.tracker import FeatureTracker

_MOVING_STEPS = 3
_RESTORING_STEPS = 6  # at most; parting two like parts, such as the eyes, takes the most
_GAIN = 0.8  # of what is left, in each step; parts go further than first order says
_LONGEST_MOVE = 1.2  # of one step, in `PoseSpace.length`: about as far as first order holds,
_LONGEST_RESTORING = 1.8  # which is further along the minor directions that tell two like parts apart
_REACH = 0.08  # of the picture: how far around a part its surroundings may change with it
_VISIBLE = 0.25  # a squared change of a cell's standardised features that is worth undoing


class _Condition(NamedTuple):
    value: Tensor  # a function of the latent
    growth: float  # by which it should grow


def moved_parts(
    generator: Generator, space: PoseSpace, latent: Tensor, tracker: FeatureTracker, constraints: Constraints
) -> tuple[Tensor, Tensor]:
    """Return the latent in which points have made small moves, and where they are expected to be in its picture.

    The `constraints` are in the latent's own picture, and need give only roughly where the points are now.
    """
    points, moves, weights = constraints
    for step in range(_MOVING_STEPS):
        with torch.enable_grad():
            features = generator.features(leaf := latent.clone().requires_grad_(), fine_size(generator))
            found, _ = tracker.find(features.detach(), points)
            if step == 0:
                points, targets = found, found + moves
            else:  # a part that covers or uncovers another is matched less far on than it is
                points = points.lerp(found, 0.5)
            errors = targets - points
            if Constraints(points, errors, weights).is_met:
                break
            moving = _moving(features, tracker.scale, points, errors, weights)
            change, fraction = _shortest_step(space, leaf, [moving], _LONGEST_MOVE)
        latent = latent + change
        points = points + fraction * _GAIN * errors
    return latent, points


def restored(drawing: Drawing, space: PoseSpace, before: Tensor, after: Tensor, parts: Constraints) -> Tensor:
    """Return the latent `after` without what it has changed far from the parts that moved, such as the other eye."""
    size = coarse_size(drawing.generator)
    scale = space.statistics.scale
    first = drawing.features(before, size) * scale
    height, width = first.shape[2:]
    places = torch.cat([parts.points, parts.targets])[parts.weights.repeat(2) > 0.5]
    distances = torch.cdist(cell_centres((height, width), places.device), places).amin(1).view(height, width)
    near = torch.exp(-((distances / (_REACH + parts.longest)) ** 4)).to(first)
    for step in range(_RESTORING_STEPS):
        # Most drags need no step, and the drawing keeps these features for their picture.
        change = drawing.features(after, size) * scale - first
        energy = change.square().mean(1, keepdim=True)
        if (energy * (1 - near)).max() < _VISIBLE:
            break
        # Weighing by the change itself singles out the worst of it.
        if step == 0:
            made, kept = change, change * energy * near
        unwanted = change * energy * (1 - near).square()
        with torch.enable_grad():
            now = drawing.generator.features(leaf := after.clone().requires_grad_(), size) * scale
            conditions = [
                _Condition((unwanted * now).sum(), -float((unwanted * change).sum())),
                _Condition((kept * now).sum(), float((kept * (made - change)).sum())),
            ]
            after = after + _shortest_step(space, leaf, conditions, _LONGEST_RESTORING)[0].detach()
    return after


def _shortest_step(
    space: PoseSpace, latent: Tensor, conditions: Sequence[_Condition], longest: float
) -> tuple[Tensor, float]:
    """Return the cheapest change of a latent that meets conditions to first order, and how much of it fits a length."""
    slopes = [torch.autograd.grad(condition.value, latent, retain_graph=True)[0] for condition in conditions]
    rows = space.offsets.per_unit(torch.cat(slopes))
    responses = space.local_responses(rows)
    inverse = torch.linalg.pinv((rows @ responses.T).cpu().double(), hermitian=True)
    amounts = inverse @ inverse.new_tensor([condition.growth for condition in conditions])
    offset = (amounts.to(rows)[None] @ responses).nan_to_num(0, 0, 0)
    fraction = longest / max(float(space.length(offset)), longest)
    return space.offsets.change(fraction * offset), fraction


def _moving(features: Tensor, scale: Tensor, points: Tensor, errors: Tensor, weights: Tensor) -> _Condition:
    """Return the condition that points go on towards their targets.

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
    probes = -torch.linalg.solve(normal, pulls[..., None]).to(slopes).mT @ slopes
    return _Condition((probes[:, 0] * patches[..., 1, 1]).sum(), _GAIN * float((pulls * errors).sum()))
