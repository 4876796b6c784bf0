"""How a change of the latent moves the picture, to first order.

With G the spatial gradient of a patch of features, a change dF of the patch is a motion of -pinv(G) dF.
Points and motions are x then y, as shares of the picture's longer side.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.analysis.cost import motion_size
from posable.core.generator import Generator
from posable.core.grid import pixel_centres, sides


def motion_jacobian(generator: Generator, latent: Tensor, points: Tensor, size: int) -> Tensor:
    """[2K, latent_dim]: the motion of each point [K, 2] per unit of each latent column."""
    # Callers may well have switched gradients off.
    with torch.inference_mode(False), torch.enable_grad():
        latent = latent.clone().requires_grad_()
        features = generator.features(latent, size)
        patches = _patches(features, points.clone())
        motions = torch.einsum("kav,kv->ka", _readout(patches[0].detach(), features), _inner(patches[0]))
        return torch.cat([torch.autograd.grad(motion, latent, retain_graph=True)[0] for motion in motions.flatten()])


def motion_fields(generator: Generator, latent: Tensor, changes: Tensor, cells: int) -> Tensor:
    """[changes, rows, columns, 2]: what each change does all over the picture, by finite differences."""
    shape = [max(2, round(cells * side / generator.resolution)) for side in generator.shape]
    extent = sides(generator.shape, latent.device) / generator.resolution
    points = ((pixel_centres(shape, latent.device) + 1) / 2 * extent).flatten(1).T
    size = motion_size(generator)
    before = generator.features(latent, size)
    readout = _readout(_patches(before, points)[0], before)
    fields = []
    for part in changes.split(8):
        difference = _patches(generator.features(latent + part, size) - before, points)
        fields.append(torch.einsum("kav,nkv->nka", readout, _inner(difference)))
    return torch.cat(fields).unflatten(1, shape)


def _patches(features: Tensor, points: Tensor) -> Tensor:
    """[N, K, C, side, side] around points [K, 2], with a rim for central differences."""
    side, sizes = 5 if max(features.shape[2:]) <= 32 else 7, sides(features.shape[2:], points.device).flatten()
    line = torch.arange(side, device=points.device) - side // 2
    cells = points[:, None, None] * sizes.max() + torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1)
    grid = (2 * cells / sizes - 1).clamp(1 / sizes - 1, 1 - 1 / sizes).flatten(0, 1).expand(len(features), -1, -1, -1)
    return F.grid_sample(features, grid, align_corners=False).unflatten(2, (-1, side)).transpose(1, 2)


def _inner(patches: Tensor) -> Tensor:
    return patches[..., 1:-1, 1:-1].flatten(-3)


def _readout(patches: Tensor, features: Tensor) -> Tensor:
    """-pinv(G), [K, 2, values], for patches [K, C, side, side] of these features."""
    down, across = torch.gradient(patches, spacing=1 / max(features.shape[2:]), dim=(2, 3))
    slope = torch.stack([_inner(across), _inner(down)], dim=1)
    normal = slope @ slope.mT
    # Along an edge the motion cannot be seen; this keeps it small instead of arbitrary.
    floor = 0.01 * normal.diagonal(dim1=1, dim2=2).mean(1) + 1e-12
    return -torch.linalg.inv(normal + floor[:, None, None] * torch.eye(2, device=patches.device)) @ slope
