"""The transformer paper's stand-ins for a user with sliders, who sees the wanted picture and looks for it (4.2)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.model import Model
from posable.perception.lpips import Lpips

_RANDOM_TRIES, _GREEDY_VALUES = 100, 11
_SHORTLIST = 8
_FORECAST_SIZE = 32


class Found(NamedTuple):
    random: Tensor  # a latent [1, latent_dim]
    greedy: Tensor


@dataclass(frozen=True)
class Search:
    """Both searches keep the try of least LPIPS. Unless `exhaustive`, only the most promising tries are drawn."""

    model: Model
    lpips: Lpips
    moves: Tensor  # [directions, latent_dim]
    exhaustive: bool = False

    def __call__(self, latent: Tensor, wanted: Tensor, reach: float, random: torch.Generator) -> Found:
        """For a wanted picture [1, C, H, W], with each slider within `reach` standard deviations."""
        count = len(self.moves)
        anywhere = reach * (2 * torch.rand(_RANDOM_TRIES, count, generator=random) - 1)
        steps = torch.arange(_GREEDY_VALUES) - _GREEDY_VALUES // 2
        one_at_a_time = torch.cat([reach * step / steps[-1] * torch.eye(count) for step in steps if step])
        tries = [amounts.to(latent) for amounts in (anywhere, F.pad(one_at_a_time, (0, 0, 1, 0)))]
        if not self.exhaustive:
            # To first order, a small copy of the picture changes by amounts @ slopes.
            before = self._small(latent)
            slopes = (self._small(latent + reach / 2 * self.moves) - before) / (reach / 2)
            gap = F.adaptive_avg_pool2d(wanted, _FORECAST_SIZE).flatten(1) - before
            tries = [amounts[(amounts @ slopes - gap).norm(dim=1).argsort()[:_SHORTLIST]] for amounts in tries]
        target = self.lpips.embed(wanted.clamp(-1, 1))
        return Found(*(self._nearest(latent + amounts @ self.moves, target) for amounts in tries))

    def _nearest(self, latents: Tensor, target: list[Tensor]) -> Tensor:
        at_once = max(1, 512 // self.model.resolution)
        distances = [self.lpips.to(target, self.model.synthesize(part).clamp(-1, 1)) for part in latents.split(at_once)]
        return latents[torch.cat(distances).argmin()][None]

    def _small(self, latents: Tensor) -> Tensor:
        parts = [F.adaptive_avg_pool2d(self.model.synthesize(part), _FORECAST_SIZE) for part in latents.split(8)]
        return torch.cat(parts).flatten(1)
