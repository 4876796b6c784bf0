"""Gradient descent on a latent, a little at a time."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from posable.core.adam import Adam
from posable.core.generator import KINDS, Generator


class Offsets:
    """The unknowns of the descent, in standard deviations: an offset for each kind of slot, and one for each slot."""

    @torch.inference_mode(False)
    def __init__(self, generator: Generator) -> None:
        self._kinds = [slot.kind for slot in generator.slots]
        self._axes = [generator.latent_stats(kind).axes.clone() for kind in KINDS]
        self.weights = [
            axes.new_zeros(1 + self._kinds.count(kind), len(axes), requires_grad=True)
            for kind, axes in zip(KINDS, self._axes, strict=True)
        ]

    def change(self) -> Tensor:
        parts = zip(KINDS, self.weights, self._axes, strict=True)
        rows = {kind: iter((amounts[:1] + amounts[1:] / 2) @ axes) for kind, amounts, axes in parts}
        return torch.cat([next(rows[kind]) for kind in self._kinds])[None]

    def squares(self) -> list[Tensor]:
        """Return each kind's squared offsets along its axes: the shared one's, plus the mean over its slots."""
        return [each[0].square() + each[1:].square().mean(0) for each in self.weights]


def lr_schedule(step: int, steps: int) -> float:
    """Return the factor by which a short descent's learning rate warms up and then decays."""
    return min(1, (step + 1) / (steps / 12), 3 * (1 - step / steps))


def descend(loss: Callable[[], Tensor], weights: list[Tensor], lr: float, steps: int) -> Iterator[float]:
    """Minimise a loss with Adam, and yield the fraction done."""
    with torch.inference_mode(False):
        optimizer = Adam(weights, betas=(0.8, 0.95))
    for step in range(steps):
        with torch.inference_mode(False), torch.enable_grad():  # callers may well have switched gradients off
            optimizer.step(loss(), lr * lr_schedule(step, steps))
        yield (step + 1) / (steps + 1)
