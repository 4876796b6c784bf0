"""A foreign generator's tensors, and their way into one of our networks."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from posable.core.encoder import Encoder
from posable.core.generator import Generator
from posable.core.skeleton import skeleton
from posable.core.transformer import Transformer
from posable.importers.limits import ReadBudget, damage, unknown_architecture
from posable.importers.stand_ins import as_tensor

MAX_TENSORS = 20_000
MAX_NAME = 200

Network = TypeVar("Network", bound=torch.nn.Module)


@dataclass
class Imported:
    """What an importer found in a file."""

    generator: Generator
    format: str
    assumptions: list[str] = field(default_factory=list)  # what the file does not say, and what was taken instead
    transformer: Transformer | None = None
    encoder: Encoder | None = None
    license: str = ""  # for the card, where the format tells whose model it is
    credit: str = ""


class Weights(dict[str, Tensor]):
    """A foreign file's tensors by name. Asking for a missing one refuses the file."""

    def __missing__(self, name: str) -> Tensor:
        raise unknown_architecture(f"the tensor {name} is missing")

    def numbers(self, pattern: str) -> list[int]:
        """List the numbers that the pattern's one group finds in the tensors' names, in rising order."""
        return sorted({int(match[1]) for name in self if (match := re.fullmatch(pattern, name))})

    def sides(self, name: str, axes: int) -> tuple[int, ...]:
        """Return a tensor's shape, after checking how many axes it has."""
        if self[name].ndim != axes:
            raise unknown_architecture(f"{name} has the shape {list(self[name].shape)}")
        return tuple(self[name].shape)

    def fill(self, build: Callable[[], Network], names: Mapping[str, str]) -> Network:
        """Build a network around these tensors. `names` turns our names into theirs, by patterns applied in order.

        Forks reuse the same names for other networks, so a tensor that is left over is refused, never skipped.
        """
        with skeleton():
            network = build()
        state = {}
        unused = set(self)
        for ours, expected in network.state_dict().items():
            theirs = ours
            for pattern, replacement in names.items():
                theirs = re.sub(pattern, replacement, theirs)
            state[ours] = _fitted(self[theirs], expected.shape, theirs)
            unused.discard(theirs)
        if unused:
            raise unknown_architecture(f"the tensor {min(unused)} is not part of any that posable knows")
        network.load_state_dict(state, assign=True)
        return network.requires_grad_(False)


def read_weights(stored: Mapping[str, Any], budget: ReadBudget) -> Weights:
    if len(stored) > MAX_TENSORS or any(len(name) > MAX_NAME for name in stored):
        raise unknown_architecture("it has far more tensors, or longer names, than a generator")
    return Weights((name, read_tensor(name, value, budget)) for name, value in stored.items())


def read_tensor(name: str, value: object, budget: ReadBudget) -> Tensor:
    if isinstance(value, Tensor):
        return value.float()
    if isinstance(value, float):  # a NumPy scalar
        return torch.tensor(value)
    if stored := as_tensor(value, budget):
        return stored.read()
    raise unknown_architecture(f"{name} is not a tensor")


def under(prefix: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries whose names begin with a prefix, with the prefix removed."""
    return {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}


def _fitted(tensor: Tensor, shape: torch.Size, name: str) -> Tensor:
    """Check a tensor and give it our shape. Projects differ in which axes of length one they keep."""
    if [side for side in tensor.shape if side != 1] != [side for side in shape if side != 1]:
        raise unknown_architecture(f"{name} has the shape {list(tensor.shape)}, where {list(shape)} would fit")
    if not tensor.isfinite().all():
        raise damage(f"{name} holds values that are not finite")
    return tensor.reshape(shape).contiguous()
