"""Turns and nods in degrees, with no labels, from a rigid rotation that is fitted to the generator's own motion.

Under a weak perspective, a turn by t takes a point at x and depth z to x cos t + z sin t. So the part of the flow that
is the same for t and -t gives the angle, by how much it narrows the subject, and the other part then gives the depth.
A nod is the motion that moves each point up or down by that same depth.
"""

import math
from collections.abc import Generator as Steps
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.pose.flows import GRID, as_points, places_of, relief_of
from posable.pose.motions import PICTURES, Motions, followed_flows
from posable.pose.statistics import typical_latents

MOST_GAIN = 2.0  # one subject may move this many times as far as the usual one, or as little

_SWEEP = 2.0  # standard deviations to each side: a smaller turn narrows the subject too little to measure
_MOST_STEPS = 8
_LEAST_DEGREES = 6.0  # of that sweep; below it the narrowing is under 1%, and as likely to be noise
_STUDENTS_T = 3.18  # for 95% confidence on four pictures
_LEAST_LIKENESS = 0.5  # between a motion's flow and that of a rigid rotation
_NOD_RIDGE = 0.3
_OUTLINE = 0.25  # the fraction of the picture that is taken to lie behind the subject's axis
_ROUNDS = 8


class Angles(NamedTuple):
    """A subject's turn, nod and tilt in degrees. Positive faces the picture's right, looks up, and is anticlockwise."""

    yaw: float
    pitch: float
    roll: float

    def since(self, earlier: "Angles") -> "Angles":
        """Return the rotation from earlier angles to these. A roll goes the shorter way round."""
        return Angles(self.yaw - earlier.yaw, self.pitch - earlier.pitch, math.remainder(self.roll - earlier.roll, 360))


def shortfall_of(made: Angles, asked: Angles) -> str | None:
    """Say how far a rotation came, if that is more than a degree from what was asked."""
    short = [
        f"{done:.0f} of {wanted:.0f} degrees of {name}"
        for name, done, wanted, left in zip(Angles._fields, made, asked, asked.since(made), strict=True)
        if wanted and abs(left) > 1
    ]
    return f"The subject made {' and '.join(short)}. This model cannot take it further." if short else None


class Rotation(NamedTuple):
    """How the generator turns and nods its subject. The row and the column of one that it lacks are zero."""

    amounts: Tensor  # [2, motions]: the natural motions that make one degree of yaw, and of pitch
    readout: Tensor  # [motions, 2]: the degrees that one unit of each motion makes
    shifts: Tensor  # [2, 2]: the shift for each degree that keeps the subject's own axis in place
    usual_sweep: Tensor  # []: the mean of `turned_by_unit` over typical subjects


