"""What the loop needs from a way of training."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from posable.models.lcgan.generator import LCGAN

Stateful = nn.Module | torch.optim.Optimizer


@dataclass(frozen=True)
class Step:
    number: int
    progress: float  # the share of the budget that is spent, 0 to 1
    random: torch.Generator  # seeded from the run's seed and `number`, so that resuming is exact

    def fade(self, final: float) -> float:
        """1 for the first half of the budget, then falling evenly to `final`."""
        return float(np.interp(self.progress, [0.5, 1], [1, final]))


class Objective(ABC):
    @abstractmethod
    def advance(self, step: Step) -> dict[str, Tensor]:
        """Take one step, and return its losses."""

    @abstractmethod
    def parts(self) -> dict[str, Stateful]:
        """Everything that a checkpoint holds."""

    def is_finite(self) -> bool:
        networks = [part for part in self.parts().values() if isinstance(part, nn.Module)]
        return all(weight.isfinite().all() for network in networks for weight in network.parameters())

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts().items():
            part.load_state_dict(state[name])


# So many real pictures [N, 3, H, W], on the device, chosen by these random numbers.
Draw = Callable[[int, torch.Generator], Tensor]


class GeneratorObjective(Objective):
    companions: nn.ModuleDict  # the other networks that learn
    optimizers: dict[str, torch.optim.Optimizer]

    def __init__(self, generator: LCGAN, draw: Draw) -> None:
        self.generator, self._draw = generator, draw
        self.average = copy.deepcopy(generator).requires_grad_(False)

    def prepare(self, step: Step, picture_count: int, *, continuing: bool) -> None:
        """Called once before a run's first step. `continuing`: the networks came from a model file."""

    def real(self, step: Step, count: int) -> Tensor:
        return self._draw(count, step.random)

    def normal(self, step: Step, count: int) -> Tensor:
        """Random z."""
        return torch.randn(count, self.generator.z_dim, generator=step.random).to(self.generator.device)

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        torch._foreach_lerp_(list(self.average.parameters()), list(self.generator.parameters()), 1 - decay)

    def parts(self) -> dict[str, Stateful]:
        optimizers = {f"{name}_optimizer": optimizer for name, optimizer in self.optimizers.items()}
        return {"generator": self.generator, "average": self.average, "companions": self.companions, **optimizers}
