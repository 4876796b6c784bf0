"""Random and greedy searches over sliders for a target picture: the baselines of the transformer paper, section 4.2."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.grid import adaptive_pool
from posable.core.model import Model
from posable.core.pictures import without_alpha
from posable.evaluate.sampling import compared_pictures
from posable.perception.lpips import Lpips
from posable.pose.cache import once_per_generator
from posable.pose.cost import is_large, sketch_size
from posable.pose.sketch import Sketcher

_RANDOM_TRIES = 100
_GREEDY_VALUES = 11
_SHORTLIST = 8
_FORECAST_SIZE = 32
_SKETCHED_PICTURES = 8


class Found(NamedTuple):
    """The best latent [1, latent_dim] of each search."""

    random: Tensor
    greedy: Tensor


@dataclass(frozen=True)
class Search:
    """Tries random settings of all directions, and single directions greedily, and keeps the try of least LPIPS.

    Unless `exhaustive`, a linear forecast ranks the tries, and only the best few are synthesised.
    """

    model: Model
    lpips: Lpips
    moves: Tensor  # [directions, latent_dim]
    exhaustive: bool = False

    def __call__(self, latent: Tensor, wanted: Tensor, reach: float, random: torch.Generator) -> Found:
        """Search for a target from `compared_pictures`, keeping each slider within `reach` standard deviations."""
        anywhere = reach * (2 * torch.rand(_RANDOM_TRIES, len(self.moves), generator=random) - 1)
        return Found(*self._best_of([anywhere, self._one_at_a_time(reach)], latent, wanted, reach))

    def greedy(self, latent: Tensor, wanted: Tensor, reach: float) -> Tensor:
        """Run the greedy search alone."""
        return self._best_of([self._one_at_a_time(reach)], latent, wanted, reach)[0]

    def _one_at_a_time(self, reach: float) -> Tensor:
        steps = torch.arange(_GREEDY_VALUES) - _GREEDY_VALUES // 2
        tries = torch.cat([reach * step / steps[-1] * torch.eye(len(self.moves)) for step in steps if step])
        return F.pad(tries, (0, 0, 1, 0))

    def _best_of(self, tries: list[Tensor], latent: Tensor, wanted: Tensor, reach: float) -> list[Tensor]:
        """Return the best latent of each set of tries [tries, directions]."""
        tries = [amounts.to(latent) for amounts in tries]
        if not self.exhaustive:
            # To first order, a small copy of the picture changes by amounts @ slopes.
            before = self._small(latent)
            slopes = (self._small(latent + reach / 2 * self.moves) - before) / (reach / 2)
            gap = adaptive_pool(wanted - compared_pictures(self.model, latent), _FORECAST_SIZE).flatten(1)
            tries = [amounts[(amounts @ slopes - gap).norm(dim=1).argsort()[:_SHORTLIST]] for amounts in tries]
        target = self.lpips.embed(wanted)
        return [self._nearest(latent + amounts @ self.moves, target) for amounts in tries]

    def _nearest(self, latents: Tensor, target: list[Tensor]) -> Tensor:
        batch = max(1, 512 // self.model.resolution)
        distances = [
            self.lpips.distance_to(target, compared_pictures(self.model, each)) for each in latents.split(batch)
        ]
        return latents[torch.cat(distances).argmin()][None]

    def _small(self, latents: Tensor) -> Tensor:
        generator = self.model.generator
        draw = partial(_general_sketches, generator) if is_large(generator) else self.model.synthesize
        batches = (without_alpha(draw(batch)) for batch in latents.split(8))
        return torch.cat([adaptive_pool(pictures, _FORECAST_SIZE) for pictures in batches]).flatten(1)


def _general_sketches(generator: Generator, latents: Tensor) -> Tensor:
    """Sketch the geometry of any latents in the average colours, as a cheap stand-in for `synthesize`."""
    sketcher = _general_sketcher(generator)
    return torch.cat([sketcher(generator.features(latent, sketch_size(generator))) for latent in latents.split(1)])


@once_per_generator
def _general_sketcher(generator: Generator) -> Sketcher:
    latents = generator.sample_latents(_SKETCHED_PICTURES, torch.Generator().manual_seed(0))
    latents = latents.where(generator.columns_of("geometry"), generator.mean_latent())
    features = generator.features(latents, sketch_size(generator))
    pictures = (Sketcher.reduced(without_alpha(generator.synthesize(latent)), features) for latent in latents.split(1))
    return Sketcher(torch.cat([*pictures]), features)
