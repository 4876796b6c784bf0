"""Equations 1 to 7 of Lee et al., *Linearly Controllable GAN*, ECCV 2024, which the paper and quick recipes share."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.models.discriminators.lcgan import Embeddings
from posable.models.generators.lcgan.generator import LCGAN

TEMPERATURE = 0.05


def contrastive_loss(anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Return equation 2, the InfoNCE loss with one negative, for unit embeddings [batch, width]."""
    margin = (anchor * (negative - positive)).sum(dim=1)
    return F.softplus(margin / TEMPERATURE).mean()


def separation_loss(original: Embeddings, other_geometry: Embeddings, other_appearance: Embeddings) -> Tensor:
    """Return the contrastive loss that separates geometry from appearance, summed over both projection heads.

    It is equation 1 when the other pictures are augmentations of real ones, and equation 6 when they are generated
    from codes whose geometry or appearance was resampled.
    """
    geometry = contrastive_loss(original.geometry_blind, other_geometry.geometry_blind, other_appearance.geometry_blind)
    return geometry + contrastive_loss(
        original.appearance_blind, other_appearance.appearance_blind, other_geometry.appearance_blind
    )


def discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Return equation 3, the discriminator's logistic loss, negated so that it is minimised."""
    return F.softplus(-real_logits).mean() + F.softplus(fake_logits).mean()


def r1_penalty(real_logits: Tensor, real_pictures: Tensor) -> Tensor:
    """Return equation 4, the squared gradient of the logit with respect to a real picture."""
    (gradient,) = torch.autograd.grad(real_logits.sum(), real_pictures, create_graph=True)
    return gradient.square().sum(dim=(1, 2, 3)).mean()


def generator_loss(fake_logits: Tensor) -> Tensor:
    """Return equation 5, the generator's non-saturating loss, negated so that it is minimised."""
    return F.softplus(-fake_logits).mean()


def spectral_loss(generator: LCGAN) -> Tensor:
    """Return equation 7, the L1 norm of both mappings' axis lengths."""
    return generator.geometry.lengths.abs().sum() + generator.appearance.lengths.abs().sum()
