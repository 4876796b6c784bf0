"""The drag solver for generators that have a measured pose space. docs/posing.md explains the method.

A drag first takes the natural motions, as far as it is long and its points agree. What is left is made locally, and
whatever that changed elsewhere is restored. Points are [K, 2], x and then y, in normalised coordinates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from posable.analysis.cost import COARSE_SIZE, FINE_SIZE, sketch_size
from posable.analysis.feature_maps import patches_at
from posable.analysis.motion import motion_jacobian
from posable.analysis.pose_space import PoseSpace
from posable.core.pictures import to_images, without_alpha
from posable.edit.drag.constraints import Goal
from posable.edit.drag.restoration import restoring_offsets
from posable.edit.drag.tracker import FeatureTracker
from posable.edit.renderer import Renderer
from posable.edit.state import Scope
from posable.perception.flow import dis_flow, sample

_COMMON_MOVE = (0.016, 0.026)  # between these lengths of the points' mean move, a drag turns from local to natural
_LONGEST_MOVE = (0.045, 0.06)  # and likewise for the longest move
_DOMINANCE = 0.3  # how strongly the larger natural motions are preferred
_SURROUNDINGS = 0.12  # of the picture: the standard deviation of the window that they are averaged in
_PARALLAX = 0.5
_FEW_POINTS = 8
_CLOSE_ENOUGH = 0.001
_WORTH_A_LOCAL_STAGE = 0.006
_LEAST_GAIN = 0.15  # of the distance: a drag that gains less has only repainted the subject
_LONGEST_STEP = 0.03  # of the picture: about as far as the tracker searches
_RELINEARISE = 1.5
_TOTAL_LENGTH = 9.0  # of all drags on one pose together; beyond it, pictures melt


@dataclass(frozen=True)
class _Stage:
    """The settings of one kind of step. Lengths are those of `PoseSpace.length`."""

    is_natural: bool
    steps: int
    step_length: float
    total_length: float
    damping: float  # as a fraction of the mean squared gain


_NATURAL = _Stage(is_natural=True, steps=8, step_length=0.9, total_length=4.0, damping=0.02)
_LOCAL = _Stage(is_natural=False, steps=6, step_length=1.0, total_length=4.5, damping=0.1)
_CORRECTION = _Stage(is_natural=False, steps=2, step_length=0.6, total_length=1.0, damping=0.1)


class Pose(NamedTuple):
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
        self._size = sketch_size(renderer.generator)
        self._sketch = renderer.sketcher(latent)
        self._points = latent.new_zeros(0, 2)
        self._linearised: dict[bool, tuple[Tensor, Tensor, Tensor]] = {}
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
        self._natural_part = _natural_part(goal)
        self.settled = False
        self._steps_since_aim = 0
        if not torch.equal(points, self._points):
            self._points = points
            self._tracker = FeatureTracker(self._renderer.features(self._start, self._size), points)
            self._linearised = {}
            self._return_to_start()

    def follow(self) -> None:
        """Take one step towards a goal that may move again, with whichever kind of step suits it better."""
        stage = _NATURAL if self._natural_part > 0.5 else _LOCAL
        if stage is not self._stage:
            self._return_to_start()
            self._stage = stage
        targets = self._points + self._moves
        self._pose = self._step(stage, targets, torch.zeros_like(self._earlier), relinearise=False)
        self._steps_since_aim += 1
        self.settled = self._distance(self._pose, targets) < _CLOSE_ENOUGH or self._steps_since_aim >= stage.steps

    def land(self) -> Iterator[None]:
        """Solve the drag, and yield after each small piece of work."""
        targets = self._points + self._moves
        start = self._pose
        if self._natural_part > 0:
            yield from self._approach(_NATURAL, self._points + self._natural_part * self._moves)
        left = float(((targets - self._pose.places) * self._weights).norm(dim=1).max())
        if self._natural_part < 1 or left > _WORTH_A_LOCAL_STAGE:
            before = self._pose
            yield from self._approach(_LOCAL, targets)
            if self._pose is not before:
                yield from self._restore(before, left)
                yield from self._approach(_CORRECTION, targets)
        if self._distance(self._pose, targets) > (1 - _LEAST_GAIN) * self._distance(start, targets):
            self._pose = start

    def _return_to_start(self) -> None:
        self._pose = Pose(torch.zeros_like(self._earlier), self._points, torch.zeros_like(self._points))
        self._stage = None

    def _approach(self, stage: _Stage, targets: Tensor) -> Iterator[None]:
        """Step towards the targets, and end at the nearest pose that was found."""
        origin = self._pose.offset
        best = self._pose
        for _ in range(stage.steps):
            if self._distance(best, targets) < _CLOSE_ENOUGH:
                break
            self._pose = self._step(stage, targets, origin, relinearise=stage is not _CORRECTION)
            best = min(best, self._pose, key=lambda pose: self._distance(pose, targets))
            yield
        self._pose = best

    def _restore(self, before: Pose, longest_move: float) -> Iterator[None]:
        places = torch.cat([before.tracked, self._pose.tracked])
        offset = torch.zeros_like(before.offset)
        old = self._latent_of(before.offset)
        for better in restoring_offsets(self._renderer.generator, self._space, old, self.latent, places, longest_move):
            offset = better
            yield
        offset = self._pose.offset + self._bounded(offset, self._pose.offset + self._earlier, _TOTAL_LENGTH)
        self._pose = self._measured(offset, self._pose.tracked, is_natural=False)

    def _step(self, stage: _Stage, targets: Tensor, origin: Tensor, *, relinearise: bool) -> Pose:
        """Return the pose after one step. The stage began at the offset `origin`."""
        pose = self._pose
        jacobian, responses = self._linearisation(stage, relinearise=relinearise)
        errors = (targets - pose.places) * self._weights
        errors *= _LONGEST_STEP / errors.norm(dim=1).max().clamp(min=_LONGEST_STEP)
        weights = self._weights.repeat_interleave(2, dim=0)
        gain = 1 + _PARALLAX if stage.is_natural else 1
        gram = (gain * weights * jacobian @ (weights * responses).T).double()
        gram += (stage.damping * gram.diagonal().mean() + 1e-16) * torch.eye(len(gram), device=gram.device)
        step = torch.linalg.solve(gram, errors.flatten().double()).float() @ (weights * responses)
        step *= stage.step_length / self._space.length(step).clamp(min=stage.step_length)
        step = self._bounded(step, pose.offset - origin, stage.total_length)
        step = self._bounded(step, pose.offset + self._earlier, _TOTAL_LENGTH)
        guesses = pose.tracked + (jacobian @ step).view(-1, 2)
        return self._measured(pose.offset + step, guesses, is_natural=stage.is_natural)

    def _bounded(self, step: Tensor, offset: Tensor, limit: float) -> Tensor:
        """Return the longest part of a step that keeps `offset` within the limit, or at least no further out."""
        parts = torch.linspace(1, 0, 21, device=step.device)[:, None] * step
        is_allowed = self._space.length(offset + parts) <= self._space.length(offset).clamp(min=limit) * (1 + 1e-5)
        return parts[is_allowed.int().argmax()]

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
        if len(self._points) <= _FEW_POINTS:
            jacobian = self._jacobian(COARSE_SIZE, radius=1)
        else:  # many points tell the motions apart even by how those move the average picture
            modes = patches_at(space.measurement.modes, self._pose.tracked, 0).flatten(1)
            jacobian = modes.T @ space.measurement.jacobian
        return jacobian, (jacobian @ space.motions.T * space.strengths ** (2 * _DOMINANCE)) @ space.motions

    def _local_matrices(self) -> tuple[Tensor, Tensor]:
        size = FINE_SIZE if len(self._points) <= _FEW_POINTS else COARSE_SIZE
        # The patches of two points that are close together would overlap, and could not move apart.
        gaps = torch.pdist(self._points) * size
        jacobian = self._jacobian(size, radius=0 if len(gaps) and gaps.min() < 2.5 else 1)
        return jacobian, self._space.localised(self._space.localised(jacobian))

    def _jacobian(self, size: int, radius: int) -> Tensor:
        slopes = motion_jacobian(self._renderer.generator, self.latent, self._pose.tracked, size, radius=radius)
        return self._space.per_unit(slopes)

    def _measured(self, offset: Tensor, guesses: Tensor, *, is_natural: bool) -> Pose:
        latent = self._latent_of(offset)
        tracked = self._tracker.find(self._renderer.features(latent, self._size), guesses)
        return Pose(offset, tracked, self._parallax(latent, tracked) if is_natural else self._pose.parallax)

    def _parallax(self, latent: Tensor, tracked: Tensor) -> Tensor:
        """Estimate the motion that the tracker misses.

        A patch moves as the average of what it holds, so a part that stands out from a turning subject moves further
        than its patch. Unsharp masking of the motion adds back a fraction of its lead over its surroundings.
        """
        before, after = (to_images(without_alpha(self._sketch(each)))[0] for each in (self._start, latent))
        flow = dis_flow(before, after)
        smooth = cv2.GaussianBlur(flow, (0, 0), _SURROUNDINGS * max(flow.shape[:2]))
        surroundings = tracked.new_tensor(sample(smooth, self._points.cpu().numpy()))
        return _PARALLAX * (tracked - self._points - surroundings)

    def _latent_of(self, offset: Tensor) -> Tensor:
        return self._start + self._space.change(offset[None])

    def _distance(self, pose: Pose, targets: Tensor) -> float:
        return float(((targets - pose.places) * self._weights).norm(dim=1).sum() / self._weights.sum())


def _natural_part(goal: Goal) -> float:
    """Return how much of a drag, from 0 to 1, is made by natural motions. A masked drag is all local."""
    if goal.mask is not None:
        return 0.0
    _, moves, weights = goal.constraints
    common = np.linalg.norm(np.average(moves, axis=0, weights=weights))
    longest = np.linalg.norm(moves, axis=1).max()
    return float(max(np.interp(common, _COMMON_MOVE, (0, 1)), np.interp(longest, _LONGEST_MOVE, (0, 1))))
