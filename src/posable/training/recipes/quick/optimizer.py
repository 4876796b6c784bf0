"""The quick recipe's optimisers: SOAP for the discriminator, the kernels and the styles, and Adam for the rest."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from posable.core.generator import Generator, LrGroup
from posable.training.recipes.optimizers import WeightGroup, soap

_PRECONDITIONED: tuple[LrGroup, ...] = ("kernel", "plain_kernel", "style")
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
        groups = [WeightGroup(weights, is_preconditioned) for (_, is_preconditioned), weights in grouped.items()]
        groups.append(WeightGroup(list(encoder.parameters()), False))
        if uses_soap:
            self.optimizer = soap(groups, _BETAS)
            kernels = generator.lr_groups().get("kernel", [])
            self.optimizer.register_step_post_hook(lambda *_: _normalise(kernels))
        else:
            self.optimizer = torch.optim.Adam([{"params": group.weights} for group in groups], fused=True)

    def set_rates(self, lr: float, encoder_lr: float, momentum: float) -> None:
        """Set the generator's learning rate, before its groups' multipliers, the encoder's, and Adam's first beta."""
        lrs = (*(lr * multiplier for multiplier in self._lr_multipliers), encoder_lr)
        for group, group_lr in zip(self.optimizer.param_groups, lrs, strict=True):
            group.update(lr=group_lr, betas=(momentum, 0.99))


def discriminator_optimizer(heads: nn.Module, lr: float, *, uses_soap: bool) -> torch.optim.Optimizer:
    """Return the optimiser of a discriminator's heads. With Adam, they fall behind a generator that has SOAP."""
    if uses_soap:
        return soap([WeightGroup(list(heads.parameters()), True, lr)], _BETAS)
    return torch.optim.Adam(heads.parameters(), lr, _BETAS, fused=True)


@torch.no_grad()
def _normalise(kernels: Iterable[Tensor]) -> None:
    """Scale each kernel to a mean square of 1. That changes no picture, and a kernel that grew would learn slower."""
    for kernel in kernels:
        kernel.mul_(kernel.square().mean().rsqrt())
