"""What the loop needs from a way of training."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from posable.models.lcgan.generator import LCGAN


@dataclass(frozen=True)
class Step:
    number: int
    progress: float  # the share of the budget that is spent, 0 to 1
    random: torch.Generator  # seeded from the run's seed and `number`, so that resuming is exact
    draw: Callable[[int], Tensor]  # this many real pictures [N, 3, H, W], on the device


class Objective(ABC):
    companions: nn.ModuleDict  # the other networks that learn
    optimizers: dict[str, torch.optim.Optimizer]

    def __init__(self, generator: LCGAN) -> None:
        self.generator = generator
        self.average = copy.deepcopy(generator).requires_grad_(False)

    def prepare(self, step: Step, picture_count: int, *, continuing: bool) -> None:  # noqa: B027 (optional)
        """Called once before a run's first step. `continuing`: the networks came from a model file."""

    @abstractmethod
    def advance(self, step: Step) -> dict[str, Tensor]:
        """Take one step, and return its losses."""

    def normal(self, step: Step, count: int) -> Tensor:
        """Random z."""
        return torch.randn(count, self.generator.z_dim, generator=step.random).to(self.generator.device)

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        torch._foreach_lerp_(list(self.average.parameters()), list(self.generator.parameters()), 1 - decay)

    def is_finite(self) -> bool:
        weights = [*self.generator.parameters(), *self.companions.parameters()]
        return all(weight.isfinite().all() for weight in weights)

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])

    def _stateful(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        optimizers = {f"{name}_optimizer": optimizer for name, optimizer in self.optimizers.items()}
        return {"generator": self.generator, "average": self.average, "companions": self.companions, **optimizers}
