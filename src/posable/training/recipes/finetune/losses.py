"""A loss that matches the statistics of generated pictures to those of real ones, with no discriminator."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.encoder import View
from posable.core.transfer import upload

_SLICES = 32
_PATCH = 5
_PATCH_STRIDE = 3  # odd, so that the patches begin at every place in a wavelet's cell
_LEAST_VARIANCE = 1e-3


def statistics_loss(real: View, fake: View, random: torch.Generator) -> Tensor:
    """Sum the sliced Wasserstein distances of the colours, of patches of fine detail, and of each layer of features."""
    pairs = zip(_maps(real), _maps(fake), strict=True)
    return torch.stack([sliced_wasserstein(*pair, random) for pair in pairs]).sum()


def sliced_wasserstein(real: Tensor, fake: Tensor, random: torch.Generator) -> Tensor:
    """Return the sliced Wasserstein distance between the vectors in two batches of maps (Heitz et al., CVPR 2021).

    It is squared, and in units of the real vectors' variance.
    """
    channels = real.shape[1]
    directions = upload(F.normalize(torch.randn(min(_SLICES, 2 * channels), channels, generator=random)), real.device)
    wanted, drawn = ((directions @ maps.float().transpose(0, 1).flatten(1)).sort().values for maps in (real, fake))
    return F.mse_loss(drawn, wanted) / (wanted.var(1).mean() + _LEAST_VARIANCE)


def _maps(view: View) -> list[Tensor]:
    # Fine stripes fool the frozen network, and only the patches show them.
    detail = view.pictures[:, :, 1:-1, 1:-1] - F.avg_pool2d(view.pictures, 3, stride=1)
    return [F.avg_pool2d(view.pictures, 2), F.unfold(detail, _PATCH, stride=_PATCH_STRIDE), *view.features]
