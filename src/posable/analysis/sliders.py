"""A generator's directions, in order of how much each changes the picture."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, cast

import torch
from torch import Tensor

from posable.analysis.cache import once_per_generator
from posable.analysis.cost import is_large
from posable.analysis.directions import latentclr, sefa
from posable.core.errors import PosableError
from posable.core.generator import KINDS, Directions, Generator, Kind

Source = Literal["own", "sefa", "latentclr"]

_BASE_PICTURES = 2
_NOUNS = {"geometry": "Pose", "appearance": "Look"}


@dataclass(frozen=True)
class Slider:
    """Its value is in standard deviations: nearly all of the model's own pictures lie within 3 of zero."""

    name: str  # the kind and the axis, such as "geometry 12"
    kind: Kind
    effect: float  # as a share of the strongest slider of its kind
    title: str  # as people call it


@dataclass(frozen=True)
class SliderBank:
    sliders: tuple[Slider, ...]
    directions: Tensor  # [sliders, latent_dim]
    readout: Tensor  # [latent_dim, sliders]
    centre: Tensor  # [1, latent_dim]

    def values_of(self, latent: Tensor) -> dict[tuple[Kind, str], float]:
        values = ((latent - self.centre) @ self.readout)[0].tolist()
        return {(slider.kind, slider.name): value for slider, value in zip(self.sliders, values, strict=True)}

    def direction(self, name: str) -> Tensor:
        return self.directions[[slider.name for slider in self.sliders].index(name)]


def check_source(source: str) -> Source:
    if source not in _BANKS:
        raise PosableError(f"Unknown sliders {source!r}. Use 'own', 'sefa' or 'latentclr'.")
    return cast(Source, source)


def slider_bank(generator: Generator, source: Source = "own") -> SliderBank:
    """Geometry first, then appearance, each from the strongest."""
    return _BANKS[source](generator)


def _bank(prefix: str, find: Callable[[Generator, Kind], Directions], generator: Generator) -> SliderBank:
    sliders: list[Slider] = []
    directions = []
    for kind in KINDS:
        moves, strengths = find(generator, kind)
        # Hundreds of pictures from a large model would take minutes.
        effects = strengths if is_large(generator) else _measured_effects(generator, moves)
        effects, order = (effects / effects.max().clamp(min=1e-12)).nan_to_num(0).sort(descending=True, stable=True)
        for rank, (axis, effect) in enumerate(zip(order.tolist(), effects.tolist(), strict=True), 1):
            sliders.append(Slider(f"{prefix}{kind} {axis}", kind, effect, f"{_NOUNS[kind]} {rank}"))
        directions.append(moves[order])
    stacked = torch.cat(directions)
    readout = torch.linalg.pinv(stacked.cpu().double(), rtol=1e-6).float().to(generator.device)
    return SliderBank(tuple(sliders), stacked, readout, generator.mean_latent())


_BANKS = {
    "own": once_per_generator(partial(_bank, "", lambda generator, kind: generator.directions(kind))),
    "sefa": once_per_generator(partial(_bank, "sefa ", sefa)),
    "latentclr": once_per_generator(partial(_bank, "latentclr ", latentclr)),
}


def _measured_effects(generator: Generator, moves: Tensor) -> Tensor:
    """The mean absolute change that each move makes to a few pictures."""
    latents = generator.sample_latents(_BASE_PICTURES, torch.Generator().manual_seed(0))
    effects = []
    for base in generator.mean_latent().lerp(latents, 0.7).split(1):
        before = generator.synthesize(base)
        changes = [(generator.synthesize(base + part) - before).abs().mean((1, 2, 3)) for part in moves.split(8)]
        effects.append(torch.cat(changes))
    return torch.stack(effects).mean(0)
