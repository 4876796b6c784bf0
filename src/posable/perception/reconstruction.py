"""The reconstruction loss that the warm start, the encoder and photo inversion share."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

PIXEL_WEIGHT = 3.0
FEATURE_WEIGHTS = (4.0, 2.0, 1.0)  # of ResNet-18's layers 1 to 3


def reconstruction_loss(
    output: tuple[Tensor, Sequence[Tensor]],
    target: tuple[Tensor, Sequence[Tensor]],
    pixel_weight: float = PIXEL_WEIGHT,
    feature_weights: Sequence[float] = FEATURE_WEIGHTS,
) -> Tensor:
    """Return the weighted sum of the L1 distance between pixels and a perceptual distance between features.

    Each side is a batch of pictures with its feature maps, such as a `View`. Only as many layers are compared as there
    are `feature_weights`. A layer's distance is LPIPS's without its learned channel weights: the squared distance
    between unit-length feature vectors, averaged over positions.
    """
    pictures, features = output
    target_pictures, target_features = target
    distances = [
        weight * (_unit_length(features[layer]) - _unit_length(target_features[layer])).square().sum(dim=1).mean()
        for layer, weight in enumerate(feature_weights)
    ]
    return pixel_weight * F.l1_loss(pictures, target_pictures) + torch.stack(distances).sum()


def _unit_length(features: Tensor) -> Tensor:
    return F.normalize(features.float(), eps=1e-3)
