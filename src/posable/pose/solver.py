"""The drag solver, for every generator. The latent makes what it can, and the pose field makes the rest."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.cost import fine_size
from posable.pose.field import Pose
from posable.pose.flows import (
    as_flow,
    kernel,
    origins,
    places_of,
    read,
    relief_of,
    similarity_flow,
    undoing,
)
from posable.pose.limits import Limits
from posable.pose.objective import CLOSE_ENOUGH, moved_parts, restored
from posable.pose.plan import PART_SIZE, Constraints, Plan, plan_drag
from posable.pose.space import PoseSpace
from posable.pose.tracker import FeatureTracker, seen_places

_REDRAWN = (0.6, 0.85)  # correlations: below the second, a part starts to count as redrawn, and not just moved
_ROUNDS = 2  # of the field, as holding its edge, or fitting it into a latent, changes it a little


class Drawing(Protocol):
    """Draws with a generator, from caches."""

    @property
    def generator(self) -> Generator: ...

    def picture(self, latent: Tensor, field: Tensor) -> Tensor: ...

    def features(self, latent: Tensor, size: int) -> Tensor: ...


class Solution(NamedTuple):
    """Where a drag leads."""

    pose: Pose
    places: Tensor  # [K, 2]: where its picture shows the constrained points


@torch.inference_mode(False)
@torch.no_grad()
def solve(space: PoseSpace, drawing: Drawing, start: Pose, constraints: Constraints, *, field: bool = True) -> Solution:
    """Return the pose that takes points to their targets. Without `field`, the latent alone does what it can."""
    limits = Limits(space, start)
    plan = plan_drag(space, start, constraints, field=field)
    fraction = limits.fraction_of(start, space.change_of(plan.amounts))
    plan = plan._replace(amounts=fraction * plan.amounts, recentring=fraction * plan.recentring)
    first = drawing.picture(start.latent, start.field)
    solution, trust = _by_latent(space, drawing, limits, start, constraints, plan)
    if not field:
        return solution
    pose, places = _by_field(space, limits, solution, constraints, plan.similarity + plan.recentring)

    # The picture has the last word, as long as it agrees with the features to within one of their cells.
    flow = _completed(_expected_flow(space, start, plan), constraints._replace(moves=places - constraints.points))
    bulk = flow - relief_of(flow, space.subject)
    further = seen_places(first, drawing.picture(pose.latent, pose.field), constraints.points, bulk) - places
    further *= trust / (fine_size(drawing.generator) * further.norm(dim=1, keepdim=True)).clamp(min=1)
    solution = Solution(pose, places + further)
    if further.norm(dim=1).max() < CLOSE_ENOUGH / 3:
        return solution
    return _by_field(space, limits, solution, constraints, torch.zeros(4))


@torch.no_grad()
def predicted_flow(space: PoseSpace, start: Pose, constraints: Constraints) -> Tensor:
    """Return the forward flow that a drag is expected to cause. It draws nothing, so it is quick on any generator."""
    return _completed(_expected_flow(space, start, plan_drag(space, start, constraints)), constraints)


def _by_latent(
    space: PoseSpace, drawing: Drawing, limits: Limits, start: Pose, constraints: Constraints, plan: Plan
) -> tuple[Solution, Tensor]:
    """Make a plan's natural motions and move its small parts. Also return how far [K, 1] each point can be tracked."""
    size = fine_size(drawing.generator)
    sources = start.sources(constraints.points)
    tracker = FeatureTracker(drawing.features(start.latent, size), sources)
    pose = start.plus(space.change_of(plan.amounts))
    sources = sources + torch.tensordot(plan.amounts, plan.motion, 1)
    local = plan.local @ torch.linalg.inv(space.linear_part(start))
    if (local * constraints.weights[:, None]).norm(dim=1).max() < CLOSE_ENOUGH:
        found, _ = tracker.find(drawing.features(pose.latent, size), sources)
        return Solution(pose, pose.shown(found)), torch.ones(len(found), 1)

    parts = Constraints(sources, local, constraints.weights)
    moved, expected = moved_parts(drawing.generator, space, pose.latent, tracker, parts)
    change = restored(drawing.generator, space, pose.latent, moved, parts) - pose.latent
    fraction = limits.fraction_of(pose, change)
    pose = pose.plus(fraction * change)
    found, likeness = tracker.find(drawing.features(pose.latent, size), sources.lerp(expected, fraction))
    # A lid that has closed is like nothing in the first picture. It is taken to have arrived, with what it meets.
    low, high = _REDRAWN
    is_apart = torch.cdist(parts.targets, parts.targets) > PART_SIZE / 2
    trust = ((likeness - low) / (high - low)).clamp(0, 1).where(~is_apart, 1).amin(1, keepdim=True)
    return Solution(pose, pose.shown((sources + fraction * local).lerp(found, trust))), trust


def _by_field(
    space: PoseSpace, limits: Limits, solution: Solution, constraints: Constraints, similarity: Tensor
) -> Solution:
    """Move the whole picture by a similarity, and warp it smoothly to take the points the rest of their way."""
    pose, places = solution
    targets = constraints.targets
    drawn = places + read(space.field.of(pose), places)

    def pose_at(fraction: float) -> Pose:
        # Points that would tear the picture give way first, and then the whole.
        loosened = constraints.weights * fraction**4 + 1e-3
        result, flow = pose, undoing(min(2 * fraction, 1) * similarity, space.subject)
        for _ in range(_ROUNDS):
            back = origins(space.field.of(result), drawn) - targets
            flow = _completed(flow, Constraints(targets, back, loosened), constraints.width)
            result, flow = space.field.warped(result, flow, targets[constraints.weights > 0.5]), torch.zeros_like(flow)
        return result

    result = limits.furthest(pose_at)[1] or pose
    return Solution(result, origins(space.field.of(result), drawn))


def _expected_flow(space: PoseSpace, pose: Pose, plan: Plan) -> Tensor:
    """Return the forward flow that a plan usually causes, without its small parts, laid over a pose's picture."""
    usual = torch.tensordot(plan.amounts, space.flows, 1)
    natural = as_flow(read(usual, pose.sources(places_of(usual))) @ space.linear_part(pose), usual)
    return natural + similarity_flow(plan.similarity + plan.recentring, usual)


def _completed(flow: Tensor, constraints: Constraints, width: float | None = None) -> Tensor:
    """Add to a flow the smoothest one that makes it meet some constraints, by Gaussian process regression."""
    points, moves, _ = constraints
    width = width or constraints.width
    forces = torch.linalg.solve(kernel(points, points, width) + constraints.slack, moves - read(flow, points))
    return flow + as_flow(kernel(places_of(flow), points, width) @ forces, flow)
