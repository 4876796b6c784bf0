"""How a change of the latent moves points of the picture, to first order."""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator

FEATURE_SIZE = 32
_POINTS_AT_ONCE = 8


def geometry_basis(generator: Generator) -> Tensor:
    """[directions, latent_dim]: what one standard deviation along each axis adds, for each geometry slot alone."""
    axes = generator.spread("geometry").axes
    slots = [slot for slot in generator.slots if slot.kind == "geometry"]
    return torch.cat([F.pad(axes, (slot.start, generator.latent_dim - slot.columns.stop)) for slot in slots])


def motion_jacobian(generator: Generator, latent: Tensor, points: Tensor) -> Tensor:
    """[2K, latent_dim]: the motion in x and y of each point [K, 2], in widths, per unit of each latent column."""
    # Callers may well have switched gradients off.
    with torch.inference_mode(False), torch.enable_grad():
        return torch.cat([_jacobian(generator, latent, part.clone()) for part in points.split(_POINTS_AT_ONCE)])


def _jacobian(generator: Generator, latent: Tensor, points: Tensor) -> Tensor:
    """With G the spatial gradient of a patch of features, a change dF of the patch is a motion of -pinv(G) dF.

    Each point and axis gets a copy of the latent, so that one backward pass gives every row.
    """
    size = min(FEATURE_SIZE, generator.resolution)
    copies = latent.repeat(2 * len(points), 1).requires_grad_()
    features = generator.features(copies, size)
    # A 5x5 patch, whose inner 3x3 has central differences.
    line = torch.arange(-2, 3, device=points.device) / size
    around = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1)
    grid = (2 * (points[:, None, None] + around) - 1).clamp(1 / size - 1, 1 - 1 / size)
    patches = F.grid_sample(features[:1].detach().expand(len(points), -1, -1, -1), grid, align_corners=False)
    across = patches[:, :, 1:-1, 2:] - patches[:, :, 1:-1, :-2]
    down = patches[:, :, 2:, 1:-1] - patches[:, :, :-2, 1:-1]
    slope = torch.stack([across.flatten(1), down.flatten(1)], dim=1) * (size / 2)  # [K, 2, values]
    normal = slope @ slope.mT
    # Along an edge the motion cannot be seen; this keeps it small instead of arbitrary.
    floor = 0.01 * normal.diagonal(dim1=1, dim2=2).mean(1) + 1e-12
    readout = -torch.linalg.inv(normal + floor[:, None, None] * torch.eye(2, device=points.device)) @ slope
    inner = F.grid_sample(features, grid[:, 1:-1, 1:-1].repeat_interleave(2, dim=0), align_corners=False)
    (rows,) = torch.autograd.grad((inner.flatten(1) * readout.flatten(0, 1)).sum(), copies)
    return rows
