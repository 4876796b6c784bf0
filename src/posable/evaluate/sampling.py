"""The models under test, and their seeded samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from posable.core.errors import PosableError
from posable.core.generator import Directions, Kind
from posable.core.model import SEED_COUNT, Model, check_seed
from posable.core.pictures import to_images, without_alpha
from posable.pose.directions import sefa

SEFA_DIRECTIONS = 50  # as in the transformer paper
_BATCH = 16
_COMPARED_SIDE = 256

Item = TypeVar("Item")


@dataclass(frozen=True)
class Candidate:
    """A model under evaluation, which is steered by its own directions or by SeFa's."""

    model: Model
    uses_sefa: bool = False

    @property
    def method(self) -> str:
        """Return the label of this candidate's row."""
        return "sefa" if self.uses_sefa else self.model.generator.family

    def directions(self, kind: Kind) -> Directions:
        generator = self.model.generator
        return sefa(generator, kind, SEFA_DIRECTIONS) if self.uses_sefa else generator.directions(kind)


def candidates(model: Model, for_sefa: Model | None = None, baseline: Model | None = None) -> list[Candidate]:
    """Return the model, then SeFa on `for_sefa`, then a baseline whose row is labelled with its own family."""
    found = [Candidate(model)]
    if for_sefa is not None:
        found.append(Candidate(for_sefa, uses_sefa=True))
    if baseline is not None:
        found.append(Candidate(baseline))
        if found[-1].method == found[0].method:
            raise PosableError(
                f"The model and --eigengan are both of the family {found[0].method}, so their rows would be confused.\n"
                "Leave out --eigengan, and run the command once for each."
            )
    return found


def draw_seeds(seed: int, count: int, each: int = 1) -> np.ndarray:
    """Derive sample seeds [count, each] from one seed. A larger count begins with the seeds of a smaller one."""
    return np.random.default_rng(check_seed(seed)).integers(SEED_COUNT, size=(count, each))


def label_for(model: Model, seed: int) -> int | None:
    return int(seed) % model.classes if model.classes else None


def latents_of(model: Model, seeds: Sequence[int] | np.ndarray, truncation: float, *, alike: bool = False) -> Tensor:
    """Map seeds to latents. Each seed also chooses its class; with `alike`, the first seed chooses it for all."""
    labels = [int(seeds[0] if alike else seed) % model.classes for seed in seeds] if model.classes else None
    return model.map(model.z_for(seeds), truncation, labels)


def pictures_of(model: Model, latents: Tensor) -> Tensor:
    """Synthesise latents as every measure sees them: clamped to -1..1, with any transparency laid on white."""
    return without_alpha(model.synthesize(latents).clamp(-1, 1))


def compared_pictures(model: Model, latents: Tensor) -> Tensor:
    """Return `pictures_of` the latents, reduced to 256 px if they are larger, which is the size that LPIPS expects."""
    factor = max(1, model.resolution // _COMPARED_SIDE)
    return torch.cat(
        [F.avg_pool2d(pictures_of(model, part), factor) for part in latents.split(max(1, _BATCH // factor**2))]
    )


def images_of(model: Model, latents: Tensor) -> list[Image.Image]:
    return to_images(pictures_of(model, latents))


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _BATCH)):
        yield batch
