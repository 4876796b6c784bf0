"""The quick recipe's own losses, which ask directly for the separation that LC-GAN's equation 6 is after."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import adaptive_pool, pixel_centres, sides
from posable.models.generators.lcgan.generator import LCGAN

_HISTOGRAM_SIZE = 32


def alignment_loss(first: Tensor, second: Tensor) -> Tensor:
    """Return how far the parts of two pictures lie apart, in cells of their feature maps [N, C, h, w].

    Each cell is matched among its neighbours by a soft argmax. Matching both ways cancels the pull towards the middle.
    """
    shape = first.shape[2:]
    cells = (pixel_centres(shape, first.device) * sides(shape, first.device) / 2).flatten(1).T
    a, b = (F.normalize(x - x.mean(2, keepdim=True)) for x in (first.float().flatten(2), second.float().flatten(2)))
    similarity = (a.mT @ b / 0.1).masked_fill(torch.cdist(cells, cells) > 2.5, -torch.inf)
    motion = (similarity.softmax(2) - similarity.mT.softmax(2)) @ cells / 2
    smoothed = F.avg_pool2d(motion.mT.unflatten(2, shape), [min(4, side) for side in shape], stride=2)
    return (smoothed.square().sum(1) + 1e-4).sqrt().mean()


def color_histogram_loss(first: Tensor, second: Tensor) -> Tensor:
    """Return the earth mover's distance between two pictures' values, averaged over the channels."""
    return F.l1_loss(sorted_colors(first), sorted_colors(second))


def gate_loss(generator: LCGAN, directions: Tensor) -> Tensor:
    """Return the mean variance that these orthonormal directions [K, geometry_dim] of the code give a gate."""
    axes = directions @ generator.latent_stats("geometry").axes
    return (generator.gate_weights() @ axes.T).square().sum(1).mean()


def sorted_colors(pictures: Tensor) -> Tensor:
    """Return each channel's values at 32 px in ascending order, [N, C, values], wherever in the picture they lie."""
    return adaptive_pool(pictures, _HISTOGRAM_SIZE).flatten(2).sort().values
