"""The drag solver for generators that have a measured pose space. docs/posing.md explains the method.

A drag first takes the natural motions, as far as it is long and its points agree. What is left is made locally, and
whatever that changed elsewhere is restored. Points are [K, 2], x and then y, in normalised coordinates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posable.analysis.cost import COARSE_SIZE, FINE_SIZE, landing_size, sketch_size
from posable.analysis.feature_maps import FeatureBand, patches_at
from posable.analysis.motion import FIRST_ORDER_GAIN, motion_jacobian
from posable.analysis.pose_space import PoseSpace
from posable.edit.drag.closing import closing_gaps, closing_steps
from posable.edit.drag.constraints import Goal
from posable.edit.drag.restoration import restoring_offsets
from posable.edit.drag.tracker import FeatureTracker, has_stayed, surface_moves
from posable.edit.renderer import Renderer
from posable.edit.state import Scope

_COMMON_MOVE = (0.016, 0.026)  # between these lengths of the points' mean move, a drag turns from local to natural
_LONGEST_MOVE = (0.045, 0.06)  # and likewise for the longest move
_USUAL_STEERING = 0.5
_FLOW_SIZE = 256
_FOLLOWING_FLOW_SIZE = 96
_FEW_POINTS = 8
_CLOSE_ENOUGH = 0.001
_WORTH_A_LOCAL_STAGE = 0.006
_LEAST_GAIN = 0.15  # of the distance: a drag that gains less has only repainted the subject
_LONGEST_STEP = 0.03  # of the picture: about as far as the tracker searches
_RELINEARISE = 2.5  # the length of offset over which a local Jacobian holds


@dataclass(frozen=True)
class _Stage:
    """The settings of one kind of step. Lengths are those of `PoseSpace.length`."""

    is_natural: bool
    steps: int
    step_length: float
    total_length: float
    damping: float  # as a fraction of the mean squared gain
    tolerance: float = 0.0  # the fraction of its distance that the stage may leave
    least_rate: float = 0.0  # the least distance that a unit of length must gain; a slower stage only repaints


_NATURAL = _Stage(
    is_natural=True, steps=8, step_length=0.9, total_length=4.0, damping=0.02, tolerance=0.03, least_rate=0.012
)
_LOCAL = _Stage(
    is_natural=False, steps=6, step_length=1.0, total_length=4.5, damping=0.1, tolerance=0.2, least_rate=0.003
)
_CORRECTION = _Stage(is_natural=False, steps=2, step_length=0.6, total_length=1.0, damping=0.1)


class _Restoration(NamedTuple):
    """How a local change is confined to its points."""

    reach: float  # how far around the points the change is kept, in lengths of the longest move
    steps: int


# A part that moves takes its surroundings along, but a gap closes by itself.
_AFTER_MOVING = _Restoration(reach=9.0, steps=3)
_AFTER_CLOSING = _Restoration(reach=1.8, steps=8)


class Pose(NamedTuple):
    """One point of the search, with where it has taken the constrained points."""

    offset: Tensor  # [dimensions]: what this drag has added
    tracked: Tensor  # [K, 2]: where the tracker finds the constrained points
    parallax: Tensor  # [K, 2]: how much further they are taken to have moved

    @property
    def places(self) -> Tensor:
        return self.tracked + self.parallax


class PoseSolver:
    """Moves a goal's points by damped least-norm steps, and tracks them after each step."""

    _stage: _Stage | None

    def __init__(self, space: PoseSpace, renderer: Renderer, scope: Scope, goal: Goal) -> None:
        latent = scope.latent
        self._renderer = renderer
        self._space = space
        self._start = latent
        self._earlier = space.offsets_of(scope.drag_offset if scope.drag_offset is not None else 0 * latent)[0]
        self._points = latent.new_zeros(0, 2)
        self._linearised: dict[bool, tuple[Tensor, Tensor, Tensor]] = {}
        self._is_landing = False
        self.settled = False
        self.aim(goal)

    @property
    def latent(self) -> Tensor:
        return self._latent_of(self._pose.offset)

    @property
    def moves(self) -> np.ndarray:
        """How far the goal's points and then its pins have moved."""
        return (self._pose.places - self._points)[: self._held].cpu().double().numpy()

    def aim(self, goal: Goal) -> None:
        """Set a new goal. The search goes on from where it is."""
        points, moves, weights = map(
            self._start.new_tensor, replace(goal, targets=goal.points + goal.moves, mask=None).constraints
        )
        self._held = len(goal.held)
        self._moves = moves
        self._weights = weights[:, None]
        self._gaps = closing_gaps(points, moves)
        self._natural_part = 0.0 if goal.mask is not None or self._gaps.any() else _natural_part(goal)
        self.settled = False
        self._steps_since_aim = 0
        if not torch.equal(points, self._points):
            self._points = points
            self._trackers: dict[int, FeatureTracker] = {}
            self._tracked_size = sketch_size(self._renderer.generator)
            self._linearised = {}
            self._return_to_start()

    def follow(self) -> None:
        """Take one step towards a goal that may move again, with whichever kind of step suits it better."""
        stage = _NATURAL if self._natural_part > 0.5 else _LOCAL
        if stage is not self._stage:
            self._return_to_start()
            self._stage = stage
        self._prepare(self._tracked_size, sketches=True)
        targets = self._points + self._moves
        self._pose = self._step(stage, targets, torch.zeros_like(self._earlier), relinearise=False)
        self._steps_since_aim += 1
        self.settled = self._distance(self._pose, targets) < _CLOSE_ENOUGH or self._steps_since_aim >= stage.steps

    def land(self) -> Iterator[None]:
        """Solve the drag, and yield after each small piece of work."""
        targets = self._points + self._moves
        start = self._pose
        generator = self._renderer.generator
        is_closing = bool(self._gaps.any())
        self._is_landing = True
        if not is_closing:
            self._prepare(self._tracked_size, sketches=self._natural_part > 0)
        if not is_closing and self._natural_part < 1:
            self._prepare(landing_size(generator))
        if self._natural_part > 0:
            yield from self._approach(_NATURAL, self._points + self._natural_part * self._moves)
        before = self._pose
        left = float(((targets - before.places) * self._weights).norm(dim=1).max())
        if is_closing:
            yield from self._close()
            yield from self._restore(before, left, _AFTER_CLOSING)
        elif self._natural_part < 1 or left > _WORTH_A_LOCAL_STAGE:
            yield from self._approach(_LOCAL, targets)
            if self._pose is not before:
                yield from self._restore(before, left, _AFTER_MOVING)
                self._tracked_size = landing_size(generator)
                self._prepare(self._tracked_size)
                self._pose = self._measured(self._pose.offset, self._pose.tracked, is_natural=False)
                yield from self._approach(_CORRECTION, targets)
        has_gained = self._distance(self._pose, targets) <= (1 - _LEAST_GAIN) * self._distance(start, targets)
        if not (has_gained and (is_closing or self._is_visible())):
            self._pose = start

    def _is_visible(self) -> bool:
        """Return whether the full picture shows the motion that was tracked."""
        is_moving = self._moves.any(1)
        first, last = (self._renderer.picture(latent) for latent in (self._start, self.latent))
        return not has_stayed(first, last, self._points[is_moving], (self._pose.places - self._points)[is_moving])

    def _return_to_start(self) -> None:
        self._pose = Pose(torch.zeros_like(self._earlier), self._points, torch.zeros_like(self._points))
        self._stage = None

    def _approach(self, stage: _Stage, targets: Tensor) -> Iterator[None]:
        """Step towards the targets, and end at the nearest pose that was worth its length."""
        start = self._pose
        origin = start.offset
        best = start
        moving = self._weights[self._moves.any(1)].sum().clamp(min=1) / self._weights.sum()
        close_enough = max(_CLOSE_ENOUGH, stage.tolerance * self._distance(best, targets))
        for _ in range(stage.steps):
            if self._distance(best, targets) < close_enough:
                break
            self._pose = self._step(stage, targets, origin, relinearise=stage is not _CORRECTION)
            yield
            length = float(self._space.length(self._pose.offset - origin))
            gain = (self._distance(start, targets) - self._distance(self._pose, targets)) / moving
            if gain >= stage.least_rate * length:
                best = min(best, self._pose, key=lambda pose: self._distance(pose, targets))
            elif length > stage.total_length / 2:
                break
        self._pose = best

    def _close(self) -> Iterator[None]:
        """Close the gaps between the points. Their places are reckoned to first order, and not tracked."""
        steps = closing_steps(self._renderer.generator, self._space, self._start, self._points, self._moves, self._gaps)
        for step, closed in steps:
            offset, tracked, parallax = self._pose
            allowed = self._space.bounded(step, offset + self._earlier)
            closed = closed * allowed.norm() / step.norm().clamp(min=1e-20)
            self._pose = Pose(offset + allowed, tracked + closed * self._moves, parallax)
            yield

    def _restore(self, before: Pose, longest_move: float, how: _Restoration) -> Iterator[None]:
        places = torch.cat([before.tracked, self._pose.tracked])
        offset = torch.zeros_like(before.offset)
        old = self._renderer.features(self._latent_of(before.offset), COARSE_SIZE)[0]
        generator = self._renderer.generator
        reach = how.reach * longest_move
        for better in restoring_offsets(generator, self._space, old, self.latent, places, reach, how.steps):
            offset = better
            yield
        offset = self._pose.offset + self._space.bounded(offset, self._pose.offset + self._earlier)
        self._pose = self._pose._replace(offset=offset)

    def _step(self, stage: _Stage, targets: Tensor, origin: Tensor, *, relinearise: bool) -> Pose:
        """Return the pose after one step. The stage began at the offset `origin`."""
        pose = self._pose
        jacobian, responses = self._linearisation(stage, relinearise=relinearise)
        errors = (targets - pose.places) * self._weights
        errors *= _LONGEST_STEP / errors.norm(dim=1).max().clamp(min=_LONGEST_STEP)
        weights = self._weights.repeat_interleave(2, dim=0)
        gain = FIRST_ORDER_GAIN if stage.is_natural else 1
        gram = (gain * weights * jacobian @ (weights * responses).T).cpu().double()  # MPS has no float64
        gram += (stage.damping * gram.diagonal().mean() + 1e-16) * torch.eye(len(gram))
        step = torch.linalg.solve(gram, errors.flatten().cpu().double()).to(responses) @ (weights * responses)
        step *= stage.step_length / self._space.length(step).clamp(min=stage.step_length)
        # At the stage's limit the pose slides along it, so that it goes on answering a pointer that is out of reach.
        taken = pose.offset - origin
        length = self._space.length(taken + step)
        step = (taken + step) * stage.total_length / length.clamp(min=stage.total_length) - taken
        step = self._space.bounded(step, pose.offset + self._earlier)
        guesses = pose.tracked + (jacobian @ step).view(-1, 2)
        return self._measured(pose.offset + step, guesses, is_natural=stage.is_natural)

    def _linearisation(self, stage: _Stage, *, relinearise: bool) -> tuple[Tensor, Tensor]:
        """Return the points' Jacobian [2K, dimensions], and its rows multiplied by the stage's prior covariance."""
        kept = self._linearised.get(stage.is_natural)
        is_stale = kept is not None and self._space.length(self._pose.offset - kept[0]) > _RELINEARISE
        if kept is None or (relinearise and is_stale and not stage.is_natural and len(self._points) <= _FEW_POINTS):
            matrices = self._natural_matrices() if stage.is_natural else self._local_matrices()
            kept = self._linearised[stage.is_natural] = self._pose.offset, *matrices
        return kept[1], kept[2]

    def _natural_matrices(self) -> tuple[Tensor, Tensor]:
        space = self._space
        usual = self._usual_jacobian(self._pose.tracked)
        if len(self._points) > _FEW_POINTS:  # many points tell the motions apart even on the average picture
            return usual, space.natural_responses(usual)
        # An unusual picture's own Jacobian can point to where the picture breaks up, so the average one steers too.
        own = self._jacobian(COARSE_SIZE, radius=1)
        steering = own.lerp(usual, _USUAL_STEERING)
        return steering, space.natural_responses(steering)

    def _local_matrices(self) -> tuple[Tensor, Tensor]:
        size = FINE_SIZE if len(self._points) <= _FEW_POINTS else COARSE_SIZE
        # The patches of two points that are close together would overlap, and could not move apart.
        gaps = torch.pdist(self._points) * size
        radius = 0 if len(gaps) and gaps.min() < 2.5 else 1
        jacobian = self._jacobian(size, radius=radius)
        return jacobian, self._space.local_responses(jacobian)

    def _usual_jacobian(self, places: Tensor) -> Tensor:
        measurement = self._space.measurement
        return patches_at(measurement.modes, places, 0).flatten(1).T @ measurement.jacobian

    def _jacobian(self, size: int, radius: int) -> Tensor:
        slopes = motion_jacobian(self._renderer.generator, self.latent, self._pose.tracked, size, radius=radius)
        return self._space.per_unit(slopes)

    def _measured(self, offset: Tensor, guesses: Tensor, *, is_natural: bool) -> Pose:
        latent = self._latent_of(offset)
        size = self._tracked_size
        tracker = self._trackers[size]
        if is_natural or not self._is_landing:  # a sketch is about to need the whole map
            features = FeatureBand.whole(self._renderer.features(latent, size))
        else:
            features = FeatureBand.around(self._renderer.generator, latent, size, guesses, tracker.reach)
        tracked = tracker.find(features, guesses)
        return Pose(offset, tracked, self._parallax(offset, tracked) if is_natural else self._pose.parallax)

    def _parallax(self, offset: Tensor, tracked: Tensor) -> Tensor:
        """Estimate how much further than their patches the points have gone under a natural motion."""
        after = self._renderer.sketcher(self._start)(self._latent_of(offset))
        usual = (self._usual_jacobian((self._points + tracked) / 2) @ offset).view(-1, 2)
        matched = tracked - self._points
        size = _FLOW_SIZE if self._is_landing else _FOLLOWING_FLOW_SIZE
        return surface_moves(self._first_sketch, after, self._points, matched, usual, size) - matched

    @cached_property
    def _first_sketch(self) -> Tensor:
        return self._renderer.sketcher(self._start)(self._start)

    def _prepare(self, size: int, *, sketches: bool = False) -> None:
        """Read what tracking needs of the first picture. That is cheapest while the renderer holds its features."""
        if sketches:
            _ = self._first_sketch
        if size not in self._trackers:
            self._trackers[size] = FeatureTracker(self._renderer.features(self._start, size), self._points)

    def _latent_of(self, offset: Tensor) -> Tensor:
        return self._start + self._space.change(offset[None])

    def _distance(self, pose: Pose, targets: Tensor) -> float:
        return float(((targets - pose.places) * self._weights).norm(dim=1).sum() / self._weights.sum())


def _natural_part(goal: Goal) -> float:
    """Return how much of a drag, from 0 to 1, is made by natural motions."""
    _, moves, weights = goal.constraints
    common = np.linalg.norm(np.average(moves, axis=0, weights=weights))
    longest = np.linalg.norm(moves, axis=1).max()
    return float(max(np.interp(common, _COMMON_MOVE, (0, 1)), np.interp(longest, _LONGEST_MOVE, (0, 1))))
