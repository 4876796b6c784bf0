"""A generator's directions, in order of how much each changes the picture."""

from dataclasses import dataclass

import torch
from torch import Tensor

from posable.core.generator import KINDS, Generator, Kind
from posable.edit.caching import once_per_generator
from posable.edit.effort import is_large

_BASE_PICTURES = 2


@dataclass(frozen=True)
class Slider:
    """Its value is in standard deviations: nearly all of the model's own pictures lie within 3 of zero."""

    name: str  # the kind and the axis, such as "geometry 12"
    kind: Kind
    effect: float  # as a share of the strongest slider of its kind


@dataclass(frozen=True)
class SliderBank:
    sliders: tuple[Slider, ...]
    directions: Tensor  # [sliders, latent_dim]
    readout: Tensor  # [latent_dim, sliders]
    centre: Tensor  # [1, latent_dim]

    def values_of(self, latent: Tensor) -> tuple[float, ...]:
        return tuple(((latent - self.centre) @ self.readout)[0].tolist())


@once_per_generator
def slider_bank(generator: Generator) -> SliderBank:
    """Geometry first, then appearance, each from the strongest."""
    sliders: list[Slider] = []
    directions = []
    for kind in KINDS:
        moves, strengths = generator.directions(kind)
        # Hundreds of pictures from a large model would take minutes.
        effects = strengths if is_large(generator) else _measured_effects(generator, moves)
        effects, order = (effects / effects.max().clamp(min=1e-12)).nan_to_num(0).sort(descending=True, stable=True)
        sliders += [Slider(f"{kind} {axis}", kind, e) for axis, e in zip(order.tolist(), effects.tolist(), strict=True)]
        directions.append(moves[order])
    stacked = torch.cat(directions)
    readout = torch.linalg.pinv(stacked.cpu().double(), rtol=1e-6).float().to(generator.device)
    return SliderBank(tuple(sliders), stacked, readout, generator.mean_latent())


def _measured_effects(generator: Generator, moves: Tensor) -> Tensor:
    """The mean absolute change that each move makes to a few pictures."""
    z = torch.randn(_BASE_PICTURES, generator.z_dim, generator=torch.Generator().manual_seed(0)).to(generator.device)
    labels = torch.arange(_BASE_PICTURES, device=z.device) % generator.classes if generator.classes else None
    effects = []
    for base in generator.mean_latent().lerp(generator.map(z, labels), 0.7).split(1):
        before = generator.synthesize(base)
        changes = [(generator.synthesize(base + part) - before).abs().mean((1, 2, 3)) for part in moves.split(8)]
        effects.append(torch.cat(changes))
    return torch.stack(effects).mean(0)
