"""The inverse Haar wavelet transform, by which MobileStyleGAN doubles a map's size."""

import torch
from torch import Tensor


def inverse_haar(x: Tensor) -> Tensor:
    """Turn the coefficients [N, 4C, H, W] into a map [N, C, 2H, 2W].

    The first C channels are the low band. The others, viewed as [C, 3], are each channel's three high bands.
    """
    channels = x.shape[1] // 4
    pixels = x.permute(0, 2, 3, 1) / 2
    low = pixels[..., :channels]
    down, across, diagonal = pixels[..., channels:].unflatten(3, (channels, 3)).unbind(4)
    halves = [(low + down, across + diagonal), (low - down, across - diagonal)]
    rows = [torch.stack([mean + step, mean - step], dim=3) for mean, step in halves]
    return torch.stack(rows, dim=2).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
