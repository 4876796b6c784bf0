"""Random and greedy searches over sliders for a target picture: the baselines of the transformer paper, section 4.2."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.model import Model
from posable.evaluate.sampling import compared_pictures
from posable.perception.lpips import Lpips
from posable.pose.quick_pictures import quick_pictures
from posable.pose.space import pose_space

_RANDOM_TRIES = 100
_GREEDY_VALUES = 11
_SKETCHED = 24
_DRAWN = 3


class Scored(NamedTuple):
    """A latent's picture from `compared_pictures`, and its LPIPS to a target."""

    picture: Tensor
    lpips: float


class Target:
    """The picture that a method should reach from some other latent."""

    def __init__(self, model: Model, lpips: Lpips, latent: Tensor) -> None:
        self.latent = latent
        self.picture = compared_pictures(model, latent)
        self._model = model
        self._lpips = lpips
        self._embedded = lpips.embed(self.picture)

    def score(self, latent: Tensor) -> Scored:
        picture = compared_pictures(self._model, latent)
        return Scored(picture, float(self._lpips.distance_to(self._embedded, picture)))

    def shortlist(self, latents: Tensor) -> Tensor:
        """Return the few latents that are likeliest to be nearest: by the change metric, and then by quick pictures."""
        generator = self._model.generator
        space = pose_space(generator)
        forecasts = (space.offsets.of(latents - self.latent) @ space.statistics.change_metric.T).norm(dim=1)
        latents = latents[forecasts.argsort()[:_SKETCHED]]
        errors = (quick_pictures(generator, latents) - self._quick_picture).abs().flatten(1).mean(1)
        return latents[errors.argsort()[:_DRAWN]]

    @cached_property
    def _quick_picture(self) -> Tensor:
        return quick_pictures(self._model.generator, self.latent)


@dataclass(frozen=True)
class Search:
    """Tries settings of some directions, and keeps the one of least LPIPS. Unless `exhaustive`, few are drawn."""

    moves: Tensor  # [directions, latent_dim]
    is_greedy: bool  # it tries each direction alone, and not all of them together at random
    exhaustive: bool = False

    def __call__(self, start: Tensor, target: Target, reach: float, random: torch.Generator) -> Scored:
        """Search from a latent, keeping each slider within `reach` standard deviations."""
        latents = start + reach * self._tries(random).to(start) @ self.moves
        if not self.exhaustive:
            latents = target.shortlist(latents)
        return min(map(target.score, latents.split(1)), key=lambda scored: scored.lpips)

    def _tries(self, random: torch.Generator) -> Tensor:
        """Return the settings [tries, directions], from -1 to 1."""
        if not self.is_greedy:
            return 2 * torch.rand(_RANDOM_TRIES, len(self.moves), generator=random) - 1
        steps = torch.arange(_GREEDY_VALUES) - _GREEDY_VALUES // 2
        tries = torch.cat([step / steps[-1] * torch.eye(len(self.moves)) for step in steps if step])
        return F.pad(tries, (0, 0, 1, 0))
