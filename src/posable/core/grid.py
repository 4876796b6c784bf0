"""Positions on a square map, as `grid_sample` takes them."""

import torch
from torch import Tensor


def pixel_centres(size: int, device: torch.device) -> Tensor:
    """[2, size, size]: x then y, in -1..1."""
    line = (torch.arange(size, device=device) + 0.5) * (2 / size) - 1
    return torch.stack(torch.meshgrid(line, line, indexing="xy"))
