"""LC-GAN's losses, by equation number, and those that the `quick` preset adds."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import pixel_centres
from posable.models.discriminators.lcgan import Embeddings
from posable.models.generators.lcgan.generator import LCGAN

TEMPERATURE = 0.05
_PALETTE_SIZE = 32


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


def slip(first: Tensor, second: Tensor) -> Tensor:
    """How far the parts of two pictures lie apart, in cells of their feature maps [N, C, size, size].

    Each cell is softly matched among its neighbours. Matching both ways cancels the pull towards the middle.
    """
    size = first.shape[-1]
    cells = (pixel_centres((size, size), first.device) * (size / 2)).flatten(1).T
    a, b = (F.normalize(x - x.mean(2, keepdim=True)) for x in (first.float().flatten(2), second.float().flatten(2)))
    likeness = (a.mT @ b / 0.1).masked_fill(torch.cdist(cells, cells) > 2.5, -torch.inf)
    motion = (likeness.softmax(2) - likeness.mT.softmax(2)) @ cells / 2
    smoothed = F.avg_pool2d(motion.mT.unflatten(2, (size, size)), 4, stride=2)
    return (smoothed.square().sum(1) + 1e-4).sqrt().mean()


def palette(pictures: Tensor) -> Tensor:
    """[N, C, values]: each channel's values in order, wherever in the picture they lie."""
    return F.adaptive_avg_pool2d(pictures, _PALETTE_SIZE).flatten(2).sort().values


def tint(first: Tensor, second: Tensor) -> Tensor:
    """The earth mover's distance between two pictures' values in each channel."""
    return F.l1_loss(palette(first), palette(second))
