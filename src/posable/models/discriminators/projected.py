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


def _fine_heads(feature_width: int) -> list[nn.Sequential]:
    return [_head(3, [(16, 2), (32, 2), (64, 2)]), _head(feature_width, [(64, 2), (64, 1)])]


def _logits(heads: nn.ModuleList, pictures: Tensor, features: Sequence[Tensor]) -> list[Tensor]:
    return [head(x).float() for head, x in zip(heads, [pictures, *features], strict=True)]


class DetailDiscriminator(nn.Module):
    """It judges only fine detail, from the pixels and the frozen network's first layer."""

    def __init__(self, feature_width: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(_fine_heads(feature_width))

    def logits(self, pictures: Tensor, features: Sequence[Tensor]) -> list[Tensor]:
        """Score pictures as real or fake, with one map of logits [N, 1, h, w] for each head."""
        return _logits(self.heads, pictures, features)


class ProjectedDiscriminator(nn.Module):
    def __init__(self, feature_widths: Sequence[int]) -> None:
        super().__init__()
        first, *deeper = feature_widths
        self.heads = nn.ModuleList([*_fine_heads(first), *(_head(width, [(64, 1), (64, 2)]) for width in deeper)])
        self.squeeze = nn.Conv2d(feature_widths[1], 16, 1)
        self.projections = ProjectionHeads([16 * 8 * 8, 128, 128, 64], lr_multiplier=1.0)

    def logits(self, pictures: Tensor, features: Sequence[Tensor]) -> list[Tensor]:
        """Score pictures as real or fake, with one map of logits [N, 1, h, w] for each head."""
        return _logits(self.heads, pictures, features)

    def embed(self, second_layer: Tensor) -> Embeddings:
        """Embed pictures for the contrastive loss, from the frozen network's second layer."""
        x = F.leaky_relu(self.squeeze(adaptive_pool(second_layer.float(), 8)), 0.2)
        # What all pictures share would make every embedding alike, and the heads slow to leave that state.
        return self.projections(x - x.mean(dim=0))
