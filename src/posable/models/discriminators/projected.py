"""The `quick` preset's discriminator: small heads on the pixels and on a frozen network's features."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from posable.core.grid import adaptive_pool
from posable.models.discriminators.lcgan import Embeddings, ProjectionHeads


def _head(inputs: int, layers: Sequence[tuple[int, int]]) -> nn.Sequential:
    """Build a patch discriminator from convolutions given as (width, stride), with a logit for each position."""
    parts: list[nn.Module] = []
    for width, stride in layers:
        convolution = nn.Conv2d(inputs, width, 2 + stride, stride, padding=1)
        parts += [spectral_norm(convolution), nn.GroupNorm(width // 8, width), nn.LeakyReLU(0.2, inplace=True)]
        inputs = width
    return nn.Sequential(*parts, spectral_norm(nn.Conv2d(inputs, 1, 3, padding=1)))


class PatchDiscriminator(nn.Module):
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


class ProjectedDiscriminator(PatchDiscriminator):
    """It also has LC-GAN's projection heads."""

    def __init__(self, feature_widths: Sequence[int]) -> None:
        super().__init__(feature_widths)
        self.squeeze = nn.Conv2d(feature_widths[1], 16, 1)
        self.projections = ProjectionHeads([16 * 8 * 8, 128, 128, 64], lr_multiplier=1.0)

    def embed(self, second_layer: Tensor) -> Embeddings:
        """Embed pictures for the contrastive loss, from the frozen network's second layer."""
        x = F.leaky_relu(self.squeeze(adaptive_pool(second_layer.float(), 8)), 0.2)
        # What all pictures share would make every embedding alike, and the heads slow to leave that state.
        return self.projections(x - x.mean(dim=0))
