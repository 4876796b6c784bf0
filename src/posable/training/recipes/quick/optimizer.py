"""The quick recipe's optimisers: SOAP for the discriminator, the kernels and the styles, and Adam for the rest.

SOAP (Vyas et al., 2024) is Adam in the eigenbases of each gradient's second moments. It lets the weak directions of a
layer learn as fast as the strong ones, which a run of a few thousand steps needs most.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from posable.core.generator import Generator, LrGroup

_PRECONDITIONED: tuple[LrGroup, ...] = ("kernel", "style")
_MOST_CHANNELS = 512  # a longer axis is not preconditioned
_STEPS_PER_EIGENBASIS = 20
_BETAS = (0.5, 0.99)


class GeneratorOptimizer:
    """Holds one torch optimiser for a generator and its warm-start encoder, and sets its groups' learning rates."""

    def __init__(
        self, generator: Generator, encoder: nn.Module, lr_multipliers: Mapping[LrGroup, float], *, uses_soap: bool
    ) -> None:
        group_of = {weight: name for name, weights in generator.lr_groups().items() for weight in weights}
        # Stored optimiser states depend on the order of these groups.
        grouped: dict[tuple[float, bool], list[Tensor]] = {}
        for weight in generator.parameters():
            name = group_of.get(weight)
            multiplier = lr_multipliers[name] if name else 1.0
            grouped.setdefault((multiplier, uses_soap and name in _PRECONDITIONED), []).append(weight)
        self._lr_multipliers = [multiplier for multiplier, _ in grouped]
        groups = [(weights, is_preconditioned) for (_, is_preconditioned), weights in grouped.items()]
        groups.append((list(encoder.parameters()), False))
        if uses_soap:
            self.optimizer = _soap(groups)
            kernels = generator.lr_groups().get("kernel", [])
            self.optimizer.register_step_post_hook(lambda *_: _normalise(kernels))
        else:
            self.optimizer = torch.optim.Adam([{"params": weights} for weights, _ in groups], fused=True)

    def set_rates(self, lr: float, encoder_lr: float, momentum: float) -> None:
        """Set the generator's learning rate, before its groups' multipliers, the encoder's, and Adam's first beta."""
        lrs = (*(lr * multiplier for multiplier in self._lr_multipliers), encoder_lr)
        for group, group_lr in zip(self.optimizer.param_groups, lrs, strict=True):
            group.update(lr=group_lr, betas=(momentum, 0.99))


def discriminator_optimizer(heads: nn.Module, lr: float, *, uses_soap: bool) -> torch.optim.Optimizer:
    """Return the optimiser of a discriminator's heads. With Adam, they fall behind a generator that has SOAP."""
    if uses_soap:
        return _soap([(list(heads.parameters()), True)], lr)
    return torch.optim.Adam(heads.parameters(), lr, _BETAS, fused=True)


def _soap(groups: Iterable[tuple[list[Tensor], bool]], lr: float = 0.0) -> torch.optim.Optimizer:
    """Return SOAP over groups of weights. In a group that is not preconditioned, it reduces to Adam."""
    from posable.training.recipes.quick.soap import PortableSOAP  # its library is slow to import

    return PortableSOAP(
        [{"params": weights, "max_precondition_dim": _MOST_CHANNELS * is_on} for weights, is_on in groups],
        lr=lr,
        betas=_BETAS,
        shampoo_beta=0.95,
        weight_decay=0.0,
        precondition_frequency=_STEPS_PER_EIGENBASIS,
    )


@torch.no_grad()
def _normalise(kernels: Iterable[Tensor]) -> None:
    """Scale each kernel to a mean square of 1. That changes no picture, and a kernel that grew would learn slower."""
    for kernel in kernels:
        kernel.mul_(kernel.square().mean().rsqrt())
