"""Pan et al., *Drag Your GAN*, SIGGRAPH 2023: motion supervision and point tracking, in turns.

Its radii are in pixels of a 512 px picture, so points are worked on at that size, whatever the model's.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.grid import sides

_CANVAS = 512
_SUPERVISED_RADIUS, _TRACKED_RADIUS = 3, 12


@dataclass(frozen=True)
class DragGAN:
    rate: float = 2e-3  # Adam's
    feature_size: int = 256
    most_steps: int = 300

    def drag(self, generator: Generator, latent: Tensor, points: np.ndarray, targets: np.ndarray) -> tuple[Tensor, int]:
        """The latent in which points [K, 2], as shares of the longer side, are at their targets; and the steps."""
        handles, goals = (latent.new_tensor(places) * _CANVAS for places in (points, targets))
        near_enough = 1 if len(points) <= 5 else 2
        rows = torch.zeros_like(generator.geometry_rows(latent), requires_grad=True)
        optimizer = torch.optim.Adam([rows], self.rate)
        disc, square = _offsets(_SUPERVISED_RADIUS, latent.device), _offsets(_TRACKED_RADIUS, latent.device)
        disc = disc[disc.norm(dim=1) < _SUPERVISED_RADIUS]
        originals = _read(generator.features(latent, self.feature_size), handles[:, None])
        for step in range(self.most_steps + 1):
            with torch.enable_grad():
                features = generator.features(latent + generator.geometry_change(rows), self.feature_size)
                if step:  # equation 2
                    unlikeness = (_read(features.detach(), handles[:, None] + square) - originals).abs().sum(2)
                    handles = handles + square[unlikeness.argmin(1)]
                moving = (goals - handles).norm(dim=1) > near_enough
                if step == self.most_steps or not moving.any():
                    break
                # Equation 1: each patch should be found one pixel further along.
                patches, ahead = handles[moving, None] + disc, F.normalize(goals - handles)[moving, None]
                loss = (_read(features, patches + ahead) - _read(features.detach(), patches)).abs().sum()
                optimizer.zero_grad()
                loss.backward()
            optimizer.step()
        return latent + generator.geometry_change(rows.detach()), step


def _offsets(radius: int, device: torch.device) -> Tensor:
    line = torch.arange(1.0 - radius, radius, device=device)
    return torch.cartesian_prod(line, line)


def _read(features: Tensor, places: Tensor) -> Tensor:
    """[K, P, C] at places [K, P, 2] of the canvas, as if the map had been enlarged to it."""
    sizes = sides(features.shape[2:], features.device).flatten()
    grid = 2 * places / (_CANVAS * sizes / sizes.max()) - 1
    return F.grid_sample(features, grid[None], padding_mode="border", align_corners=False)[0].permute(1, 2, 0)
