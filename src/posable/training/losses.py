"""LC-GAN's losses, by equation number, and the reconstruction loss of the `quick` preset."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.models.discriminator import Embeddings
from posable.models.lcgan.generator import LCGAN

TEMPERATURE = 0.05


def contrast(anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Equation 2, on unit embeddings [batch, width]."""
    margin = (anchor * (negative - positive)).sum(dim=1)
    return F.softplus(margin / TEMPERATURE).mean()


def separation(original: Embeddings, other_geometry: Embeddings, other_appearance: Embeddings) -> Tensor:
    """Equation 1 when the changes are augmentations, and equation 6 when they are resampled codes."""
    return contrast(original.geometry_blind, other_geometry.geometry_blind, other_appearance.geometry_blind) + contrast(
        original.appearance_blind, other_appearance.appearance_blind, other_geometry.appearance_blind
    )


def discriminator_adversarial(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Equation 3, negated so that it is minimised."""
    return F.softplus(-real_logits).mean() + F.softplus(fake_logits).mean()


def r1(real_logits: Tensor, real_pictures: Tensor) -> Tensor:
    """Equation 4: the squared gradient of the logit with respect to a real picture."""
    (gradient,) = torch.autograd.grad(real_logits.sum(), real_pictures, create_graph=True)
    return gradient.square().sum(dim=(1, 2, 3)).mean()


def generator_adversarial(fake_logits: Tensor) -> Tensor:
    """Equation 5, negated so that it is minimised."""
    return F.softplus(-fake_logits).mean()


def spectral(generator: LCGAN) -> Tensor:
    """Equation 7: the L1 norm of both mappings' axis lengths."""
    return generator.geometry.lengths.abs().sum() + generator.appearance.lengths.abs().sum()


def feature_distance(ours: Sequence[Tensor], theirs: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    """The squared distance between channel-normalised feature maps, averaged over positions."""
    distances = [
        weight * (F.normalize(a.float(), eps=1e-3) - F.normalize(b.float(), eps=1e-3)).square().sum(dim=1).mean()
        for a, b, weight in zip(ours, theirs, weights, strict=True)
    ]
    return torch.stack(distances).sum()
