"""Batches of training examples for the transformer, made from the pairs of several latents."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.training.recipes.transformer.pairs import Pairs

_ZOOMING_FRACTION = 0.2  # of drags; the others have a z of 0


class Examples(NamedTuple):
    """The transformer's four inputs at K points, and what it should answer."""

    rows: Tensor  # [B, slots, width]
    motion: Tensor  # [B, K, 3]
    features: Tensor  # [B, K, C]
    points: Tensor  # [B, K, 2]
    changes: Tensor  # [B, slots, width]
    alpha: Tensor  # [B, 1, 1]: its answers are multiplied by this, as in equation 1


def examples_of(pairs: Pairs, sigmas: Tensor, size: int, blend: float, random: torch.Generator) -> Examples:
    """Return one of each latent's pairs, seen at `size` points, or with `blend` a random sum of them that long.

    `pairs` is a batch, and `sigmas` [3] divide its motion vectors.
    """
    batch, count = pairs.changes.shape[:2]
    mix = F.one_hot(torch.randint(count, (batch,), generator=random), count)
    if blend:
        # Cubes let one pair dominate most sums, which then keep the outliers of a real flow.
        mix = blend * F.normalize(torch.randn(mix.shape, generator=random) ** 3)
    mix = mix.to(pairs.rows)
    chosen = torch.randperm(pairs.points.shape[1], generator=random)[:size]
    motion = torch.einsum("bn,bknc->bkc", mix, pairs.motion[:, chosen]) / sigmas
    changes = torch.einsum("bn,bnsw->bsw", mix, pairs.changes)
    alpha = changes.new_ones(batch, 1, 1)
    return Examples(pairs.rows, motion, pairs.features[:, chosen], pairs.points[:, chosen], changes, alpha)


def as_drags(examples: Examples, random: torch.Generator) -> Examples:
    """Give examples the form of drags: most have no zoom, and the longest vector is 1 (equations 4 and 5)."""
    has_zoom = torch.rand(len(examples.motion), 1, 1, generator=random) < _ZOOMING_FRACTION
    motion = examples.motion * F.pad(has_zoom, (2, 0), value=True).to(examples.motion)
    alpha = torch.maximum(motion[..., :2].norm(dim=2), motion[..., 2].abs()).amax(1).clamp(min=1e-12)[:, None, None]
    return examples._replace(motion=motion / alpha, alpha=alpha)
