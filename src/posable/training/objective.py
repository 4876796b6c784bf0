"""What the loop needs from a way of training, and the descent that they all share."""

import copy
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from posable.core.generator import Generator
from posable.core.terminal import say
from posable.data.adaptive import Adaptive
from posable.models.generators.stylegan.base import StyleGAN
from posable.training import ranks

Stateful = nn.Module | Optimizer


def seeded(*numbers: int) -> torch.Generator:
    (state,) = np.random.SeedSequence(numbers).generate_state(1)
    return torch.Generator().manual_seed(int(state))


@dataclass(frozen=True)
class Step:
    number: int
    progress: float  # the share of the budget that is spent, 0 to 1
    random: torch.Generator  # seeded from the run's seed, `number` and the rank, so that resuming is exact
    key: tuple[int, ...] = ()  # what seeds the step on every rank alike

    def fade(self, final: float) -> float:
        """1 for the first half of the budget, then falling evenly to `final`."""
        return float(np.interp(self.progress, [0.5, 1], [1, final]))

    def part(self, *name: int) -> "Step":
        """With the random numbers of one part of the step, which are the same whichever rank takes it."""
        return replace(self, random=seeded(*self.key, self.number, *name, 1))


class Losses(NamedTuple):
    """Of one pass."""

    minimised: Mapping[Optimizer, Tensor]
    reported: Mapping[str, Tensor]


class Objective(ABC):
    passes = 1  # that a batch is taken in. Their gradients add up.

    @abstractmethod
    def advance(self, step: Step) -> dict[str, Tensor]:
        """Take one step, and return its losses."""

    @abstractmethod
    def parts(self) -> dict[str, Stateful]:
        """Everything that a checkpoint holds. It must stay the same on every rank."""

    def descend(self, losses_of: Callable[[int], Losses], pieces: int) -> dict[str, Tensor]:
        """Step the optimisers on the mean gradient of every pass and rank. `losses_of` takes the pass's number.

        When memory runs out it starts again in twice the passes, as long as they divide `pieces`. Nothing has been
        exchanged by then, so each rank can do that on its own.
        """
        while True:
            try:
                optimizers, report = self._accumulate(losses_of)
                break
            except torch.OutOfMemoryError:
                if pieces % (2 * self.passes):
                    raise
            self.passes *= 2
            say(f"Out of memory: each batch is now taken in {self.passes} passes, whose gradients add up.", error=True)
        # Not through DistributedDataParallel: weights that idle on this step, on every rank alike, are simply left out.
        ranks.average([weight.grad for each in optimizers for weight in _weights(each) if weight.grad is not None])
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return report

    def _accumulate(self, losses_of: Callable[[int], Losses]) -> tuple[list[Optimizer], dict[str, Tensor]]:
        for part in self.parts().values():
            if isinstance(part, Optimizer):
                part.zero_grad()  # of an attempt that ran out of memory
        report: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        for number in range(self.passes):
            minimised, reported = losses_of(number)
            for position, (optimizer, loss) in enumerate(minimised.items(), 1):
                (loss / self.passes).backward(inputs=_weights(optimizer), retain_graph=position < len(minimised))
            for name in reported:
                report[name] = report[name] + reported[name].detach() / self.passes
            optimizers = list(minimised)
            del minimised, reported, loss  # a retained graph would live through the next pass
        return optimizers, dict(report)

    def is_finite(self) -> bool:
        tensors: list[object] = []
        for part in self.parts().values():
            groups = part.state.values() if isinstance(part, Optimizer) else [part.state_dict()]
            tensors += [value for group in groups for value in group.values()]
        return all(tensor.isfinite().all() for tensor in tensors if isinstance(tensor, Tensor))

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts().items():
            part.load_state_dict(state[name])


def _weights(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad]


# So many real pictures [N, 3, H, W], on the device, chosen by these random numbers.
Draw = Callable[[int, torch.Generator], Tensor]


class GeneratorObjective(Objective):
    companions: nn.ModuleDict  # the other networks that learn
    optimizers: dict[str, Optimizer]
    augmentation: Adaptive | None = None

    def __init__(self, generator: Generator, draw: Draw) -> None:
        self.generator, self._draw = generator, draw
        self.average = copy.deepcopy(generator).requires_grad_(False)

    def prepare(self, step: Step, picture_count: int, *, continuing: bool) -> None:
        """Called once before a run's first step. `continuing`: the networks came from a model file."""

    def real(self, step: Step, count: int) -> Tensor:
        return self._draw(count, step.random)

    def normal(self, step: Step, count: int) -> Tensor:
        """Random z."""
        return torch.randn(count, self.generator.z_dim, generator=step.random).to(self.generator.device)

    def in_groups(self, z: Tensor) -> Tensor:
        """Two geometries by two appearances: row i ^ 2 differs from row i in geometry, row i ^ 1 in appearance."""
        rows, split = torch.arange(len(z), device=z.device), self.generator.geometry_dim
        return torch.cat([z[rows & ~1, :split], z[rows & ~2, split:]], dim=1)

    def adapt_augmentation(self, report: dict[str, Tensor], pictures: int) -> None:
        """By the `real_sign` of this step's report, to which it adds the probability."""
        if self.augmentation is not None:
            ranks.average([report["real_sign"]])
            self.augmentation.adapt(report["real_sign"].item(), pictures)
            report["augmentation"] = self.augmentation.probability.to(self.generator.device)

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        torch._foreach_lerp_(list(self.average.parameters()), list(self.generator.parameters()), 1 - decay)

    def finished(self) -> Generator:
        """The average of the weights, ready to be saved."""
        if not isinstance(self.average, StyleGAN):
            return self.average
        centred = copy.deepcopy(self.average)
        centred.mapping.average.copy_(centred.mapping.latent_stats().mean)
        return centred

    def parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = {f"{name}_optimizer": optimizer for name, optimizer in self.optimizers.items()}
        if self.augmentation is not None:
            parts["augmentation"] = self.augmentation
        return {"generator": self.generator, "average": self.average, "companions": self.companions, **parts}
