"""Batches of training examples for the transformer, made from the pairs of several latents."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.training.recipes.transformer.pairs import Pairs

_POINTS_PER_LATENT = 8  # each latent gives as many expected examples as take this many of its points
_ZOOMING_FRACTION = 0.2  # of expected examples; the others have a z of 0, as a drag without a zoom has
_STRAYING = 0.25  # in units of sigma_f: how far a user's vectors differ from any that the generator makes
_FLOW_NOISE = 0.2  # in the same units: a place that moves less than this counts as fixed


class Examples(NamedTuple):
    """The transformer's four inputs at K points, and what it should answer."""

    rows: Tensor  # [B, slots, width]
    motion: Tensor  # [B, K, 3]
    features: Tensor  # [B, K, C]
    points: Tensor  # [B, K, 2]
    changes: Tensor  # [B, slots, width]


def observed_examples(pairs: Pairs, sigmas: Tensor, size: int, blend: float, random: torch.Generator) -> Examples:
    """Return one of each latent's pairs, seen at `size` points, or with `blend` a random sum of them that long.

    `pairs` is a batch, and `sigmas` [3] divide its motion vectors.
    """
    batch, count = pairs.changes.shape[:2]
    mix = F.one_hot(torch.randint(count, (batch,), generator=random), count)
    if blend:
        mix = blend * torch.randn(mix.shape, generator=random) / math.sqrt(count)
    mix = mix.to(pairs.rows)
    chosen = torch.randperm(pairs.points.shape[1], generator=random)[:size]
    motion = torch.einsum("bn,bknc->bkc", mix, pairs.motion[:, chosen]) / sigmas
    changes = torch.einsum("bn,bnsw->bsw", mix, pairs.changes)
    return Examples(pairs.rows, motion, pairs.features[:, chosen], pairs.points[:, chosen], changes)


def expected_examples(pairs: Pairs, sigmas: Tensor, size: int, random: torch.Generator) -> Examples:
    """Return random motions of `size` points, each with the mean of all sums of its latent's pairs that make it.

    A few points say little about which sum moved them, so that sum is a very noisy target. Its posterior mean, by
    ridge regression, leads to the same answers without the noise. The longest vector is 1, as in equation 4.
    """
    batch, count = pairs.changes.shape[:2]
    subsets = max(1, _POINTS_PER_LATENT // size)
    chosen = torch.randperm(pairs.points.shape[1], generator=random)[: subsets * size].view(subsets, size)
    is_given = torch.ones(batch, subsets, 1, 3)
    is_given[..., 2] = torch.rand(batch, subsets, 1, generator=random) < _ZOOMING_FRACTION
    slopes = ((pairs.motion[:, chosen] / sigmas).cpu() * is_given[..., None, :]).transpose(3, 4).flatten(2, 3)
    motion = (slopes @ torch.randn(batch, subsets, count, 1, generator=random)).view(batch, subsets, size, 3)
    motion += _STRAYING * is_given * torch.randn(motion.shape, generator=random)
    motion /= torch.maximum(motion[..., :2].norm(dim=3), motion[..., 2].abs()).amax(2)[..., None, None]
    normal = slopes.mT @ slopes + _FLOW_NOISE**2 * torch.eye(count)
    mix = torch.linalg.solve(normal, slopes.mT @ motion.flatten(2)[..., None])[..., 0]
    changes = torch.einsum("ben,bnsw->besw", mix.to(sigmas), pairs.changes)
    rows = pairs.rows[:, None].expand_as(changes)
    parts = rows, motion.to(sigmas), pairs.features[:, chosen], pairs.points[:, chosen], changes
    return Examples(*(part.flatten(0, 1) for part in parts))
