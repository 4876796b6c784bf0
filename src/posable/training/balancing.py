"""Reweights an LC-GAN's poses, so that those that change the colours get rarer and the others commoner.

The geometry code stays Gaussian, so this has a closed form. Only the mapping changes: every latent draws what it drew.
"""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.model import Model
from posable.models.generators.lcgan.generator import LCGAN
from posable.pose.direction_flow import direction_flows
from posable.training.callbacks.dispatch import task
from posable.training.recipes.quick.losses import sorted_colors

_PICTURES = 24
_BISECTIONS = 60


@torch.no_grad()
def balanced(model: Model, strength: float, spread: float = 1.0) -> Model:
    """Return a copy of an LC-GAN whose random poses change the colours less, and move things `spread` times as far."""
    if not isinstance(model.generator, LCGAN):
        raise PosableError(f"Only an LC-GAN's poses can be balanced, and this is a {model.generator.family}.")
    colour, motion = _sensitivities(model)
    if not (colour.trace() > 0 and motion.trace() > 0):
        raise PosableError("This model's poses change nothing yet. Train it for longer.")
    generator = copy.deepcopy(model.generator)
    generator.geometry.mix_codes(spread * mixing(colour / colour.trace(), motion / motion.trace(), strength))
    card = model.card.model_copy(update={"balanced": (*model.card.balanced, strength)})
    return replace(model, generator=generator, card=card)


def mixing(colour: Tensor, motion: Tensor, strength: float) -> Tensor:
    """Return the square root of the covariance (I + strength colour - m motion)^-1.

    Bisection finds the m that keeps the mean squared motion. Both forms have a trace of 1. Of all roots, the
    symmetric one changes each seed and each slider least.
    """
    precision = torch.eye(len(colour), dtype=colour.dtype) + strength * colour
    narrowed = _inverse_root(precision)
    eigenvalues = torch.linalg.eigvalsh(narrowed @ motion @ narrowed).clamp(min=0)
    low = 0.0
    high = 1 / float(eigenvalues[-1])
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if (eigenvalues / (1 - middle * eigenvalues)).sum() < 1:
            low = middle
        else:
            high = middle
    return _inverse_root(precision - low * motion)


def _inverse_root(matrix: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return (vectors * values.rsqrt()) @ vectors.T


def _sensitivities(model: Model) -> tuple[Tensor, Tensor]:
    """Measure two quadratic forms of the geometry code: the squared change of the colours, and the squared motion."""
    generator = model.generator
    moves = generator.directions("geometry").moves
    colour, motion = torch.zeros(2, len(moves), len(moves), dtype=torch.double)
    with task("measuring poses", _PICTURES) as advance:
        for latent in generator.sample_latents(_PICTURES, torch.Generator().manual_seed(0)).split(1):
            pictures, flows = direction_flows(model, latent, moves)
            colours = sorted_colors(pictures).flatten(1).double()
            changes = colours[1:] - colours[0]
            rim = min(flows.shape[1:3]) // 8  # the flow is unreliable near the edges
            shifts = flows[:, rim:-rim, rim:-rim].flatten(1).double()
            colour = colour + changes @ changes.T
            motion = motion + shifts @ shifts.T
            advance(1)
    return colour, motion
