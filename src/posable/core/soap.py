"""SOAP (Vyas et al., 2024), which is Adam in the eigenbases of each gradient's second moments.

It lets the weak directions of a layer learn as fast as the strong ones, which a run of a few thousand steps needs most.
A step costs three matrix products for each axis of a weight, and a few operations for all the weights together.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

_LONGEST_AXIS = 512  # a longer one is not rotated
_STEPS_PER_EIGENBASIS = 20
_GRAM_DECAY = 0.95
_EPSILON = 1e-8


class WeightGroup(NamedTuple):
    """Weights that share a learning rate. Where they are not preconditioned, SOAP reduces to Adam."""

    weights: list[Tensor]
    is_preconditioned: bool
    lr: float = 0.0


class SOAP(torch.optim.Optimizer):
    """A weight's state is Adam's two moments in the rotated space, and a Gram matrix and its eigenbasis for each axis.

    A kernel has three axes: its outputs, its taps and its inputs. A weight's first gradient only sets its bases.
    """

    def __init__(self, groups: Iterable[WeightGroup], betas: tuple[float, float]) -> None:
        described = [{"params": each.weights, "lr": each.lr, "rotates": each.is_preconditioned} for each in groups]
        super().__init__(described, {"betas": betas, "step": 0})
        self._workspaces: dict[Tensor, _Workspace] = {}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            started = [weight for weight in weights if self.state.get(weight)]
            for weight in weights:
                if weight not in self._workspaces:
                    self._workspaces[weight] = _Workspace(weight, rotates=group["rotates"])
                if not self.state.get(weight):
                    self.state[weight] = self._workspaces[weight].first_state(weight.grad)
            if started:
                group["step"] += 1
                self._update(started, group)

    def _update(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        spaces = [self._workspaces[weight] for weight in weights]
        states = [self.state[weight] for weight in weights]
        plain = [space.plain for space in spaces]
        rotated = [space.rotated for space in spaces]
        means = [state["exp_avg"] for state in states]
        squares = [state["exp_avg_sq"] for state in states]
        beta1, beta2 = group["betas"]

        torch._foreach_copy_(plain, [weight.grad for weight in weights])  # type: ignore[misc]
        for space, state in zip(spaces, states, strict=True):
            space.rotate(state["bases"], state["grams"])
        torch._foreach_lerp_(means, rotated, 1 - beta1)
        torch._foreach_mul_(rotated, rotated)
        torch._foreach_lerp_(squares, rotated, 1 - beta2)
        deviations = torch._foreach_sqrt(squares)
        torch._foreach_add_(deviations, _EPSILON)
        torch._foreach_copy_(rotated, means)
        torch._foreach_div_(rotated, deviations)
        for space, state in zip(spaces, states, strict=True):
            space.rotate_back(state["bases"])
        bias_correction = (1 - beta2 ** group["step"]) ** 0.5 / (1 - beta1 ** group["step"])
        torch._foreach_add_(weights, plain, alpha=-group["lr"] * bias_correction)

        if group["step"] % _STEPS_PER_EIGENBASIS == 0:
            for space, state in zip(spaces, states, strict=True):
                space.refresh_bases(state)


class _Workspace:
    """Two buffers between which one weight's gradient is rotated, with every view of them made in advance.

    Each matrix product rotates the first axis and leaves it last, so one product for each axis restores their order.
    """

    def __init__(self, weight: Tensor, *, rotates: bool) -> None:
        stored = weight.movedim(1, -1) if weight.dim() > 1 else weight  # a kernel lies channels-last
        self._axes = axes_of(weight) if rotates else []
        buffers = [weight.new_empty(weight.numel()) for _ in range(2 if self._axes else 1)]
        in_order = buffers[0].view(stored.shape)
        self.plain = in_order.movedim(-1, 1) if weight.dim() > 1 else in_order
        self.rotated = buffers[len(self._axes) % 2]
        self._passes = []
        for number, length in enumerate(self._axes):
            source = buffers[number % 2].view(length, -1)
            target = buffers[1 - number % 2].view(-1, length)
            self._passes.append((source, source.T, target, target.T))

    def first_state(self, gradient: Tensor) -> dict[str, Any]:
        lengths = [length if length <= _LONGEST_AXIS else 0 for length in self._axes]
        grams = [gradient.new_zeros(length, length) for length in lengths]
        self.plain.copy_(gradient)
        self.rotate([torch.eye(length, device=gradient.device) for length in lengths], grams)
        # On the processor, as Apple's MPS has no eigh. A gradient that is not finite is left to the trainer's rollback.
        bases = [torch.linalg.eigh(gram.cpu().double().nan_to_num(0, 0, 0))[1].flip(1).to(gram) for gram in grams]
        moments = {name: torch.zeros_like(self.rotated) for name in ("exp_avg", "exp_avg_sq")}
        return {"grams": grams, "bases": bases, **moments}

    def rotate(self, bases: Sequence[Tensor], grams: Sequence[Tensor] = ()) -> None:
        """Take `plain` to `rotated`, and add it to the Gram matrices, which rotating another axis does not change."""
        for axis, (source, source_transposed, target, _) in enumerate(self._passes):
            if not bases[axis].numel():
                target.copy_(source_transposed)
                continue
            if grams:
                grams[axis].addmm_(source, source_transposed, beta=_GRAM_DECAY, alpha=1 - _GRAM_DECAY)
            torch.mm(source_transposed, bases[axis], out=target)

    def rotate_back(self, bases: Sequence[Tensor]) -> None:
        """Take `rotated` to `plain`."""
        for basis, (source, _, _, target_transposed) in zip(bases[::-1], self._passes[::-1], strict=True):
            if basis.numel():
                torch.mm(basis, target_transposed, out=source)
            else:
                source.copy_(target_transposed)

    def refresh_bases(self, state: dict[str, Any]) -> None:
        """Move the bases by one power iteration, strongest direction first, and carry both moments along."""
        if not self._axes:
            return
        self.rotated.copy_(state["exp_avg"])
        self.rotate_back(state["bases"])
        squares = state["exp_avg_sq"].view(self._axes)
        for axis, (gram, basis) in enumerate(zip(state["grams"], state["bases"], strict=True)):
            if basis.numel():
                product = gram @ basis
                order = (basis * product).sum(0).argsort(descending=True)
                squares = squares.index_select(axis, order)
                product = product.index_select(1, order)
                basis.copy_(torch.linalg.qr(product.cpu() if product.is_mps else product).Q)  # MPS has no QR
        state["exp_avg_sq"] = squares.flatten()
        self.rotate(state["bases"])
        state["exp_avg"].copy_(self.rotated)


def axes_of(weight: Tensor) -> list[int]:
    """Return the lengths of the axes along which a weight is rotated. A vector has none."""
    if weight.dim() < 2:
        return []
    outputs, inputs = weight.shape[:2]
    return [length for length in (outputs, weight.numel() // (outputs * inputs), inputs) if length > 1]
