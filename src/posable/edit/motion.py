"""How a change of the latent moves the picture, to first order.

With G the spatial gradient of a patch of features, a change dF of the patch is a motion of -pinv(G) dF.
Motions are x then y, as shares of the width.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.grid import pixel_centres
from posable.edit.caching import once_per_generator

FEATURE_SIZE = 32
_POINTS_AT_ONCE = 8
_PATCH = 5
_CELLS = 8  # a side of the grid on which stretching is measured
_STIFFNESS = 1000.0


@once_per_generator
def drag_basis(generator: Generator) -> Tensor:
    """[directions, latent_dim]: changes of the geometry slots that all cost the same.

    The cost of a change is its squared length in standard deviations, plus how much it stretches the picture. So the
    cheapest way to move a point takes its surroundings along, instead of melting them.
    """
    axes = generator.spread("geometry").axes
    slots = [slot for slot in generator.slots if slot.kind == "geometry"]
    whitened = torch.cat([F.pad(axes, (slot.start, generator.latent_dim - slot.columns.stop)) for slot in slots])
    strain = _strain(_motion_fields(generator, whitened)).cpu().double()
    extra_costs, directions = torch.linalg.eigh(_STIFFNESS * strain @ strain.T / strain.shape[1])
    return (directions * (1 + extra_costs).rsqrt()).T.float().to(generator.device) @ whitened


def motion_jacobian(generator: Generator, latent: Tensor, points: Tensor) -> Tensor:
    """[2K, latent_dim]: the motion of each point [K, 2] per unit of each latent column."""
    # Callers may well have switched gradients off.
    with torch.inference_mode(False), torch.enable_grad():
        return torch.cat([_jacobian(generator, latent, part.clone()) for part in points.split(_POINTS_AT_ONCE)])


def _jacobian(generator: Generator, latent: Tensor, points: Tensor) -> Tensor:
    """Each point and axis gets a copy of the latent, so that one backward pass gives every row."""
    copies = latent.repeat(2 * len(points), 1).requires_grad_()
    features = _features(generator, copies)
    patches = _patches(features[:1].detach(), points[None])[0]
    changing = _patches(features, points.repeat_interleave(2, dim=0)[:, None])[:, 0]
    readout = _readout(patches, features.shape[-1]).flatten(0, 1)
    (rows,) = torch.autograd.grad((_inner(changing) * readout).sum(), copies)
    return rows


def _motion_fields(generator: Generator, changes: Tensor) -> Tensor:
    """[changes, rows, columns, 2]: what each change does to the average picture, by finite differences."""
    cells = (pixel_centres((_CELLS, _CELLS), changes.device).flatten(1).T[None] + 1) / 2
    mean = generator.mean_latent()
    before = _features(generator, mean)
    readout = _readout(_patches(before, cells)[0], before.shape[-1])
    fields = []
    for part in changes.split(8):
        difference = _patches(_features(generator, mean + part) - before, cells.expand(len(part), -1, -1))
        fields.append(torch.einsum("kav,nkv->nka", readout, _inner(difference)))
    return torch.cat(fields).view(-1, _CELLS, _CELLS, 2)


def _strain(fields: Tensor) -> Tensor:
    """Stretch along each axis and shear, at every cell. Shifting and turning have none."""
    down, across = torch.gradient(fields, spacing=1 / _CELLS, dim=(1, 2))
    return torch.stack([across[..., 0], down[..., 1], (across[..., 1] + down[..., 0]) / 2**0.5], dim=1).flatten(1)


def _features(generator: Generator, latent: Tensor) -> Tensor:
    return generator.features(latent, min(FEATURE_SIZE, generator.resolution))


def _patches(features: Tensor, points: Tensor) -> Tensor:
    """[N, K, C, side, side] around points [N, K, 2], with a rim for central differences."""
    size, side = features.shape[-1], _PATCH + 2
    line = (torch.arange(side, device=points.device) - side // 2) / size
    around = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1)
    grid = (2 * (points[:, :, None, None] + around) - 1).clamp(1 / size - 1, 1 - 1 / size)
    return F.grid_sample(features, grid.flatten(1, 2), align_corners=False).unflatten(2, (-1, side)).transpose(1, 2)


def _inner(patches: Tensor) -> Tensor:
    return patches[..., 1:-1, 1:-1].flatten(-3)


def _readout(patches: Tensor, size: int) -> Tensor:
    """-pinv(G), [K, 2, values], for patches [K, C, side, side] of a map of this size."""
    down, across = torch.gradient(patches, spacing=1 / size, dim=(2, 3))
    slope = torch.stack([_inner(across), _inner(down)], dim=1)
    normal = slope @ slope.mT
    # Along an edge the motion cannot be seen; this keeps it small instead of arbitrary.
    floor = 0.01 * normal.diagonal(dim1=1, dim2=2).mean(1) + 1e-12
    return -torch.linalg.inv(normal + floor[:, None, None] * torch.eye(2, device=patches.device)) @ slope
