"""The model that users hold: a generator with its card, and any latent transformer and encoder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from posable.core.card import Card
from posable.core.encoder import Encoder
from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.core.transformer import Transformer

DEFAULT_TRUNCATION = 0.7
_VALUES_AT_ONCE = 1 << 22
SEED_COUNT = 2**32

Label = Tensor | Sequence[int] | int | None  # class indices [N], or one for all


def check_seed(seed: int) -> int:
    """Return a seed as an int, or raise a `PosableError` if it is not a whole number in range."""
    if not isinstance(seed, Integral) or not 0 <= seed < SEED_COUNT:
        raise PosableError(f"A seed is a whole number from 0 to {SEED_COUNT - 1}, not {seed!r}.")
    return int(seed)


@dataclass(frozen=True, repr=False)
class Model:
    """A model generates pictures from seeds or latents, and checks its callers' input. `posable.load` returns one."""

    generator: Generator
    card: Card
    transformer: Transformer | None = None
    encoder: Encoder | None = None
    source: Path | None = field(default=None, compare=False)  # the file that it was loaded from; never stored

    @property
    def resolution(self) -> int:
        """The pictures' longer side."""
        return self.generator.resolution

    @property
    def size(self) -> tuple[int, int]:
        """The pictures' width and height."""
        height, width = self.generator.shape
        return width, height

    @property
    def classes(self) -> int:
        """The number of classes, which is 0 unless the model is conditional."""
        return self.generator.classes

    @property
    def z_dim(self) -> int:
        return self.generator.z_dim

    @property
    def geometry_dim(self) -> int:
        """How many leading columns of z are geometry."""
        return self.generator.geometry_dim

    def z_for(self, seeds: Iterable[int]) -> Tensor:
        """Draw one z for each seed, as [N, z_dim]. NVIDIA's scripts use the same stream, which NumPy keeps stable."""
        rows = [np.random.RandomState(check_seed(seed)).randn(self.z_dim) for seed in seeds]
        return torch.from_numpy(np.array(rows, np.float32).reshape(len(rows), self.z_dim))

    def map(self, z: Tensor, truncation: float = DEFAULT_TRUNCATION, label: Label = None) -> Tensor:
        """Map z to its latent. Truncation 1 keeps the full variety, and 0 gives the average picture."""
        if not np.isfinite(truncation):
            raise PosableError(f"Truncation must be a finite number, usually from 0 to 1, not {truncation}.")
        z = self._rows(z, "z", self.z_dim)
        latent = self.generator.map(z, self._labels(label, len(z)))
        return self.generator.mean_latent().lerp(latent, truncation)

    def synthesize(self, latent: Tensor) -> Tensor:
        """Draw a latent's float32 pictures [N, C, H, W] on the model's device, nominally in -1..1 and not clipped.

        A StyleGAN's latent may also come as its own code has it, [N, rows, w_dim].
        """
        slots = self.generator.slots
        latent = torch.as_tensor(latent)
        if all(latent.shape[1:] == (len(slots), slot.width) for slot in slots):
            latent = latent.flatten(1)
        rows = self._rows(latent, "The latent", self.generator.latent_dim)
        # In parts, so that the layers' memory does not grow with N.
        at_once = max(1, _VALUES_AT_ONCE // max(stage.size**2 * stage.channels for stage in self.generator.stages))
        parts = [self.generator.synthesize(part) for part in rows.split(at_once)]
        return (parts[0] if len(parts) == 1 else torch.cat(parts)).contiguous()

    def generate(self, z: Tensor, truncation: float = DEFAULT_TRUNCATION, label: Label = None) -> Tensor:
        """Generate pictures from z [N, z_dim]: `map`, and then `synthesize`."""
        return self.synthesize(self.map(z, truncation, label))

    def _rows(self, rows: Tensor, name: str, width: int) -> Tensor:
        rows = torch.as_tensor(rows, dtype=torch.float32, device=self.generator.device)
        if rows.ndim != 2 or rows.shape[1] != width:
            raise PosableError(f"{name} must have the shape [N, {width}] for this model, not {list(rows.shape)}.")
        if not rows.isfinite().all():
            raise PosableError(f"{name} holds values that are not finite numbers.")
        return rows

    def _labels(self, label: Label, count: int) -> Tensor | None:
        if not self.classes:
            if label is not None:
                raise PosableError("This model has no classes: leave out the label.")
            return None
        way_out = f"This model has {self.classes} classes: give a label from 0 to {self.classes - 1} for each picture."
        try:
            labels = torch.as_tensor(label, device=self.generator.device).expand(count)
        except (TypeError, ValueError, RuntimeError) as error:
            raise PosableError(way_out) from error
        if not torch.isin(labels.float(), torch.arange(self.classes, device=labels.device)).all():
            raise PosableError(way_out)
        return labels.long()

    def __repr__(self) -> str:
        return f"<posable.Model: {self.generator.family}, {self.resolution} px, z_dim {self.z_dim}>"
