"""The inverse Haar wavelet transform, by which MobileStyleGAN doubles a map's size."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.models.ops.bands import suits_bands
from posable.models.ops.channels import scale_channels

# A row for each pixel of a 2x2 cell, in reading order. A column for each band: low, vertical, horizontal, diagonal.
_SYNTHESIS = ((0.5, 0.5, 0.5, 0.5), (0.5, 0.5, -0.5, -0.5), (0.5, -0.5, 0.5, -0.5), (0.5, -0.5, -0.5, 0.5))
_MOST_CONVOLVED = 256  # channels; the convolution's cost grows with their square


def inverse_haar(x: Tensor, scale: Tensor | None = None) -> Tensor:
    """Turn the coefficients [N, 4C, H, W], times any scale [N, 4C], into a channels-last map [N, C, 2H, 2W].

    The first C channels are the low band. The others, viewed as [C, 3], are each channel's three high bands.
    """
    count, _, height, width = x.shape
    channels = x.shape[1] // 4
    if scale is None:
        bands = torch.cat(_subbands(x))
    elif suits_bands(x, scale):
        # Scaling and reordering in one pass, which has no gradient.
        bands = x.new_empty(4, count, height, width, channels)
        factors = _subbands(scale.to(x.dtype)[:, :, None, None])
        for part, factor, result in zip(_subbands(x), factors, bands.split([1, 3]), strict=True):
            torch.mul(part, factor, out=result)
    else:
        bands = torch.cat(_subbands(scale_channels(x, scale)))
    cells = (x.new_tensor(_SYNTHESIS) @ bands.flatten(1)).view(2, 2, count, height, width, channels)
    return cells.permute(2, 3, 0, 4, 1, 5).reshape(count, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


def scaled_inverse_haar(scale: Tensor, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Return `inverse_haar` with one picture's scale [1, 4C], as a function of its bands.

    In bfloat16 a processor multiplies matrices far faster than it reorders numbers, so there a narrow map goes through
    the transposed convolution that has the same response.
    """
    channels = scale.shape[1]
    if dtype == torch.float32 or channels > _MOST_CONVOLVED or scale.requires_grad:
        return partial(inverse_haar, scale=scale)
    kernel = inverse_haar(torch.diag(scale[0])[:, :, None, None]).to(dtype)
    return partial(F.conv_transpose2d, weight=kernel, stride=2)


def _subbands(x: Tensor) -> list[Tensor]:
    """View the coefficients as the low band [1, N, H, W, C] and the high bands [3, N, H, W, C]."""
    channels = x.shape[1] // 4
    low, high = x.permute(0, 2, 3, 1).split([channels, 3 * channels], dim=3)
    return [low[None], high.unflatten(3, (channels, 3)).movedim(4, 0)]
