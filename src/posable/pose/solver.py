"""The drag solver, for every generator. The latent makes what it can, and the pose field makes the rest."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.angles import Angles
from posable.pose.cost import fine_size
from posable.pose.field import Pose
from posable.pose.flows import about, as_flow, composed, kernel, origins, places_of, read, relative, undoing
from posable.pose.limits import Limits
from posable.pose.objective import CLOSE_ENOUGH, moved_parts
from posable.pose.plan import PART_SIZE, Constraints, plan_drag
from posable.pose.space import PoseSpace
from posable.pose.tracker import FeatureTracker, seen_places

_SPREAD = 3.0  # the width of a warp, in lengths of the longest move, which keeps its stretch low
_REDRAWN = (0.4, 0.8)  # correlations: below the second, a part starts to count as redrawn, and not just moved
_ROUNDS = 2  # of the field, as holding the edge moves the points near it


class Drawing(Protocol):
    """Draws with a generator, from caches."""

    @property
    def generator(self) -> Generator: ...

    @property
    def picture(self) -> Callable[[Tensor, Tensor], Tensor]: ...

    @property
    def features(self) -> Callable[[Tensor, int], Tensor]: ...


class Solution(NamedTuple):
    pose: Pose
    places: Tensor  # [K, 2]: where its picture shows the constrained points


@torch.inference_mode(False)
@torch.no_grad()
def solve(space: PoseSpace, drawing: Drawing, start: Pose, constraints: Constraints, *, field: bool = True) -> Solution:
    """Return the pose that takes points to their targets. Without `field`, the latent alone does what it can."""
    limits = Limits(space, start)
    plan = plan_drag(space, start, constraints, whole=field)
    size = fine_size(drawing.generator)
    first = drawing.picture(start.latent, start.field)
    sources = start.sources(constraints.points)
    tracker = FeatureTracker(drawing.features(start.latent, size), sources)

    amounts = plan.amounts * limits.fraction_of(start, space.change_of(plan.amounts))
    pose = start.plus(space.change_of(amounts))
    sources = sources + torch.tensordot(amounts, plan.motion, 1)

    reckoned = None
    local = plan.local @ torch.linalg.inv(space.linear_part(start))
    if (local * constraints.weights[:, None]).norm(dim=1).max() > CLOSE_ENOUGH:
        parts = Constraints(sources, local, constraints.weights)
        change, expected = moved_parts(drawing.generator, space, pose.latent, tracker, parts)
        fraction = limits.fraction_of(pose, change)
        pose = pose.plus(fraction * change)
        sources, reckoned = sources.lerp(expected, fraction), sources + fraction * local

    sources, likeness = tracker.find(drawing.features(pose.latent, size), sources)
    places = pose.shown(sources)
    flow = _natural_flow(space, start, amounts)
    further = seen_places(first, drawing.picture(pose.latent, pose.field), constraints.points, flow) - places
    places = places + further * (1 / size / further.norm(dim=1, keepdim=True)).clamp(max=1)
    if reckoned is not None:  # a lid that has closed is like nothing in the first picture, and has arrived
        low, high = _REDRAWN
        places = pose.shown(reckoned).lerp(places, ((likeness - low) / (high - low)).clamp(0, 1)[:, None])
    if not field:
        return Solution(pose, places)
    similarity = plan.similarity + space.recentring(start, amounts)
    left = Constraints(places, constraints.targets - places, constraints.weights)
    return _warped(space, limits, pose, similarity, left, _width(constraints))


@torch.no_grad()
def rotated(space: PoseSpace, start: Pose, by: Angles) -> Pose:
    """Return the pose whose subject has turned about its own middle by these angles, or as far as the limits allow."""
    limits = Limits(space, start)
    pose = start
    total = torch.zeros(len(space.flows))
    for amounts in torch.tensor([[by.yaw], [by.pitch]]) * space.rotation.amounts:
        amounts *= limits.fraction_of(pose, space.change_of(amounts))
        pose = pose.plus(space.change_of(amounts))
        total += amounts
    shift = space.recentring(start, total)
    centre = start.shown(space.centre[None])[0]

    def pose_at(fraction: float) -> Pose:
        roll = math.radians(fraction * by.roll)
        tilt = about(centre, torch.tensor([0, 0, math.cos(roll) - 1, math.sin(roll)]))
        flow = composed(undoing(tilt, space.subject), undoing(fraction * shift, space.subject))
        return _moved(space, pose, flow, torch.zeros(0, 2))

    return limits.furthest(pose_at)[1] or pose


@torch.no_grad()
def predicted_flow(space: PoseSpace, start: Pose, constraints: Constraints) -> Tensor:
    """Return the forward flow that a drag is expected to cause. It draws nothing, so it is quick on any generator."""
    plan = plan_drag(space, start, constraints)
    whole = -undoing(plan.similarity + space.recentring(start, plan.amounts), space.subject)
    return _completed(_natural_flow(space, start, plan.amounts) + whole, constraints, _width(constraints))


def _warped(
    space: PoseSpace, limits: Limits, pose: Pose, similarity: Tensor, left: Constraints, width: float
) -> Solution:
    """Move the whole picture by a similarity, and warp it smoothly to make what is left of the moves."""
    targets = left.targets
    drawn = left.points + read(space.field.of(pose), left.points)

    def pose_at(fraction: float) -> Pose:
        # Points that would tear the picture give way first, and then the whole.
        loosened = left.weights * fraction**4 + 1e-3
        result, flow = pose, undoing(min(2 * fraction, 1) * similarity, space.subject)
        for _ in range(_ROUNDS):
            places = origins(space.field.of(result), drawn)
            flow = _completed(flow, Constraints(targets, places - targets, loosened), width)
            result, flow = _moved(space, result, flow, targets[left.weights > 0.5]), torch.zeros_like(flow)
        return result

    result = limits.furthest(pose_at)[1] or pose
    return Solution(result, origins(space.field.of(result), drawn))


def _moved(space: PoseSpace, pose: Pose, flow: Tensor, points: Tensor) -> Pose:
    """Return the pose whose picture is warped by a backward flow, above all at some points."""
    undragged = space.field.of(pose.undragged())
    field = composed(space.field.held_inside(relative(composed(flow, space.field.of(pose)), undragged)), undragged)
    return space.field.nearest(pose, field, points)


def _natural_flow(space: PoseSpace, pose: Pose, amounts: Tensor) -> Tensor:
    """Return the forward flow that natural motions usually cause, laid over a pose's picture."""
    flow = torch.tensordot(amounts, space.flows, 1)
    return as_flow(read(flow, pose.sources(places_of(flow))) @ space.linear_part(pose), flow)


def _completed(flow: Tensor, constraints: Constraints, width: float) -> Tensor:
    """Add to a flow the smoothest one that makes it meet some constraints, by Gaussian process regression."""
    points = constraints.points
    forces = torch.linalg.solve(
        kernel(points, points, width) + constraints.slack, constraints.moves - read(flow, points)
    )
    return flow + as_flow(kernel(places_of(flow), points, width) @ forces, flow)


def _width(constraints: Constraints) -> float:
    return max(_SPREAD * constraints.longest, PART_SIZE)
