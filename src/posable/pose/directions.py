"""Two ways to find directions in any generator, without labels. Each moves all slots of one kind alike."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Directions, Generator, Kind
from posable.core.grid import adaptive_pool
from posable.pose.cost import is_cheap

_LATENTS = 12
_LEAST_AXES = 32
_MOST_AXES = 128
_FEATURE_VALUES = 1 << 14  # larger maps are averaged down
_PROBE = 0.5  # standard deviations
_TEMPERATURE = 0.5


@torch.no_grad()
def sefa(generator: Generator, kind: Kind, count: int = 24) -> Directions:
    """Find directions by SeFa (Shen and Zhou, CVPR 2021). There are never more than a slot has columns."""
    return generator.factorise(generator.slots_of(kind), count)


@torch.inference_mode(False)
@torch.no_grad()
def latentclr(generator: Generator, kind: Kind, count: int = 24, *, seed: int = 0, steps: int = 200) -> Directions:
    """Find global directions by LatentCLR (Yüksel et al., ICCV 2021). There are never more than a slot has columns.

    Each direction should change the features of all pictures alike, and unlike any other direction.

    The change of features is linear in a small move. So it is measured once along each axis, and training needs only
    the inner products of those changes: no step runs the generator.
    """
    random = torch.Generator().manual_seed(seed)
    axes = generator.latent_stats(kind).axes
    axes = axes[axes.norm(dim=1).argsort(descending=True)[: max(count, min(2 * count, _MOST_AXES), _LEAST_AXES)]]
    moves = generator.in_slots(axes, generator.slots_of(kind))
    changes = feature_changes(generator, kind, generator.sample_latents(_LATENTS, random), moves).cpu()
    products = torch.einsum("iav,jbv->ijab", changes, changes)
    amounts = torch.randn(min(count, len(axes)), len(axes), generator=random).requires_grad_()
    optimizer = torch.optim.Adam([amounts], 0.1)
    for _ in range(steps):
        with torch.enable_grad():
            optimizer.zero_grad()
            contrastive_loss(amounts @ products @ amounts.T).backward()
        optimizer.step()
    units = F.normalize(amounts.detach(), dim=1)
    strengths, order = (units @ changes).norm(dim=2).mean(0).sort(descending=True)
    return Directions(units[order].to(moves) @ moves, strengths.to(moves))


def contrastive_loss(products: Tensor) -> Tensor:
    """Return LatentCLR's loss, from the inner products [latent, latent, direction, direction] of changes of features.

    Cosines count without their sign, or else opposite directions would pass for different ones.
    """
    lengths = torch.einsum("iikk->ik", products).clamp(min=1e-20).sqrt()
    likeness = ((products / lengths[:, None, :, None] / lengths[None, :, None, :]).abs() / _TEMPERATURE).exp()
    same_direction = torch.einsum("ijkk->ik", likeness)
    positives = same_direction - torch.einsum("iikk->ik", likeness)
    negatives = likeness.sum((1, 3)) - same_direction
    return (negatives.clamp(min=1e-6).log() - positives.log()).mean()


def feature_changes(generator: Generator, kind: Kind, latents: Tensor, moves: Tensor) -> Tensor:
    """Return the changes [latents, moves, values] of features, at the last cheap stage that reads this kind."""
    slots = generator.slots_of(kind)
    first, whole = (
        next(index for index, stage in enumerate(generator.stages) if stage.reads >= slot.columns.stop)
        for slot in (slots[0], slots[-1])
    )
    reading = generator.stages[first : whole + 1]
    stage = next((stage for stage in reversed(reading) if is_cheap(generator, stage.size)), reading[0])
    cells = max(1, math.isqrt(_FEATURE_VALUES // stage.channels))
    shape = min(stage.shape[0], cells), min(stage.shape[1], cells)

    def read(rows: Tensor) -> Tensor:
        return torch.cat([adaptive_pool(generator.features(part, stage.size), shape) for part in rows.split(8)])

    changes = [read(latent + _PROBE * moves) - read(latent) for latent in latents.split(1)]
    return torch.stack(changes).flatten(2).nan_to_num(0, 0, 0) / _PROBE
