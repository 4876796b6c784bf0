"""Dense flows [..., 2, h, w] on the CPU. They and points [K, 2] are x and then y, as fractions of the longer side."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.grid import Shape
from posable.pose.feature_maps import cell_centres

GRID = 64  # cells along the longer side

_OCTAVES = 4
_FINER_WEIGHT = 0.2


def grid_shape(picture: Shape) -> Shape:
    """Return the shape of the flows of pictures of this shape."""
    rows, columns = (max(2, round(GRID * side / max(picture))) for side in picture)
    return rows, columns


def places_of(flow: Tensor) -> Tensor:
    """Return the centres [h * w, 2] of a flow's cells."""
    return _centres(flow.shape[-2], flow.shape[-1])


@cache
@torch.inference_mode(False)
def _centres(height: int, width: int) -> Tensor:
    return cell_centres((height, width), torch.device("cpu"))


def as_points(flows: Tensor) -> Tensor:
    """Return flows as the moves [..., h * w, 2] of their cells."""
    return flows.flatten(-2).mT


def as_flow(moves: Tensor, like: Tensor) -> Tensor:
    """Return the moves [..., h * w, 2] of all cells as flows of the shape of another."""
    return moves.mT.unflatten(-1, like.shape[-2:])


def resized(maps: Tensor, shape: Shape | torch.Size) -> Tensor:
    """Interpolate maps [..., h, w] to another shape."""
    return F.interpolate(maps.reshape(1, -1, *maps.shape[-2:]), shape, mode="bilinear").view(*maps.shape[:-2], *shape)


def read(flows: Tensor, points: Tensor) -> Tensor:
    """Return the flows at points, as [..., K, 2]. Beyond the edge, the edge is repeated."""
    height, width = flows.shape[-2:]
    grid = 2 * points * max(height, width) / points.new_tensor([width, height]) - 1
    values = F.grid_sample(flows.reshape(1, -1, height, width), grid[None, None], "bilinear", "border", False)
    return values.view(*flows.shape[:-2], len(points)).mT


def composed(first: Tensor, then: Tensor) -> Tensor:
    """Return the flow that follows one flow, and then another from where that leads."""
    return first + as_flow(read(then, places_of(first) + as_points(first)), first)


def relative(flow: Tensor, then: Tensor) -> Tensor:
    """Return the flow that, followed by `then`, comes to `flow`. It undoes `composed`, by fixed-point iteration."""
    first = flow - then
    for _ in range(4 * bool(then.any())):
        first = first + 0.7 * (flow - composed(first, then))  # damped, so that it settles under a large turn
    return first


def origins(flow: Tensor, ends: Tensor) -> Tensor:
    """Return the points that a flow takes to these, by Newton's method from the nearest cells."""
    cells = places_of(flow)
    points = cells[torch.cdist(ends, cells + as_points(flow)).argmin(1)]
    slopes = read(gradient_of(flow), points).permute(1, 2, 0) + torch.eye(2)
    inverse = torch.linalg.pinv(slopes, atol=0.1)
    for _ in range(3):
        points = points + (inverse @ (ends - points - read(flow, points))[..., None])[..., 0]
    return points


def gradient_of(flow: Tensor) -> Tensor:
    """Return a flow's slopes [2, 2, h, w], along x and then along y."""
    down, across = torch.gradient(flow, spacing=1 / max(flow.shape[-2:]), dim=(-2, -1))
    return torch.stack([across, down])


def similarities(points: Tensor) -> Tensor:
    """Return the moves [4, K, 2] of points under a unit shift in x and y, growth, and an anticlockwise turn."""
    x, y = points.unbind(1)
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    return torch.stack([torch.stack(pair, dim=1) for pair in [(one, zero), (zero, one), (x, y), (y, -x)]])


def similarity_flow(amounts: Tensor, like: Tensor) -> Tensor:
    """Return the forward flows of some amounts [..., 4] of `similarities`."""
    return as_flow(torch.tensordot(amounts, similarities(places_of(like)), 1), like)


def undoing(similarity: Tensor, like: Tensor) -> Tensor:
    """Return the backward flow that moves a picture by some amounts [4] of `similarities`."""
    growth, turn = similarity[2:].tolist()
    places = places_of(like)
    inverse = torch.linalg.pinv(torch.tensor([[1 + growth, -turn], [turn, 1 + growth]]))
    return as_flow((places - similarity[:2]) @ inverse - places, like)


def about(centre: Tensor, similarity: Tensor) -> Tensor:
    """Convert the amounts [4] of `similarities` about a centre to those about the origin."""
    return similarity - F.pad(similarity[2:] @ similarities(centre[None])[2:, 0], (0, 2))


def fit_similarity(points: Tensor, moves: Tensor, weights: Tensor) -> Tensor:
    """Return the amounts [..., 4] of `similarities` that come nearest to moves [..., K, 2], under weights [K]."""
    basis = similarities(points)
    weighted = (basis * weights[:, None]).flatten(1)
    return moves.flatten(-2) @ weighted.T @ torch.linalg.pinv(weighted @ basis.flatten(1).T)


def fit_similarities(flows: Tensor, weights: Tensor) -> Tensor:
    """Fit a similarity to each flow, under weights [h, w]."""
    return fit_similarity(places_of(flows), as_points(flows), weights.flatten())


def relief_of(flows: Tensor, weights: Tensor) -> Tensor:
    """Return what is left of flows without the shift, growth and turn that they give the weighted area."""
    return flows - similarity_flow(fit_similarities(flows, weights), flows)


def kernel(points: Tensor, others: Tensor, width: float) -> Tensor:
    """Return the covariance of a smooth warp. Its finer scales let points that are close together part company."""
    squares = torch.cdist(points, others).square() / (2 * width**2)
    weights = [_FINER_WEIGHT**octave for octave in range(_OCTAVES)]
    parts = [weight * torch.exp(-(squares * 4**octave).clamp(max=30)) for octave, weight in enumerate(weights)]
    return torch.stack(parts).sum(0) / sum(weights)
