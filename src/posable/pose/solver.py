"""The drag solver, for every generator. The latent makes what it can, and the pose field makes the rest."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from posable.pose.angles import MOST_GAIN
from posable.pose.cost import fine_size
from posable.pose.drawing import Drawing
from posable.pose.field import Pose
from posable.pose.flows import (
    as_flow,
    kernel,
    origins,
    places_of,
    read,
    similarity_flow,
    undoing,
)
from posable.pose.limits import Allows, Limits
from posable.pose.objective import moved_parts, restored
from posable.pose.plan import CLOSE_ENOUGH, PART_SIZE, Constraints, Plan, Planner
from posable.pose.space import PoseSpace
from posable.pose.tracker import FeatureTracker, seen_places

_REDRAWN = (0.6, 0.85)  # correlations: below the second, a part starts to count as redrawn, and not just moved
_ROUNDS = 2  # of the field, as holding its edge, or fitting it into a latent, changes it a little
_WITNESSED_ROUNDS = 2


class Solution(NamedTuple):
    """Where a drag leads."""

    pose: Pose
    places: Tensor  # [K, 2]: where its picture shows the constrained points


FirstStep = Callable[[Constraints], Tensor]  # from moves in the latent's own picture to a change that makes them
Witness = Callable[[Pose], tuple[Tensor, Tensor]]  # where a pose shows the points [K, 2], and which [K, 1] can move


class Solver:
    """Solves the drags that begin on one pose, and keeps what they share. Without `field`, only the latent changes."""

    def __init__(
        self, space: PoseSpace, drawing: Drawing, start: Pose, *, field: bool = True, allows: Allows | None = None
    ) -> None:
        self._space = space
        self._drawing = drawing
        self._start = start
        self._has_field = field
        self._limits = Limits(space, start)
        self._allows = allows
        self._planner = Planner(space, start, field=field)
        self._size = fine_size(drawing.generator)
        self._planned: tuple[Constraints, Plan] | None = None
        self._tracked: tuple[Tensor, FeatureTracker] | None = None

    @torch.inference_mode(False)
    @torch.no_grad()
    def solve(
        self, constraints: Constraints, first_step: FirstStep | None = None, witness: Witness | None = None
    ) -> Solution:
        """Return the pose that takes points to their targets.

        `first_step` stands in for the natural motions, and `witness` for the picture, if the user sees another.
        """
        plan = self._plan(constraints)
        solution, trust = self._by_latent(constraints, plan, first_step)
        if not self._has_field:
            return solution
        pose, places = self._by_field(solution, constraints, plan.similarity + plan.recentring)
        if witness:
            return self._witnessed(Solution(pose, places), constraints, trust, witness)

        # The picture has the last word, as long as it agrees with the features to within one of their cells.
        before = self._drawing.picture(self._start.latent, self._start.field)
        flow = _completed(self._expected_flow(plan), constraints._replace(moves=places - constraints.points))
        further = seen_places(before, self._drawing.picture(pose.latent, pose.field), constraints.points, flow) - places
        further *= trust / (self._size * further.norm(dim=1, keepdim=True)).clamp(min=1)
        solution = Solution(pose, places + further)
        if further.norm(dim=1).max() < CLOSE_ENOUGH / 3:
            return solution
        return self._by_field(solution, constraints, torch.zeros(4))

    @torch.no_grad()
    def predicted_flow(self, constraints: Constraints) -> Tensor:
        """Return the forward flow that a drag is expected to cause. It draws nothing, so it is always quick."""
        return _completed(self._expected_flow(self._plan(constraints)), constraints)

    def _witnessed(self, solution: Solution, constraints: Constraints, trust: Tensor, witness: Witness) -> Solution:
        """Correct a solution by the field, until a witness sees the points at their targets."""
        for remaining in reversed(range(_WITNESSED_ROUNDS + 1)):
            seen, can_move = witness(solution.pose)
            further = (seen - solution.places) * trust * can_move
            if not remaining or further.norm(dim=1).max() < CLOSE_ENOUGH / 2:
                break
            solution = self._by_field(Solution(solution.pose, solution.places + further), constraints, torch.zeros(4))
        return Solution(solution.pose, solution.places.lerp(seen, trust.maximum(1 - can_move)))

    def _plan(self, constraints: Constraints) -> Plan:
        """Return a drag's plan, with no more of the natural motions than the limits allow."""
        if self._planned is None or self._planned[0] is not constraints:
            plan = self._planner.plan(constraints)
            part = self._limits.fraction_of(self._start, self._space.change_of(plan.amounts), self._allows)
            self._planned = constraints, plan._replace(amounts=part * plan.amounts, recentring=part * plan.recentring)
        return self._planned[1]

    def _tracker(self, sources: Tensor) -> FeatureTracker:
        if self._tracked is None or not torch.equal(self._tracked[0], sources):
            self._tracked = sources, FeatureTracker(self._features(self._start), sources)
        return self._tracked[1]

    def _features(self, pose: Pose) -> Tensor:
        return self._drawing.features(pose.latent, self._size)

    def _by_latent(self, constraints: Constraints, plan: Plan, first_step: FirstStep | None) -> tuple[Solution, Tensor]:
        """Make a plan's natural motions and move its small parts. Also return how well [K, 1] each point is tracked."""
        space = self._space
        sources = self._start.sources(constraints.points)
        tracker = self._tracker(sources)
        natural = Constraints(sources, torch.tensordot(plan.amounts, plan.motion, 1), constraints.weights)
        change = first_step(natural) if first_step else space.change_of(plan.amounts)
        pose, sources = self._natural_step(tracker, natural, change)
        parts = Constraints(sources, plan.local, constraints.weights)
        if parts.is_met:
            found, _ = tracker.find(self._features(pose), sources)
            return Solution(pose, pose.shown(found)), torch.ones(len(found), 1)

        moved, expected = moved_parts(self._drawing.generator, space, pose.latent, tracker, parts)
        change = restored(self._drawing, space, pose.latent, moved, parts) - pose.latent
        fraction = self._limits.fraction_of(pose, change)
        pose = pose.plus(fraction * change)
        found, likeness = tracker.find(self._features(pose), sources.lerp(expected, fraction))
        # A lid that has closed is like nothing in the first picture. It is taken to have arrived, with what it meets.
        low, high = _REDRAWN
        is_apart = torch.cdist(parts.targets, parts.targets) > PART_SIZE / 2
        trust = ((likeness - low) / (high - low)).clamp(0, 1).where(~is_apart, 1).amin(1, keepdim=True)
        return Solution(pose, pose.shown((sources + fraction * parts.moves).lerp(found, trust))), trust

    def _natural_step(self, tracker: FeatureTracker, natural: Constraints, change: Tensor) -> tuple[Pose, Tensor]:
        """Return the pose with as much of a change as makes some moves, and where it is expected to show the points.

        One subject turns twice as far as another under the same change, so the change is tried first.
        """
        start = self._start
        points, moves, weights = natural
        change = change * self._limits.fraction_of(start, change, self._allows)
        if natural.longest < 1 / self._size:
            return start.plus(change), natural.targets
        made = tracker.find(self._features(start.plus(change)), natural.targets)[0] - points
        pulls = weights[:, None].square() * moves
        factor = 1 / float(((pulls * made).sum() / (pulls * moves).sum()).clamp(1 / MOST_GAIN, MOST_GAIN))
        factor **= 1 - 1 / (1 + (natural.longest * self._size) ** 2)  # a move of few cells is measured only roughly
        factor *= self._limits.fraction_of(start, factor * change, self._allows)
        return start.plus(factor * change), points + factor * made

    def _by_field(self, solution: Solution, constraints: Constraints, similarity: Tensor) -> Solution:
        """Move the whole picture by a similarity, and warp it smoothly to take the points the rest of their way."""
        field = self._space.field
        pose, places = solution
        # Points that still share a place go on together, as only an endless stretch could part them.
        nearness = constraints.weights.log() - (torch.cdist(places, places) / CLOSE_ENOUGH).square() / 2
        targets = places + nearness.softmax(1) @ (constraints.targets - places)
        drawn = places + read(field.of(pose), places)

        def pose_at(fraction: float) -> Pose:
            # Points that would tear the picture give way first, and then the whole.
            loosened = constraints.weights * fraction**4 + 1e-3
            result, flow = pose, undoing(min(2 * fraction, 1) * similarity, self._space.subject)
            for _ in range(_ROUNDS):
                back = origins(field.of(result), drawn) - targets
                flow = _completed(flow, Constraints(targets, back, loosened), constraints.width)
                result, flow = field.warped(result, flow, targets[constraints.weights > 0.5]), torch.zeros_like(flow)
            return result

        result = self._limits.furthest(pose_at)[1] or pose
        return Solution(result, origins(field.of(result), drawn))

    def _expected_flow(self, plan: Plan) -> Tensor:
        """Return the forward flow that a plan usually causes, without its small parts, over the start's picture."""
        usual = torch.tensordot(plan.amounts, self._space.flows, 1)
        natural = as_flow(read(usual, self._start.sources(places_of(usual))) @ self._planner.to_shown, usual)
        return natural + similarity_flow(plan.similarity + plan.recentring, usual)


def solve(space: PoseSpace, drawing: Drawing, start: Pose, constraints: Constraints, *, field: bool = True) -> Solution:
    """Solve a single drag."""
    return Solver(space, drawing, start, field=field).solve(constraints)


def _completed(flow: Tensor, constraints: Constraints, width: float | None = None) -> Tensor:
    """Add to a flow the smoothest one that makes it meet some constraints, by Gaussian process regression."""
    points, moves, _ = constraints
    width = width or constraints.width
    forces = torch.linalg.solve(kernel(points, points, width) + constraints.slack, moves - read(flow, points))
    return flow + as_flow(kernel(places_of(flow), points, width) @ forces, flow)
