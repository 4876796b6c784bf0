"""The `quick` preset's discriminator: small heads on the pixels and on a frozen network's features."""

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
    """It has a head on the pixels, and one on each of the frozen network's first layers, whose widths are given."""

    def __init__(self, feature_widths: Sequence[int]) -> None:
        super().__init__()
        first, *deeper = feature_widths
        self.heads = nn.ModuleList(
            [
                _head(3, [(16, 2), (32, 2), (64, 2)]),
                _head(first, [(64, 2), (64, 1)]),
                *(_head(width, [(64, 1), (64, 2)]) for width in deeper),
            ]
        )

    def logits(self, pictures: Tensor, features: Sequence[Tensor]) -> list[Tensor]:
        """Score pictures as real or fake, with one map of logits [N, 1, h, w] for each head."""
        return [head(x).float() for head, x in zip(self.heads, [pictures, *features], strict=True)]
