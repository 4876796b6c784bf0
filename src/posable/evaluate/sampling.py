"""The models under test, and their seeded samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
from PIL import Image
from torch import Tensor

from posable.analysis.directions import sefa
from posable.core.errors import PosableError
from posable.core.generator import Directions, Kind
from posable.core.model import SEED_COUNT, Model, check_seed
from posable.core.pictures import to_images

SEFA_DIRECTIONS = 50  # as in the transformer paper
_AT_ONCE = 16

Item = TypeVar("Item")


@dataclass(frozen=True)
class Subject:
    """One row's model. The method is "sefa", or else the model's family, which is steered by its own sliders."""

    method: str
    model: Model

    def directions(self, kind: Kind) -> Directions:
        generator = self.model.generator
        return sefa(generator, kind, SEFA_DIRECTIONS) if self.method == "sefa" else generator.directions(kind)


def subjects(model: Model, for_sefa: Model | None = None, eigengan: Model | None = None) -> list[Subject]:
    if eigengan is not None and (family := eigengan.generator.family) != "eigengan":
        raise PosableError(f"--eigengan needs a model of that family, not {family}. See posable info.")
    if eigengan is not None and model.generator.family == "eigengan":
        raise PosableError("The model is itself an EigenGAN. Leave out --eigengan, and run the command once for each.")
    named = [(model.generator.family, model), ("sefa", for_sefa), ("eigengan", eigengan)]
    return [Subject(method, each) for method, each in named if each is not None]


def draw_seeds(seed: int, count: int, each: int = 1) -> np.ndarray:
    """[count, each]. Neighbouring seeds give unrelated samples, and a longer run begins as a shorter one."""
    return np.random.default_rng(check_seed(seed)).integers(SEED_COUNT, size=(count, each))


def label_for(model: Model, seed: int) -> int | None:
    return int(seed) % model.classes if model.classes else None


def latents_of(model: Model, seeds: Sequence[int] | np.ndarray, truncation: float, *, alike: bool = False) -> Tensor:
    """A seed also chooses the class; with `alike`, the first chooses it for all."""
    labels = [int(seeds[0] if alike else seed) % model.classes for seed in seeds] if model.classes else None
    return model.map(model.z_for(seeds), truncation, labels)


def images_of(model: Model, latents: Tensor) -> list[Image.Image]:
    return to_images(model.synthesize(latents))


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _AT_ONCE)):
        yield batch
