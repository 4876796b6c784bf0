"""The interface between the trainer and a recipe, with gradient accumulation and the parts that all GANs share."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from posable.core.devices import is_out_of_memory
from posable.core.generator import Generator
from posable.core.transfer import upload
from posable.data.adaptive import AdaptiveAugment
from posable.training import distributed
from posable.training.callbacks.dispatch import emit
from posable.training.callbacks.events import Notice

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Stateful = nn.Module | Optimizer

# Returns so many real pictures [N, 3, H, W] on the device, chosen by the given random numbers.
RealSampler = Callable[[int, torch.Generator], Tensor]


def seeded(*numbers: int) -> torch.Generator:
    """Return a random generator whose stream depends on all of these numbers."""
    (state,) = np.random.SeedSequence(numbers).generate_state(1)
    return torch.Generator().manual_seed(int(state))


@dataclass(frozen=True)
class Step:
    """Tells an objective which step it is taking, and gives it that step's random numbers."""

    number: int
    progress: float  # the fraction of the budget that is spent, 0 to 1
    random: torch.Generator
    key: tuple[int, ...] = ()  # the part of the seed that all ranks share

    def linear_decay(self, final: float) -> float:
        """Return a factor that is 1 for the first half of the budget, and then falls linearly to `final`."""
        return float(np.interp(self.progress, [0.5, 1], [1, final]))

    def for_micro_batch(self, *name: int) -> "Step":
        """Return this step with the random numbers of one micro-batch, which are the same whichever rank takes it."""
        return replace(self, random=seeded(*self.key, self.number, *name, 1))


def make_step(seed: int, number: int, progress: float = 0.0, rollbacks: int = 0) -> Step:
    """Return a step seeded by the run's seed, its number, the rank and the rollbacks, which makes resuming exact."""
    return Step(number, progress, seeded(seed, number, distributed.rank(), rollbacks), key=(seed, rollbacks))


class Losses(NamedTuple):
    """The result of one forward pass: the loss that each optimiser minimises, and the terms to log."""

    minimised: Mapping[Optimizer, Tensor]
    reported: Mapping[str, Tensor]


