"""Reading and setting the angles of one subject."""

import math
from collections.abc import Callable
from functools import lru_cache
from weakref import proxy

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.angles import MOST_GAIN, Angles, turned_by_unit
from posable.pose.cache import once_per_generator
from posable.pose.field import Pose
from posable.pose.flows import about, undoing
from posable.pose.limits import Allows, Limits
from posable.pose.space import pose_space

_TILT_ROUNDS = 2  # as fitting a tilt into a latent changes it a little
_LEAST_TURN = 0.5  # degrees; for less, it is not worth measuring how this subject turns


def angles_of(generator: Generator, pose: Pose, first: Tensor) -> Angles:
    """Return how a pose's subject is turned. `first` is that subject's latent before it was posed."""
    space = pose_space(generator)
    usual = space.angles_of(pose)
    turn = usual.yaw - float(space.degrees_of(first)[0])
    if abs(turn) < _LEAST_TURN:
        return usual
    return usual._replace(yaw=usual.yaw + (_gain(generator, first) - 1) * turn)


@torch.no_grad()
def rotated(
    generator: Generator,
    start: Pose,
    first: Tensor,
    by: Angles,
    allows: Allows | None = None,
    joint: Tensor | None = None,
) -> Pose:
    """Return the pose whose subject has turned about its own middle by these angles, or as far as the limits allow.

    If it sits on a body that stays, at a `joint` [2], it tilts about the point half way to that.
    """
    space = pose_space(generator)
    limits = Limits(space, start)
    pose = start
    shift = torch.zeros(4)
    gains = _gain(generator, first) if by.yaw else 1, 1
    for degrees, gain, per_degree in zip(by[:2], gains, space.rotation.amounts, strict=True):
        amounts = degrees / gain * per_degree
        amounts *= limits.fraction_of(pose, space.change_of(amounts), allows)
        before, pose = pose, pose.plus(space.change_of(amounts))
        shift += gain * space.recentring(before, amounts)
    centre = start.shown((space.centre if joint is None else space.centre.lerp(joint, 0.5))[None])[0] + shift[:2]
    first_roll = space.angles_of(start).roll

    def pose_at(fraction: float) -> Pose:
        result = space.field.warped(pose, undoing(fraction * shift, space.subject))
        for _ in range(_TILT_ROUNDS):
            roll = math.radians(first_roll + fraction * by.roll - space.angles_of(result).roll)
            tilt = about(centre, torch.tensor([0, 0, math.cos(roll) - 1, math.sin(roll)]))
            result = space.field.warped(result, undoing(tilt, space.subject))
        return result

    return limits.furthest(pose_at)[1] or pose


def _gain(generator: Generator, latent: Tensor) -> float:
    """Return how far this subject turns for each usual degree. One StyleGAN face turns twice as far as another."""
    return _gains(generator)(tuple(latent[0, generator.columns_of("geometry")].tolist()))


@once_per_generator
def _gains(generator: Generator) -> Callable[[tuple[float, ...]], float]:
    space = pose_space(generator)
    columns = generator.columns_of("geometry")
    generator = proxy(generator)  # type: ignore[assignment]  # so that the cache does not keep it alive

    @lru_cache(maxsize=64)
    @torch.no_grad()
    def gain(geometry: tuple[float, ...]) -> float:
        latent = space.mean.masked_scatter(columns, space.mean.new_tensor(geometry))
        facing = latent - space.change_of(space.degrees_of(latent) @ space.rotation.amounts)
        sweep = turned_by_unit(generator, facing, space.motions, space.flows, space.subject, space.rotation)
        return float((sweep / space.rotation.usual_sweep).nan_to_num(1).clamp(1 / MOST_GAIN, MOST_GAIN))

    return gain
