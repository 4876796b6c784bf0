"""Operations on a generator's feature maps [N, C, h, w].

Points are [K, 2], x and then y, in normalised coordinates: fractions of the picture's longer side.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import Shape, pixel_centres, sides

ANTIALIASING = 0.7  # cells: the blur that coarse features need before they are differentiated or shifted
_PROJECTED_CHANNELS = 96


def cell_centres(shape: Shape, device: torch.device) -> Tensor:
    """Return the centre of every cell of a map as points [h * w, 2], row by row."""
    return ((pixel_centres(shape, device) + 1) / 2 * sides(shape, device) / max(shape)).flatten(1).T


def patches_at(features: Tensor, points: Tensor, radius: int) -> Tensor:
    """Return the square patches [N, K, C, side, side] that reach `radius` cells from each point, interpolated."""
    sizes = sides(features.shape[2:], points.device).flatten()
    line = torch.arange(-radius, radius + 1, device=points.device)
    cells = points[:, None, None] * sizes.max() + torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1)
    grid = (2 * cells / sizes - 1).clamp(1 / sizes - 1, 1 - 1 / sizes).flatten(0, 1).expand(len(features), -1, -1, -1)
    return F.grid_sample(features, grid, align_corners=False).unflatten(2, (-1, len(line))).transpose(1, 2)


def gaussian_window(sigma: float, radius: int, device: torch.device) -> Tensor:
    """Return a square Gaussian kernel [side, side] that sums to one. `sigma` and `radius` are in cells."""
    line = torch.exp(-torch.arange(-radius, radius + 1, device=device).square() / (2 * sigma**2))
    return line[:, None] * line / line.sum().square()


def blurred(features: Tensor, sigma: float) -> Tensor:
    """Blur each channel with a 5 by 5 Gaussian, taking the map to be zero beyond its edge."""
    channels = features.shape[1]
    kernel = gaussian_window(sigma, 2, features.device).expand(channels, 1, -1, -1)
    return F.conv2d(features, kernel, padding=2, groups=channels)


def channel_scale(features: Tensor) -> Tensor:
    """Return the factors [C, 1, 1] that give each channel about unit variance, and leave dead channels small."""
    # Two means take a fraction of the time of `std`.
    deviations = (features - features.mean((0, 2, 3), keepdim=True)).square_().mean((0, 2, 3)).sqrt()
    return 1 / (deviations + 0.1 * deviations.mean() + 1e-12)[:, None, None]


def random_projection(features: Tensor) -> Tensor:
    """Return a 1 by 1 kernel that mixes the standardised channels into fewer, which show the same motion."""
    random = torch.randn(_PROJECTED_CHANNELS, features.shape[1], 1, 1, generator=torch.Generator().manual_seed(0))
    return random.to(features) * channel_scale(features)