class Objective(ABC):
    """Owns a stage's networks and optimisers, and takes one training step at a time."""

    accumulation_steps = 1  # the forward and backward passes that one batch is split into
    is_compiled = False  # whether the functions that went through `compilable` run under `torch.compile`

    @property
    def is_prepared(self) -> bool:
        """Whether a restored objective can take a step. An earlier release's checkpoint may lack what it now fits."""
        return True

    @abstractmethod
    def train_step(self, step: Step) -> dict[str, Tensor]:
        """Take one training step, and return the losses to log."""

    @abstractmethod
    def checkpointed(self) -> dict[str, Stateful]:
        """Return the modules and optimisers that a checkpoint holds. They must stay equal on every rank."""

    def compilable(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """Return a function that is compiled while `is_compiled` is set. The first calls then take minutes."""
        compiled = functools.cache(lambda: torch.compile(function, dynamic=False))
        return lambda *args, **kwargs: (compiled() if self.is_compiled else function)(*args, **kwargs)

    def optimize(self, forward: Callable[[int], Losses], most_splits: int) -> dict[str, Tensor]:
        """Step the optimisers on the mean gradient of all passes and ranks, and return the mean reported losses.

        `forward` takes the number of the pass. When memory runs out, `accumulation_steps` doubles and the batch starts
        again, as long as it divides `most_splits`. Nothing has been exchanged by then, so each rank can do that alone.
        When compiled code fails, the batch starts again without it.
        """
        while True:
            try:
                optimizers, report = self._accumulate_gradients(forward)
                break
            except Exception as error:
                if is_out_of_memory(error) and most_splits % (2 * self.accumulation_steps) == 0:
                    self.accumulation_steps *= 2
                    passes = self.accumulation_steps
                    text = f"Out of memory: each batch is now taken in {passes} passes, whose gradients add up."
                elif self.is_compiled:  # the compiler's errors have many classes
                    self.is_compiled = False
                    cause = str(error).strip().partition("\n")[0]
                    text = f"Compiling failed, so training goes on without it ({cause})."
                else:
                    raise
            emit(Notice(text, is_warning=True), from_any_rank=True)
        # Not through DistributedDataParallel: weights that idle on this step, on every rank alike, are simply left out.
        gradients = [weight.grad for each in optimizers for weight in _weights(each) if weight.grad is not None]
        distributed.all_reduce_mean(gradients)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return report

    def _accumulate_gradients(self, forward: Callable[[int], Losses]) -> tuple[list[Optimizer], dict[str, Tensor]]:
        for stateful in self.checkpointed().values():
            if isinstance(stateful, Optimizer):
                stateful.zero_grad()  # an attempt that ran out of memory may have left gradients
        passes = self.accumulation_steps
        reports = []
        for number in range(passes):
            minimised, reported = forward(number)
            for position, (optimizer, loss) in enumerate(minimised.items(), 1):
                (loss / passes).backward(inputs=_weights(optimizer), retain_graph=position < len(minimised))
            reports.append(torch.stack([*reported.values()]).detach())
            optimizers, names = list(minimised), list(reported)
            del minimised, reported, loss  # a retained graph would live through the next pass
        return optimizers, dict(zip(names, torch.stack(reports).mean(0), strict=True))

    def is_finite(self) -> bool:
        """Return whether every weight and every optimiser moment is a finite number."""
        values: list[object] = []
        for stateful in self.checkpointed().values():
            groups = stateful.state.values() if isinstance(stateful, Optimizer) else [stateful.state_dict()]
            values += [value for group in groups for value in group.values()]
        return all(value.isfinite().all() for value in values if isinstance(value, Tensor))

    def state_dict(self) -> dict[str, Any]:
        return {name: stateful.state_dict() for name, stateful in self.checkpointed().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, stateful in self.checkpointed().items():
            stateful.load_state_dict(state[name])


def _weights(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad]


class GeneratorObjective(Objective):
    """An objective that trains a generator on real pictures, and keeps an exponential moving average (EMA) of it.

    A subclass fills `optimizers` and `aux_networks`, and calls `update_ema` in each step.
    """

    def __init__(self, generator: Generator, sample_real: RealSampler, augment_over: int | None = None) -> None:
        self.generator = generator
        self.ema = copy.deepcopy(generator).requires_grad_(False)
        self.aux_networks = nn.ModuleDict()  # the other networks that learn; the model file keeps them for --from
        self.optimizers: dict[str, Optimizer] = {}
        self.augmentation = AdaptiveAugment(augment_over).to(generator.device) if augment_over else None
        self._sample_real = sample_real

    def prepare(self, step: Step, picture_count: int, *, is_inherited: bool) -> None:
        """Initialise from the data before a run's first step. With `is_inherited`, the generator is trained already."""

    def inherited_aux_weights(self, weights: dict[str, Tensor], added_stages: int) -> dict[str, Tensor]:
        """Return the weights of `aux_networks`, given those that trained a generator with as many stages or fewer."""
        return weights

    def sample_real(self, step: Step, count: int) -> Tensor:
        return self._sample_real(count, step.random)

    def sample_z(self, step: Step, count: int) -> Tensor:
        return upload(torch.randn(count, self.generator.z_dim, generator=step.random), self.generator.device)

    def in_groups(self, z: Tensor) -> Tensor:
        """Rearrange codes into groups of two geometries by two appearances.

        Row i ^ 2 then differs from row i only in geometry, and row i ^ 1 only in appearance.
        """
        rows = torch.arange(len(z), device=z.device)
        split = self.generator.geometry_dim
        return torch.cat([z[rows & ~1, :split], z[rows & ~2, split:]], dim=1)

    def adapt_augmentation(self, report: dict[str, Tensor], pictures: int) -> None:
        """Adjust the augmentation's probability by the report's `real_sign` (ADA), and add it to the report."""
        if self.augmentation is not None:
            distributed.all_reduce_mean([report["real_sign"]])
            self.augmentation.adapt(report["real_sign"], pictures)
            report["augmentation"] = self.augmentation.probability

    @torch.no_grad()
    def update_ema(self, decay: float) -> None:
        torch._foreach_lerp_(list(self.ema.parameters()), list(self.generator.parameters()), 1 - decay)

    def export_generator(self) -> Generator:
        """Return a copy of the EMA generator with its mean latent brought up to date, ready to be saved."""
        exported = copy.deepcopy(self.ema)
        exported.update_mean_latent()
        return exported

    def checkpointed(self) -> dict[str, Stateful]:
        stateful: dict[str, Stateful] = {
            "generator": self.generator,
            "ema": self.ema,
            "aux_networks": self.aux_networks,
        }
        stateful |= {f"{name}_optimizer": optimizer for name, optimizer in self.optimizers.items()}
        if self.augmentation is not None:
            stateful["augmentation"] = self.augmentation
        return stateful
