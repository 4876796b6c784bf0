"""Adam for the short descents of editing. `torch.optim.Adam` imports PyTorch's compiler, which takes over a second."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Holds Adam's state for some tensors, and updates them by PyTorch's own function."""

    def __init__(self, weights: Sequence[Tensor], betas: tuple[float, float] = (0.9, 0.999)) -> None:
        self._update = partial(
            adam, fused=True, amsgrad=False, beta1=betas[0], beta2=betas[1], weight_decay=0, eps=1e-8, maximize=False
        )
        # The running mean of the gradient and of its square, and the number of steps taken.
        self._states = {each: (torch.zeros_like(each), torch.zeros_like(each), each.new_zeros(())) for each in weights}

    def step(self, loss: Tensor, lr: float) -> None:
        """Take one step down a loss. A tensor on which it does not depend stays as it is."""
        loss.backward(inputs=list(self._states))
        reached = [(weight, weight.grad, *state) for weight, state in self._states.items() if weight.grad is not None]
        weights, gradients, means, squares, steps = map(list, zip(*reached, strict=True))
        with torch.no_grad():
            self._update(weights, gradients, means, squares, [], steps, lr=lr)
        for weight in weights:
            weight.grad = None
