"""Builds SOAP (Vyas et al., 2024), which is Adam in the eigenbases of each gradient's second moments.

It lets the weak directions of a layer learn as fast as the strong ones, which a run of a few thousand steps needs most.
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from posable.models.layers import Dense, parameters_of

_MOST_CHANNELS = 512  # a longer axis is not preconditioned
_STEPS_PER_EIGENBASIS = 20


class WeightGroup(NamedTuple):
    """Weights that share a learning rate. Where they are not preconditioned, SOAP reduces to Adam."""

    weights: list[Tensor]
    is_preconditioned: bool
    lr: float = 0.0


def soap(groups: Iterable[WeightGroup], betas: tuple[float, float]) -> torch.optim.Optimizer:
    """Return SOAP over groups of weights."""
    from posable.training.recipes.soap import PortableSOAP  # its library is slow to import

    return PortableSOAP(
        [
            {"params": group.weights, "lr": group.lr, "max_precondition_dim": _MOST_CHANNELS * group.is_preconditioned}
            for group in groups
        ],
        betas=betas,
        shampoo_beta=0.95,
        weight_decay=0.0,
        precondition_frequency=_STEPS_PER_EIGENBASIS,
    )


def adversarial_soap(network: nn.Module, lr: float, dense_lr_multiplier: float) -> torch.optim.Optimizer:
    """Return SOAP without momentum for a whole network. The multiplier is for the dense layers that it slows down."""
    slowed = set(
        parameters_of(each for each in network.modules() if isinstance(each, Dense) and each.lr_multiplier < 1)
    )
    grouped: dict[tuple[bool, float], list[Tensor]] = {}  # stored optimiser states depend on the order of these
    for weight in network.parameters():
        is_matrix = weight.dim() > 1 and len(weight) > 1
        grouped.setdefault((is_matrix, lr * (dense_lr_multiplier if weight in slowed else 1)), []).append(weight)
    return soap([WeightGroup(weights, *settings) for settings, weights in grouped.items()], (0.0, 0.99))
