"""Dense flow between the pictures of two latents, from the generator's features along the way between them.

Optical flow between the two pictures alone loses a large motion, such as a turn, and is blind in dark or plain areas.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import pixel_centres, sides
from posable.pose.feature_maps import ANTIALIASING, blurred, random_projection

_SMOOTHNESS = 0.6  # against the features' mean squared gradient
_ITERATIONS = 40
_WINDOW = 1.0  # cells


@torch.no_grad()
def chained_flow(features: Callable[[Tensor], Tensor], start: Tensor, end: Tensor, steps: int) -> Tensor:
    """Return the flow [h, w, 2] from the picture of `start` to that of `end`, in normalised coordinates, on the CPU.

    `features` gives a latent's map [1, C, h, w]. Each step should move things by about one cell of it, or less.
    """
    first = features(start).float()
    projection = random_projection(first)

    def reduced(maps: Tensor) -> Tensor:
        return blurred(F.conv2d(maps.float(), projection), ANTIALIASING).contiguous()

    before = reduced(first)
    total = torch.zeros_like(before[:, :2])
    step = total
    for index in range(1, steps + 1):
        after = reduced(features(start.lerp(end, index / steps)))
        # Each step is much like the one before, so only its correction needs to be small.
        for _ in range(1 if index > 1 else 2):
            step = _horn_schunck(before, _warped(after, step), step)
        total = total + _warped(step, total)
        before = after
    return (total[0].permute(1, 2, 0) / max(total.shape[2:])).nan_to_num(0, 0, 0).contiguous().cpu()


def dense_motion(features: Tensor) -> Callable[[Tensor], Tensor]:
    """Return the linear map from changes [N, C, h, w] of these features [1, C, h, w] to motion fields [N, 2, h, w].

    By Lucas and Kanade, a change dF of a patch whose spatial gradient is G is a motion of -pinv(G) dF.
    """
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


def _warped(maps: Tensor, flow: Tensor) -> Tensor:
    """Read maps [1, C, h, w] where a flow [1, 2, h, w], in cells, leads."""
    shape = maps.shape[2:]
    grid = pixel_centres(shape, maps.device) + 2 * flow / sides(shape, maps.device)
    return F.grid_sample(maps, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)


def _horn_schunck(before: Tensor, after: Tensor, flow: Tensor) -> Tensor:
    """Refine a flow, by which `after` was warped, by the method of Horn and Schunck over all channels."""
    down, across = torch.gradient((before + after) / 2, dim=(2, 3))
    slopes = torch.cat([across, down])
    normal = torch.stack([(slope * slopes).sum(1) for slope in slopes])
    weight = 2 / (normal[0, 0] + normal[1, 1]).mean().clamp(min=1e-20)

    def apply(field: Tensor) -> Tensor:
        return weight * (normal * field).sum(1)[None]

    def system(field: Tensor) -> Tensor:
        padded = F.pad(field, (1, 1, 1, 1), "replicate")
        around = padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1] + padded[..., 1:-1, :-2] + padded[..., 1:-1, 2:]
        return apply(field) + _SMOOTHNESS * (4 * field - around)

    residual = apply(flow) - weight * (slopes * (after - before)).sum(1)[None] - system(flow)
    direction = residual
    for _ in range(_ITERATIONS):  # conjugate gradients
        image = system(direction)
        energy = residual.square().sum().clamp(min=1e-30)
        length = energy / (direction * image).sum().clamp(min=1e-30)
        flow = flow + length * direction
        residual = residual - length * image
        direction = residual + residual.square().sum() / energy * direction
    return flow
