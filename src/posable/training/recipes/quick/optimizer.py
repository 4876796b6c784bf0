"""The quick recipe's generator optimiser: SOAP for the kernels and the styles, which reduces to Adam for the rest."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from posable.core.generator import Generator, LrGroup
from posable.core.soap import SOAP, WeightGroup

BETAS = (0.5, 0.99)

_PRECONDITIONED: tuple[LrGroup, ...] = ("kernel", "plain_kernel", "style")


class GeneratorOptimizer:
    """Holds one torch optimiser for a generator and its warm-start encoder, and sets its groups' learning rates."""

    def __init__(self, generator: Generator, encoder: nn.Module, lr_multipliers: Mapping[LrGroup, float]) -> None:
        group_of = {weight: name for name, weights in generator.lr_groups().items() for weight in weights}
        # Stored optimiser states depend on the order of these groups.
        grouped: dict[tuple[float, bool], list[Tensor]] = {}
        for weight in generator.parameters():
            name = group_of.get(weight)
            multiplier = lr_multipliers[name] if name else 1.0
            grouped.setdefault((multiplier, name in _PRECONDITIONED), []).append(weight)
        self._lr_multipliers = [multiplier for multiplier, _ in grouped]
        groups = [WeightGroup(weights, is_preconditioned) for (_, is_preconditioned), weights in grouped.items()]
        self.optimizer = SOAP([*groups, WeightGroup(list(encoder.parameters()), False)], BETAS)
        if kernels := generator.lr_groups().get("kernel"):
            self.optimizer.register_step_post_hook(lambda *_: _normalise([*kernels]))

    def set_rates(self, lr: float, encoder_lr: float, momentum: float) -> None:
        """Set the generator's learning rate, before its groups' multipliers, the encoder's, and Adam's first beta."""
        lrs = (*(lr * multiplier for multiplier in self._lr_multipliers), encoder_lr)
        for group, group_lr in zip(self.optimizer.param_groups, lrs, strict=True):
            group.update(lr=group_lr, betas=(momentum, BETAS[1]))


@torch.no_grad()
def _normalise(kernels: list[Tensor]) -> None:
    """Scale each kernel to a mean square of 1. That changes no picture, and a kernel that grew would learn slower."""
    scales = torch._foreach_norm(kernels)
    torch._foreach_div_(scales, [kernel.numel() ** 0.5 for kernel in kernels])
    torch._foreach_div_(kernels, scales)
