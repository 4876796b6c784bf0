"""Undoing what a local drag changed far from its points, by a further change of the latent."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from posable.analysis.cost import COARSE_SIZE
from posable.analysis.feature_maps import cell_centres
from posable.analysis.pose_space import PoseSpace
from posable.core.generator import Generator

_FIRST_STEP = 2.0
_LEAST_REACH = 0.04  # of the picture
_POINT_WEIGHT = 20.0
_SUBJECT_WEIGHT = 3.0  # what lies near the points is probably the subject, whose changes matter more
_SUBJECT_REACH = 0.2
_PIXEL_WEIGHT = 4.0
_PRIOR_WEIGHT = 1e-5


def restoring_offsets(
    generator: Generator, space: PoseSpace, old: Tensor, after: Tensor, places: Tensor, reach: float, steps: int
) -> Iterator[Tensor]:
    """Yield ever better offsets from the latent `after`, which keep it within `reach` of `places` and restore the rest.

    The target is a blend of its coarse features with the `old` ones [C, h, w]. It is fitted by L-BFGS, preconditioned
    by the local prior of the pose space, which is close to the Hessian.
    """
    distances = torch.cdist(cell_centres((old.shape[1], old.shape[2]), old.device), places).amin(1)
    reach = max(reach, _LEAST_REACH)
    kept = torch.exp(-((distances / reach) ** 4))[:, None]
    target: Tensor | None = None
    weights = 1 + _POINT_WEIGHT * torch.exp(-((2 * distances / reach) ** 2))
    weights += _SUBJECT_WEIGHT * torch.exp(-((distances / _SUBJECT_REACH) ** 2))
    channel_weights = space.measurement.scale.flatten().square() / len(old)

    def loss(amounts: Tensor) -> Tensor:
        nonlocal target
        features = generator.features(after + space.change(space.local_offsets(amounts[None])), COARSE_SIZE)
        cells = features.permute(0, 2, 3, 1).flatten(0, 2)
        if target is None:  # the search starts at `after` itself
            target = old.permute(1, 2, 0).flatten(0, 1).lerp(cells.detach(), kept)
        errors = cells - target
        pixel_errors = errors @ space.measurement.to_pixels
        mismatch = errors.square() @ channel_weights + _PIXEL_WEIGHT * pixel_errors.square().mean(1)
        return (weights * mismatch).mean() + _PRIOR_WEIGHT * amounts.square().sum()

    for amounts in _lbfgs(loss, space.dimensions, after.device, steps):
        yield space.local_offsets(amounts[None])[0]


def _lbfgs(loss: Callable[[Tensor], Tensor], dimensions: int, device: torch.device, steps: int) -> Iterator[Tensor]:
    """Yield the best point so far after each evaluation of the loss, starting from zero.

    Unlike torch's L-BFGS, it can pause after any evaluation, bounds its steps, and learns from those it rejects.
    """

    def evaluate(point: Tensor) -> tuple[float, Tensor]:
        with torch.enable_grad():
            value = loss(leaf := point.clone().requires_grad_())
            return value.item(), torch.autograd.grad(value, leaf)[0].nan_to_num(0, 0, 0)

    point = torch.zeros(dimensions, device=device)
    value, gradient = evaluate(point)
    history: list[tuple[Tensor, Tensor]] = []
    caution = 1.0
    for left in reversed(range(steps)):
        step = -_inverse_hessian_times(gradient, history)
        step *= caution * min(1, 2 * _FIRST_STEP / (float(step.norm()) + 1e-12))
        if not left:  # no later step needs the gradient
            yield point + step if loss(point + step) < value else point
            return
        new_value, new_gradient = evaluate(point + step)
        if step @ (new_gradient - gradient) > 1e-20:
            history.append((step, new_gradient - gradient))
        if new_value < value:
            point = point + step
            value = new_value
            gradient = new_gradient
            caution = 1.0
        else:
            caution /= 2
        yield point


def _inverse_hessian_times(gradient: Tensor, history: list[tuple[Tensor, Tensor]]) -> Tensor:
    """Apply the two-loop recursion of L-BFGS, given each earlier step and its change of the gradient."""
    if not history:
        return gradient * _FIRST_STEP / (gradient.norm() + 1e-20)
    result = gradient
    amounts = []
    for step, change in reversed(history):
        amounts.append(step @ result / (step @ change))
        result = result - amounts[-1] * change
    step, change = history[-1]
    result = result * (step @ change) / (change @ change)
    for (step, change), amount in zip(history, reversed(amounts), strict=True):
        result = result + step * (amount - change @ result / (step @ change))
    return result
