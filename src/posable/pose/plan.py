"""The first step of a drag, which draws nothing: sharing it out among the ways in which a picture can move.

The ways are the natural motions, a shift, growth or tilt of the whole, and the moves of small parts. The shares that
cost least in all are found by a group lasso, which prefers one simple explanation to a little of each.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from posable.pose.field import Pose
from posable.pose.flows import about, kernel, origins, read, similarities
from posable.pose.space import PoseSpace

PART_SIZE = 0.04  # of the picture: about the smallest part that the fine features show, such as an eye
CLOSE_ENOUGH = 0.003  # of the picture: a fifth of a cell of the fine features, which is as well as they can tell

_SPREAD = 3.0  # lengths of the longest move
_PART_MOVE = 0.0115  # of the picture: the move of a small part that costs as much as a standard deviation of a pose
_LONG_MOVE = 0.05  # points that together go much further than this are no small part
# N small parts cost the root of N. So in a short drag, three points shift or zoom the whole, and two tilt it.
_WHOLE_COSTS = torch.tensor([1.7, 1.7, 1.7, 1.2])
_LEAST_LEVERS = (0.15, 0.1)  # points nearer than these to their middle say little of the whole's growth, and tilt
_POWER = 1.02  # of each way's length in the cost; at 1, a drag would jump from one way to another
_OWN_WAY = 0.1  # the variance of each point's move apart from its neighbours', which the usual flows cannot show
_LEAST_SUBJECT = 0.08  # of `PoseSpace.subject`: below it, a point's move is left more and more to the field
_LEAST_YIELD = 0.02  # of the picture: the least move that a standard deviation of natural motions must make
_ROUNDS = 40
_SLACK = 0.01  # the variance of a point that the user placed, as a fraction of a warp's


class Constraints(NamedTuple):
    """Every point that a drag should move or hold, with how far and how firmly."""

    points: Tensor  # [K, 2]
    moves: Tensor
    weights: Tensor  # [K]: 1 for what the user placed

    @property
    def targets(self) -> Tensor:
        return self.points + self.moves

    @property
    def longest(self) -> float:
        return float(self.moves.norm(dim=1).max())

    @property
    def is_met(self) -> bool:
        """Whether the moves are too short for the features to tell."""
        return bool((self.moves * self.weights[:, None]).norm(dim=1).max() < CLOSE_ENOUGH)

    @property
    def width(self) -> float:
        """The width of a warp that makes the moves with little stretch."""
        return max(_SPREAD * self.longest, PART_SIZE)

    @property
    def slack(self) -> Tensor:
        """The covariance [K, K] by which the points may miss their targets."""
        return (_SLACK / self.weights**3).diag()


class Plan(NamedTuple):
    """A drag's share for each way of moving."""

    amounts: Tensor  # [motions]: of the natural motions
    recentring: Tensor  # [4]: the amounts of `flows.similarities` that go with them,
    similarity: Tensor  # and those that move the whole besides
    local: Tensor  # [K, 2]: the moves of small parts that the latent should make, in its own picture
    motion: Tensor  # [motions, K, 2]: how each natural motion moves the points, where the latent draws them


class Planner:
    """Plans the drags that begin on one pose. Without `field`, nothing goes to the ways that need the pose field."""

    def __init__(self, space: PoseSpace, pose: Pose, *, field: bool = True) -> None:
        self._space = space
        self._pose = pose
        self._has_field = field
        self.to_shown = space.linear_part(pose)  # multiplies a move in the latent's own picture
        # Flows were measured on subjects that face the front.
        self._from_front = torch.tensordot(space.degrees_of(pose.latent) @ space.rotation.amounts, space.flows, 1)

    def plan(self, constraints: Constraints) -> Plan:
        """Share a drag out among the ways of moving."""
        space, field = self._space, self._has_field
        points, moves, weights = constraints
        wanted = moves.flatten().double()
        usual = origins(self._from_front, self._pose.sources(points))
        motion = read(space.flows, usual)
        natural, aligned, relief = (
            (space.ease @ (each @ self.to_shown).flatten(1)).double()
            for each in (motion + field * space.shifts[:, None], motion, read(space.reliefs, usual))
        )
        # The outline and what is behind it differ from picture to picture, so the latent would only repaint them.
        is_part = (read(space.subject[None], usual) / _LEAST_SUBJECT).clamp(min=not field, max=1)
        spread = weights.square() / weights.square().sum()
        centre = spread @ points
        lever = float((points - centre).square().sum(1).mean().sqrt())
        units = field * _PART_MOVE / _WHOLE_COSTS / torch.tensor([1, 1, *(max(lever, each) for each in _LEAST_LEVERS)])
        rigid = (units[:, None] * similarities(points - centre).flatten(1)).double()
        parts = _parts_covariance(constraints, common_move=float((spread @ (is_part * moves)).norm()))

        # A turn also moves the eyes much as a shift does. Only what stands out from that, as a nose, speaks for it.
        telling = relief.clamp(natural.clamp(max=0), natural.clamp(min=0)) * is_part.repeat_interleave(2)
        covariances = torch.stack([telling.T @ telling, rigid.T @ rigid, parts])
        shares = _shares(covariances, wanted)
        # A motion is about the subject's own axis, unless several points ask for it as the model makes it.
        aligned *= (1 - spread.square().sum()).clamp(min=0).sqrt()
        covariances[0] = natural.T @ natural + aligned.T @ aligned
        forces = torch.linalg.solve(torch.tensordot(shares, covariances, 1), wanted)
        recentred, similarity, local = (
            (share * rows @ forces).float() for share, rows in zip(shares, (natural, rigid, parts), strict=True)
        )
        amounts = (recentred + (shares[0] * aligned @ forces).float()) @ space.ease
        worth = min(1, constraints.longest / _LEAST_YIELD / max(float(amounts.norm()), 1e-9))
        shift = field * space.recentring(self._pose, worth * recentred @ space.ease)
        is_short = min(max(3 - 3 * constraints.longest / space.field.learned_move, 0), 1) if field else 1
        local = is_short * is_part * local.view(-1, 2) @ torch.linalg.inv(self.to_shown)
        return Plan(worth * amounts, shift, about(centre, units * similarity), local, motion)


def _parts_covariance(constraints: Constraints, common_move: float) -> Tensor:
    """Return the covariance [2K, 2K] of the points' moves as small parts, for a unit of cost."""
    points, _, weights = constraints
    together = (kernel(points, points, constraints.width) + kernel(points, points, PART_SIZE)) / 2
    length = _PART_MOVE / (1 + (common_move / _LONG_MOVE) ** 4)
    return length**2 * torch.kron(together + (_OWN_WAY / weights.square()).diag(), torch.eye(2)).double()


def _shares(covariances: Tensor, wanted: Tensor) -> Tensor:
    """Return each way's weight in the group lasso's solution, by iteratively reweighted least squares."""
    shares = torch.ones(len(covariances)).double()
    for _ in range(_ROUNDS):
        forces = torch.linalg.solve(torch.tensordot(shares, covariances, 1), wanted)
        lengths = shares * (covariances @ forces @ forces).clamp(min=0).sqrt()
        shares = (lengths / lengths.max().clamp(min=1e-30)) ** (2 - _POWER) + 1e-6
    return shares
