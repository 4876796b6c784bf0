"""The DragGAN baseline (Pan et al., SIGGRAPH 2023), which alternates motion supervision and point tracking.

Its radii are in pixels of a 512 px picture, so points are worked on at that size, whatever the model's.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.adam import Adam
from posable.core.generator import Generator

_CANVAS = 512
_SUPERVISED_RADIUS = 3
_TRACKED_RADIUS = 12


@dataclass(frozen=True)
class DragGAN:
    """DragGAN's settings, with its paper's as the defaults. It optimises the geometry rows of the latent with Adam."""

    lr: float = 2e-3
    feature_size: int = 256
    max_steps: int = 300

    def drag(self, generator: Generator, latent: Tensor, points: np.ndarray, targets: np.ndarray) -> tuple[Tensor, int]:
        """Move points [K, 2], in normalised coordinates, to their targets. Return the new latent and the step count."""
        handles, goals = (latent.new_tensor(places) * _CANVAS for places in (points, targets))
        near_enough = 1 if len(points) <= 5 else 2
        generator = generator.with_fixed_appearance(latent)
        is_geometry = generator.columns_of("geometry")
        change = torch.zeros_like(latent, requires_grad=True)
        optimizer = Adam([change])
        square = _offsets(_TRACKED_RADIUS, latent.device)
        disc = _offsets(_SUPERVISED_RADIUS, latent.device)
        disc = disc[disc.norm(dim=1) < _SUPERVISED_RADIUS]
        originals = _read(generator.features(latent, self.feature_size), handles[:, None])
        for step in range(self.max_steps + 1):
            with torch.enable_grad():
                features = generator.features(latent + change * is_geometry, self.feature_size)
                if step:  # equation 2
                    distances = _read(features.detach(), handles[:, None] + square).sub_(originals).abs_().sum(2)
                    handles = handles + square[distances.argmin(1)]
                moving = (goals - handles).norm(dim=1) > near_enough
                if step == self.max_steps or not moving.any():
                    break
                # Equation 1: each patch should be found one pixel further along.
                patches = handles[moving, None] + disc
                ahead = F.normalize(goals - handles)[moving, None]
                loss = (_read(features, patches + ahead) - _read(features.detach(), patches)).abs().sum()
                optimizer.step(loss, self.lr)
        return latent + change.detach(), step


def _offsets(radius: int, device: torch.device) -> Tensor:
    line = torch.arange(1.0 - radius, radius, device=device)
    return torch.cartesian_prod(line, line)


def _read(features: Tensor, places: Tensor) -> Tensor:
    """Sample a feature map bilinearly at places [K, P, 2] of the 512 px canvas, giving [K, P, C]."""
    height, width = features.shape[2:]
    grid = places * places.new_tensor([2 * max(height, width) / (_CANVAS * side) for side in (width, height)]) - 1
    return F.grid_sample(features, grid[None], padding_mode="border", align_corners=False)[0].permute(1, 2, 0)
