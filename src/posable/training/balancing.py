"""Reweighting an LC-GAN's poses: those that change the colours get rarer, and those that only move things commoner.

The geometry code stays Gaussian, so this has a closed form. Only the mapping changes: every latent draws what it drew.
"""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.pictures import to_images
from posable.core.terminal import progress_bar
from posable.models.generators.lcgan.generator import LCGAN
from posable.perception.flow import dis_flow
from posable.training.losses import palette

_PICTURES, _FLOW_SIZE = 24, 64
_BISECTIONS = 60


@torch.no_grad()
def balanced(model: Model, strength: float) -> Model:
    """A copy, whose poses move the picture as far as before."""
    if not isinstance(model.generator, LCGAN):
        raise PosableError(f"Only an LC-GAN's poses can be balanced, and this is a {model.generator.family}.")
    colour, motion = _sensitivities(model)
    if not (colour.trace() > 0 and motion.trace() > 0):
        raise PosableError("This model's poses change nothing yet. Train it for longer.")
    generator = copy.deepcopy(model.generator)
    generator.geometry.mix_codes(mixing(colour / colour.trace(), motion / motion.trace(), strength))
    card = model.card.model_copy(update={"balanced": (*model.card.balanced, strength)})
    return replace(model, generator=generator, card=card)


def mixing(colour: Tensor, motion: Tensor, strength: float) -> Tensor:
    """The root of the covariance (I + strength colour - m motion)^-1, with the m that keeps the mean squared motion.

    Both forms have a trace of 1. Of all roots, the symmetric one changes each seed and each slider least.
    """
    precision = torch.eye(len(colour), dtype=colour.dtype) + strength * colour
    narrowed = _inverse_root(precision)
    shares = torch.linalg.eigvalsh(narrowed @ motion @ narrowed).clamp(min=0)
    low, high = 0.0, 1 / float(shares[-1])
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if (shares / (1 - middle * shares)).sum() < 1 else (low, middle)
    return _inverse_root(precision - low * motion)


def _inverse_root(matrix: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return (vectors * values.rsqrt()) @ vectors.T


def _sensitivities(model: Model) -> tuple[Tensor, Tensor]:
    """Quadratic forms of the geometry code: the squared change of the colours, and the squared motion in the middle."""
    generator = model.generator
    moves = generator.directions("geometry").moves
    colour, motion = torch.zeros(2, len(moves), len(moves), dtype=torch.double)
    with progress_bar("measuring poses", _PICTURES) as advance:
        for latent in generator.sample_latents(_PICTURES, torch.Generator().manual_seed(0)).split(1):
            pictures = model.synthesize(torch.cat([latent, latent + moves])).clamp(-1, 1).cpu()
            palettes, (first, *others) = palette(pictures).flatten(1).double(), to_images(pictures)
            changes = palettes[1:] - palettes[0]
            flows = torch.from_numpy(np.stack([dis_flow(first, other, _FLOW_SIZE) for other in others]))
            rim = min(flows.shape[1:3]) // 8
            shifts = flows[:, rim:-rim, rim:-rim].flatten(1).double()
            colour, motion = colour + changes @ changes.T, motion + shifts @ shifts.T
            advance(1)
    return colour, motion
