"""A generator as users hold it."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from posable.core.card import Card
from posable.core.errors import PosableError
from posable.core.generator import Generator

DEFAULT_TRUNCATION = 0.7
SEED_COUNT = 2**32


def check_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or not 0 <= seed < SEED_COUNT:
        raise PosableError(f"A seed is a whole number from 0 to {SEED_COUNT - 1}, not {seed!r}.")
    return int(seed)


@dataclass(frozen=True, repr=False)
class Model:
    generator: Generator
    card: Card

    @property
    def resolution(self) -> int:
        return self.generator.resolution

    @property
    def z_dim(self) -> int:
        return self.generator.z_dim

    @property
    def geometry_dim(self) -> int:
        """How many leading columns of z are geometry."""
        return self.generator.geometry_dim

    def z_for(self, seeds: Iterable[int]) -> Tensor:
        """One z per seed, [N, z_dim]. NumPy guarantees this legacy stream, so a seed keeps its picture."""
        rows = [np.random.RandomState(check_seed(seed)).randn(self.z_dim) for seed in seeds]
        return torch.from_numpy(np.array(rows, np.float32).reshape(-1, self.z_dim))

    def map(self, z: Tensor, truncation: float = DEFAULT_TRUNCATION, label: Tensor | None = None) -> Tensor:
        """The latent of z. Truncation 1 keeps the full variety; 0 gives the average picture."""
        if not np.isfinite(truncation):
            raise PosableError(f"Truncation must be a finite number, usually from 0 to 1, not {truncation}.")
        latent = self.generator.map(self._rows(z, "z", self.z_dim), label)
        return self.generator.mean_latent().lerp(latent, truncation)

    def synthesize(self, latent: Tensor) -> Tensor:
        """Float32 pictures [N, C, H, W] on the model's device, nominally -1..1 and not clipped."""
        rows = self._rows(latent, "The latent", self.generator.latent_dim)
        # In parts, so that the layers' memory does not grow with N.
        at_once = max(1, (512 // self.resolution) ** 2)
        return torch.cat([self.generator.synthesize(part) for part in rows.split(at_once)]).contiguous()

    def generate(self, z: Tensor, truncation: float = DEFAULT_TRUNCATION, label: Tensor | None = None) -> Tensor:
        """Pictures for z [N, z_dim]; see `map` and `synthesize`."""
        return self.synthesize(self.map(z, truncation, label))

    def _rows(self, rows: Tensor, name: str, width: int) -> Tensor:
        rows = torch.as_tensor(rows, dtype=torch.float32, device=self.generator.device)
        if rows.ndim != 2 or rows.shape[1] != width:
            raise PosableError(f"{name} must have the shape [N, {width}] for this model, not {list(rows.shape)}.")
        if not rows.isfinite().all():
            raise PosableError(f"{name} holds values that are not finite numbers.")
        return rows

    def __repr__(self) -> str:
        return f"<posable.Model: {self.generator.family}, {self.resolution} px, z_dim {self.z_dim}>"