def measure_rotation(
    generator: Generator, motions: Motions, flows: Tensor, subject: Tensor, progress: float
) -> Steps[float, None, Rotation]:
    """Fit the rotation, and yield `progress` after each piece of work. `subject` weighs the places of the `flows`."""
    rotation = Rotation(torch.zeros(2, len(flows)), torch.zeros(len(flows), 2), torch.zeros(2, 2), torch.ones(()))
    relief = as_points(relief_of(flows, subject))
    weights = subject.flatten()
    across, down = (relief * weights[:, None].sqrt()).unbind(2)
    energies, directions = torch.linalg.eigh(across @ across.T - down @ down.T)
    turn = _SWEEP * directions[:, -1]
    x, y = places_of(subject).unbind(1)
    # The middle of a subject is its nearest part, and moves to the right as it turns that way.
    nearness = -sum((axis - weights @ axis / weights.sum()).square() for axis in (x, y))
    turn *= 1 if (turn @ relief[..., 0]) @ (weights * nearness) > 0 else -1
    latents = typical_latents(generator, PICTURES)
    facing = (latents - generator.mean_latent()) @ motions.readout @ turn.to(latents) / _SWEEP**2
    latents = latents - facing[:, None] * (turn.to(latents) @ motions.changes)

    even, odd = yield from _sweep(generator, latents, motions, flows, turn, progress)
    widths, heights = (
        1 + torch.stack([_robust_fit([along], each[:, axis], weights)[1] for each in even])
        for axis, along in enumerate((x, y))
    )
    narrowing = (1 - widths / heights).nan_to_num(0, 0, 0)
    yaw = float((1 - narrowing.mean()).clamp(0, 1).acos())
    is_sure = narrowing.mean() > _STUDENTS_T * narrowing.std() / math.sqrt(PICTURES)
    sideways = across.T @ turn
    is_sideways = sideways.norm() > _LEAST_LIKENESS * (down.T @ turn).hypot(sideways).norm()
    if not (is_sure and is_sideways and math.degrees(yaw) > _LEAST_DEGREES):
        return rotation
    depth = odd.mean(0)[:, 0] / (math.sin(yaw) * heights.mean())
    pivot = depth.quantile(_OUTLINE)
    rotation.amounts[0] = turn / math.degrees(yaw)
    rotation.shifts[0, 0] = -pivot * math.sin(yaw) / math.degrees(yaw)

    rigid = relief_of(torch.eye(2)[..., None, None] * depth.view_as(subject), subject)
    along = torch.einsum("mca,rca,c->mr", relief, as_points(rigid), weights)
    normal = across @ across.T + down @ down.T
    nod = -torch.linalg.solve(normal + _NOD_RIDGE * energies[-1] * torch.eye(len(normal)), along[:, 1])
    likeness = -(nod @ along[:, 1]) / ((nod @ normal @ nod) * (weights @ as_points(rigid[1]).square().sum(1))).sqrt()
    if likeness > _LEAST_LIKENESS:
        nod *= _SWEEP / 2 / nod.norm()
        _, odd = yield from _sweep(generator, latents, motions, flows, nod, progress)
        rises = odd.mean(0)[:, 1]
        rise, per_x, per_y, sine = _robust_fit([x, y, depth], rises, weights)
        cosecant = _robust_fit([x, y, rises], depth, weights)[-1]
        if max(sine, cosecant) < 0:
            # The depth is as noisy as the rises, which flattens either regression. Their geometric mean is fair.
            degrees = math.degrees(math.asin(min(math.sqrt(sine / cosecant), 1)))
            middle = weights @ (per_x * x + per_y * y) / weights.sum()
            rotation.amounts[1] = nod / degrees
            rotation.shifts[1, 1] = -(rise + middle + sine * pivot) / degrees
    along *= rotation.amounts.any(1)
    rotation = rotation._replace(readout=along @ torch.linalg.pinv(rotation.amounts @ along))
    sweeps = []
    for latent in latents.split(1):
        sweeps.append(turned_by_unit(generator, latent, motions, flows, subject, rotation))
        yield progress
    return rotation._replace(usual_sweep=torch.stack(sweeps).mean())


def turned_by_unit(
    generator: Generator, latent: Tensor, motions: Motions, flows: Tensor, subject: Tensor, rotation: Rotation
) -> Tensor:
    """Return how much of the turn's usual flow a standard deviation of it causes, on a subject that faces the front."""
    unit = F.normalize(rotation.amounts[0], dim=0)
    change = unit.to(latent) @ motions.changes
    forth, back = followed_flows(generator, latent, torch.stack([change, -change]), steps=2)
    terms = [*places_of(subject).unbind(1), torch.tensordot(unit, flows[:, 0], 1).flatten()]
    return _robust_fit(terms, (forth - back)[0].flatten() / 2, subject.flatten())[-1]


def _sweep(
    generator: Generator, latents: Tensor, motions: Motions, flows: Tensor, amounts: Tensor, progress: float
) -> Steps[float, None, tuple[Tensor, Tensor]]:
    """Follow a motion both ways. Return the even and the odd part [pictures, cells, 2] of its flow."""
    change = amounts.to(latents) @ motions.changes
    cells = float(torch.tensordot(amounts, flows, 1).norm(dim=0).quantile(0.9)) * GRID
    steps = min(math.ceil(cells + 1e-6), _MOST_STEPS)
    found = []
    for latent in latents.split(1):
        for flow in followed_flows(generator, latent, torch.stack([change, -change]), steps):
            found.append(as_points(flow))
            yield progress
    forth, back = torch.stack(found).unflatten(0, (-1, 2)).unbind(1)
    return (forth + back) / 2, (forth - back) / 2


def _robust_fit(terms: list[Tensor], values: Tensor, weights: Tensor) -> Tensor:
    """Fit a constant and some terms under Cauchy's loss, as parts that come into view or go out of it fit no motion."""
    design = torch.stack([torch.ones_like(values), *terms], dim=1).double()
    trust = weights.double()
    for _ in range(_ROUNDS):
        fitted = torch.linalg.pinv(design.T * trust @ design) @ (design.T * trust @ values.double())
        errors = (values - design @ fitted).abs()
        trust = weights / (1 + (errors * trust.sum() / (2 * trust @ errors + 1e-20)).square())
    return fitted.float()
