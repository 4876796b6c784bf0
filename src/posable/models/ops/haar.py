"""The inverse Haar wavelet transform, by which MobileStyleGAN doubles a map's size."""

import torch
from torch import Tensor

# A row for each pixel of a 2x2 cell, in reading order. A column for each band: low, vertical, horizontal, diagonal.
_SYNTHESIS = ((0.5, 0.5, 0.5, 0.5), (0.5, 0.5, -0.5, -0.5), (0.5, -0.5, 0.5, -0.5), (0.5, -0.5, -0.5, 0.5))


def inverse_haar(x: Tensor) -> Tensor:
    """Turn the coefficients [N, 4C, H, W] into a map [N, C, 2H, 2W], laid out channels-last.

    The first C channels are the low band. The others, viewed as [C, 3], are each channel's three high bands.
    """
    count, _, height, width = x.shape
    channels = x.shape[1] // 4
    low, high = x.permute(0, 2, 3, 1).split([channels, 3 * channels], dim=3)
    bands = torch.cat([low[None], high.unflatten(3, (channels, 3)).movedim(4, 0)]).flatten(1)
    cells = (x.new_tensor(_SYNTHESIS) @ bands).view(2, 2, count, height, width, channels)
    return cells.permute(2, 3, 0, 4, 1, 5).reshape(count, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)
