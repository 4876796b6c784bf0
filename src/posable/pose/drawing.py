"""Running a generator on one latent after another, with no more work than each change needs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Protocol

import torch
from torch import Tensor

from posable.core.generator import Activations, Generator
from posable.pose.cost import field_size
from posable.pose.field import NO_FIELD, warped, warped_picture

_MAX_KEPT_VALUES = 1 << 22  # of one feature map
_SPARE_PICTURES = 3

Draw = Callable[[Tensor, Tensor], Tensor]  # from a latent and a pose field to maps [..., h, w]


class Drawing(Protocol):
    """Draws with a generator, from caches."""

    @property
    def generator(self) -> Generator: ...

    def picture(self, latent: Tensor, field: Tensor) -> Tensor: ...

    def features(self, latent: Tensor, size: int) -> Tensor: ...


class StageCache:
    """Keeps the last latent's early activations, and reruns only the stages that read a column that has changed."""

    def __init__(self, generator: Generator) -> None:
        self._generator = generator
        self._latent: Tensor | None = None
        self._kept: list[Activations] = []

    @torch.no_grad()
    def picture(self, latent: Tensor, field: Tensor = NO_FIELD) -> Tensor:
        """Draw a latent's picture, under a pose field that is no part of it."""
        generator = self._generator
        last = len(generator.stages) - 1
        if field.any():
            index = generator.stage_at(field_size(generator))
            features, picture = self.run_to(latent, index)
            features = warped(features, field, generator.stages[index])
            state = Activations(features, None if picture is None else warped_picture(picture, field))
            # Only the last result that is done is read.
            picture = state.picture if index == last else generator.synthesize(latent, [state] * (index + 1))
        else:
            picture = self.run_to(latent, last).picture
        assert picture is not None
        return picture

    def features(self, latent: Tensor, size: int) -> Tensor:
        index = self._generator.stage_at(size)
        return self._generator.aligned(index, self.run_to(latent, index))

    @torch.no_grad()
    def run_to(self, latent: Tensor, last: int) -> Activations:
        """Return the result of one stage."""
        if self._latent is not None and len(changed := (latent != self._latent)[0].nonzero()):
            del self._kept[sum(stage.reads <= int(changed[0]) for stage in self._generator.stages) :]
        self._latent = latent
        kept = self._kept
        if last < len(kept):
            return kept[last]
        first = len(kept)
        for index, state in enumerate(islice(self._generator.run(latent, tuple(kept)), last + 1 - first), first):
            if index == len(kept) and state.features.numel() <= _MAX_KEPT_VALUES:
                kept.append(state)
        return state


class PictureCache:
    """Wraps a `Draw` function. It keeps the pictures that the last edit needed, and a few recent others."""

    def __init__(self, draw: Draw) -> None:
        self._draw = draw
        self._pictures: dict[bytes, Tensor] = {}  # the least recently used comes first
        self._needed: set[bytes] = set()
        self._needed_now: set[bytes] | None = None

    def __call__(self, latent: Tensor, field: Tensor = NO_FIELD) -> Tensor:
        key = _key(latent, field)
        self._pictures[key] = self._pictures.pop(key) if key in self._pictures else self._draw(latent, field)
        if self._needed_now is not None:
            self._needed_now.add(key)
            self._needed.add(key)
        for spare in [each for each in self._pictures if each not in self._needed][:-_SPARE_PICTURES]:
            del self._pictures[spare]
        return self._pictures[key]

    def has(self, latent: Tensor, field: Tensor) -> bool:
        return _key(latent, field) in self._pictures

    @contextmanager
    def drawing_edit(self) -> Iterator[None]:
        """Keep every picture that is asked for within this block, until the next such block has ended."""
        needed: set[bytes] = set()
        self._needed_now = needed
        try:
            yield
        finally:
            self._needed = needed
            self._needed_now = None


def _key(latent: Tensor, field: Tensor) -> bytes:
    parts = (latent, field) if field.any() else (latent,)
    return b"".join((part + 0.0).cpu().numpy().tobytes() for part in parts)  # adding zero makes -0.0 and 0.0 alike
