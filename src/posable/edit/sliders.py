"""The directions that a generator learned, in order of how much each changes the picture."""

from dataclasses import dataclass

import torch
from torch import Tensor

from posable.core.generator import KINDS, Generator, Kind
from posable.edit.caching import once_per_generator
from posable.edit.motion import FEATURE_SIZE

# Above this size the effect is measured on early features, because hundreds of pictures would take minutes.
_LARGEST_MEASURED_PICTURE = 128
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
    z = torch.randn(_BASE_PICTURES, generator.z_dim, generator=torch.Generator().manual_seed(0))
    bases = generator.mean_latent().lerp(generator.map(z.to(generator.device)), 0.7)
    sliders: list[Slider] = []
    directions = []
    for kind in KINDS:
        axes = generator.spread(kind).axes
        idle = {other: axes.new_zeros(len(axes), len(generator.spread(other).mean)) for other in KINDS}
        moves = generator.fill_slots({**idle, kind: axes})
        effects = torch.stack([_effects(generator, base[None], moves) for base in bases]).mean(0)
        effects, order = (effects / effects.max().clamp(min=1e-12)).sort(descending=True, stable=True)
        sliders += [Slider(f"{kind} {axis}", kind, e) for axis, e in zip(order.tolist(), effects.tolist(), strict=True)]
        directions.append(moves[order])
    stacked = torch.cat(directions)
    readout = torch.linalg.pinv(stacked.cpu().double(), rtol=1e-6).float().to(generator.device)
    return SliderBank(tuple(sliders), stacked, readout, generator.mean_latent())


def _effects(generator: Generator, base: Tensor, moves: Tensor) -> Tensor:
    """The mean absolute change that each move makes."""

    def view(latent: Tensor) -> Tensor:
        if generator.resolution <= _LARGEST_MEASURED_PICTURE:
            return generator.synthesize(latent)
        return generator.features(latent, FEATURE_SIZE)

    before = view(base)
    return torch.cat([(view(base + part) - before).abs().mean((1, 2, 3)) for part in moves.split(8)])
