"""A generator's natural motions, which move the subject much and alter little else, and the flows that they cause."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.cost import fine_size
from posable.pose.feature_flow import chained_flow
from posable.pose.flows import grid_shape, resized
from posable.pose.offsets import Offsets
from posable.pose.statistics import Statistics, typical_latents

PICTURES = 4  # on which flows are measured

_SLOT_FREEDOM = 0.5  # the prior variance of each slot on its own, where that of a change shared by all slots is 1
_CONTENT_COST = 30.0
_DEVIATION = 1.7  # in units of cost: about one standard deviation of the generator's own poses
_STEP = 0.3  # standard deviations: even the largest motion then stays within about a cell


class Motions(NamedTuple):
    """Natural motions, each about one standard deviation long."""

    changes: Tensor  # [motions, latent_dim]
    readout: Tensor  # [latent_dim, motions]: how much of each motion any change of the latent makes
    strengths: Tensor  # [motions]: how far each moves the picture, as a fraction of the most


def natural_motions(generator: Generator, offsets: Offsets, statistics: Statistics) -> Motions:
    """Read the motions from the generator's geometry code, or find them from its statistics."""
    changes = generator.natural_motions()
    if changes is None:
        return _measured(offsets, statistics)
    # A drag may put anything into the field's slot, so the others tell how far each motion has gone.
    telling = [slot for slot in offsets.slots if slot != generator.field_slot]
    columns = generator.in_slots(torch.ones_like(offsets.axes[:1]), telling)
    inverse = torch.linalg.pinv(offsets.of(changes * columns).cpu().double(), rtol=1e-4).to(changes)
    return Motions(changes, offsets.per_column(inverse.T).T, torch.ones_like(changes[:, 0]))


def _measured(offsets: Offsets, statistics: Statistics) -> Motions:
    """Return the generalised eigenvectors of motion against cost, which is the content metric plus a prior."""

    def prior(rows: Tensor) -> Tensor:
        """Multiply by the prior covariance, under which the slots mostly agree."""
        slots = offsets.by_slot(rows)
        return (_SLOT_FREEDOM * slots + slots.sum(1, keepdim=True)).flatten(1)

    jacobian = statistics.jacobian.cpu().double()
    content = math.sqrt(_CONTENT_COST) * statistics.content_metric.cpu().double()
    spread = prior(content)
    inner = spread @ content.T + torch.eye(len(content))
    cheapest = prior(jacobian) - torch.linalg.solve(inner, spread @ jacobian.T).T @ spread  # Woodbury's identity
    energies, mixing = torch.linalg.eigh(cheapest @ jacobian.T)
    energies = energies.flip(0).clamp(min=1e-20)
    mixing = (mixing.flip(1) / energies.sqrt()).T
    motions, duals = ((mixing @ rows).to(offsets.axes) for rows in (cheapest, jacobian))
    strengths = (energies / energies[0]).sqrt().to(motions)
    return Motions(_DEVIATION * offsets.change(motions), offsets.per_column(duals).T / _DEVIATION, strengths)


def followed_flows(generator: Generator, latent: Tensor, changes: Tensor, steps: int = 1) -> Iterator[Tensor]:
    """Yield the forward flow [2, h, w] that each change causes in a latent's picture."""
    features = partial(generator.features, size=fine_size(generator))
    first = features(latent)
    for change in changes:
        flow = chained_flow(lambda each: first if each is latent else features(each), latent, latent + change, steps)
        yield resized(flow.permute(2, 0, 1), grid_shape(generator.shape))


def usual_flows(generator: Generator, changes: Tensor) -> Iterator[Tensor]:
    """Yield the flows [pictures, 2, h, w] of a unit of each motion. Going both ways cancels second-order errors."""
    steps = torch.tensor([_STEP, -_STEP]).repeat(PICTURES // 2)
    pairs = zip(typical_latents(generator, PICTURES).split(1), steps.tolist(), strict=True)
    for flows in zip(*(followed_flows(generator, latent, step * changes) for latent, step in pairs), strict=True):
        yield torch.stack(flows) / steps.view(-1, 1, 1, 1)


def agreement_of(flows: Tensor, subject: Tensor) -> Tensor:
    """Return the correlation [motions] between the flows [motions, pictures, 2, h, w] of different pictures."""
    shared, own = ((each.square() * subject.sqrt()).flatten(1).mean(1) for each in (flows.mean(1), flows))
    return ((PICTURES * shared / own - 1) / (PICTURES - 1)).nan_to_num(0).clamp(0, 1)
