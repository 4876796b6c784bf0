"""A projected discriminator (Sauer et al., NeurIPS 2021): small heads on a frozen network's features."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm


def _head(inputs: int, layers: Sequence[tuple[int, int]]) -> nn.Sequential:
    """Build a patch discriminator from convolutions given as (width, stride), with a logit for each position."""
    parts: list[nn.Module] = []
    for width, stride in layers:
        convolution = nn.Conv2d(inputs, width, 2 + stride, stride, padding=1)
        parts += [convolution, nn.GroupNorm(width // 8, width), nn.LeakyReLU(0.2, inplace=True)]
        inputs = width
    # Only this layer's scale counts, as a group norm follows each of the others.
    return nn.Sequential(*parts, spectral_norm(nn.Conv2d(inputs, 1, 3, padding=1)))


class ProjectedDiscriminator(nn.Module):
    """It has a head on each of the frozen network's first layers, whose widths are given, and may have one on pixels.

    A head is named by its layer's number, and the pixels are layer 0.
    """

    def __init__(self, feature_widths: Sequence[int], *, on_pixels: bool = False) -> None:
        super().__init__()
        self.heads = nn.ModuleDict({"0": _head(3, [(16, 2), (32, 2), (64, 2)])} if on_pixels else {})
        for layer, width in enumerate(feature_widths, 1):
            self.heads[str(layer)] = _head(width, [(64, 2), (64, 1)] if layer == 1 else [(64, 1), (64, 2)])

    def logits(self, layers: Sequence[Tensor]) -> list[Tensor]:
        """Score pictures as real or fake. Each head reads its layer, and gives a map of logits [N, 1, h, w]."""
        return [head(x).float() for head, x in zip(self.heads.values(), layers, strict=True)]
