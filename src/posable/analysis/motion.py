"""How a change of the latent moves the picture, to first order, by the method of Lucas and Kanade on features.

With G the spatial gradient of a patch of features, a change dF of the patch is a motion of -pinv(G) dF.
Points and motions are x and then y, in normalised coordinates.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from posable.analysis.cost import motion_size
from posable.analysis.feature_maps import ANTIALIASING, FeatureBand, blurred, cell_centres, channel_scale, patches_at
from posable.core.generator import Generator

FIRST_ORDER_GAIN = 1.4  # a StyleGAN's points go about this much further than its coarse features say to first order
_WINDOW = 1.0  # cells


def motion_jacobian(
    generator: Generator,
    latent: Tensor,
    points: Tensor,
    size: int,
    *,
    radius: int | None = None,
    weights: Tensor | None = None,
) -> Tensor:
    """Return the motion [2K, latent_dim] of each point [K, 2] per unit of each latent column, by backpropagation.

    With a `radius`, each patch reaches that many cells from its point, and its channels are standardised. With
    `weights` [K, 2], the result has one row, for the weighted sum of the motions.
    """
    # Callers may well have switched gradients off.
    with torch.inference_mode(False), torch.enable_grad():
        latent = latent.clone().requires_grad_()
        if radius is None:
            band = FeatureBand.whole(generator.features(latent, size))
            patches = _rimmed_patches(band.rows, points.clone())[0]
        else:
            band = FeatureBand.around(generator, latent, size, points, radius + 1)
            patches = band.patches(points.clone(), radius + 1)[0] * channel_scale(band.rows.detach())
        motions = torch.einsum("kav,kv->ka", _readout(patches.detach(), band.side), _inner(patches))
        if weights is not None:
            motions = (motions * weights.clone()).sum()
        return torch.cat([torch.autograd.grad(motion, latent, retain_graph=True)[0] for motion in motions.flatten()])


def motion_fields(generator: Generator, latent: Tensor, changes: Tensor, cells: int) -> Tensor:
    """Return the motion [changes, rows, columns, 2] that each change causes on a grid, by finite differences."""
    rows, columns = (max(2, round(cells * side / generator.resolution)) for side in generator.shape)
    extent = latent.new_tensor(generator.shape[::-1]) / generator.resolution
    points = cell_centres((rows, columns), latent.device) * max(rows, columns) / latent.new_tensor([columns, rows])
    points = points * extent
    size = motion_size(generator)
    before = generator.features(latent, size)
    readout = _readout(_rimmed_patches(before, points)[0], max(before.shape[2:]))
    fields = []
    for part in changes.split(8):
        difference = _rimmed_patches(generator.features(latent + part, size) - before, points)
        fields.append(torch.einsum("kav,nkv->nka", readout, _inner(difference)))
    return torch.cat(fields).unflatten(1, (rows, columns))


def dense_motion(features: Tensor) -> Callable[[Tensor], Tensor]:
    """Return the linear map from changes [N, C, h, w] of these features [1, C, h, w] to motion fields [N, 2, h, w]."""
    down, across = torch.gradient(blurred(features, ANTIALIASING), spacing=1 / max(features.shape[2:]), dim=(2, 3))
    slopes = across, down
    normal = blurred(torch.stack([torch.cat([(a * b).sum(1) for a in slopes]) for b in slopes]), _WINDOW)
    normal = normal.permute(2, 3, 0, 1)
    floor = 0.1 * normal.diagonal(dim1=2, dim2=3).mean() + 1e-12
    inverse = torch.linalg.inv_ex(normal + floor * torch.eye(2, device=features.device)).inverse

    def motion(changes: Tensor) -> Tensor:
        smooth = blurred(changes, ANTIALIASING)
        along_slopes = blurred(torch.stack([(smooth * slope).sum(1) for slope in slopes], dim=1), _WINDOW)
        return -torch.einsum("hwab,nbhw->nahw", inverse, along_slopes)

    return motion


def _rimmed_patches(features: Tensor, points: Tensor) -> Tensor:
    """Return patches [N, K, C, side, side] around the points, with a rim of one cell for central differences."""
    return patches_at(features, points, 2 if max(features.shape[2:]) <= 32 else 3)


def _inner(patches: Tensor) -> Tensor:
    return patches[..., 1:-1, 1:-1].flatten(-3)


def _readout(patches: Tensor, side: int) -> Tensor:
    """Return -pinv(G), as [K, 2, values], for patches [K, C, side, side] of a map whose longer side is `side` cells."""
    down, across = torch.gradient(patches, spacing=1 / side, dim=(2, 3))
    slope = torch.stack([_inner(across), _inner(down)], dim=1)
    normal = slope @ slope.mT
    # Along an edge the motion cannot be seen; this keeps it small instead of arbitrary.
    floor = 0.01 * normal.diagonal(dim1=1, dim2=2).mean(1) + 1e-12
    return -torch.linalg.inv(normal + floor[:, None, None] * torch.eye(2, device=patches.device)) @ slope
