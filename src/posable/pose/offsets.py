"""The coordinates in which poses are measured and solved."""

import math
from functools import cached_property

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.cost import coarse_size


class Offsets:
    """Converts between changes of the latent and offsets: for each slot, standard deviations along each principal axis.

    The slots are those of geometry that reach the coarse features. What any other does could not be seen there.
    """

    def __init__(self, generator: Generator) -> None:
        reads = generator.stages[generator.stage_at(coarse_size(generator))].reads
        self.slots = [slot for slot in generator.slots_of("geometry") if slot.start < reads]
        self.axes = generator.latent_stats("geometry").axes
        self.dimensions = len(self.slots) * len(self.axes)
        self._columns = generator.in_slots(torch.ones_like(self.axes[:1]), self.slots)[0].bool()

    def change(self, offsets: Tensor) -> Tensor:
        """Return the changes [N, latent_dim] of the latent that offsets [N, dimensions] stand for."""
        return self._in_columns(self.by_slot(offsets) @ self.axes)

    def of(self, changes: Tensor) -> Tensor:
        """Return the offsets that come nearest to changes [N, latent_dim]."""
        return (self.by_slot(changes[:, self._columns]) @ self._inverse_axes).flatten(1)

    def per_unit(self, slopes: Tensor) -> Tensor:
        """Convert slopes [N, latent_dim] per unit of the latent to slopes per unit of offset."""
        return (self.by_slot(slopes[:, self._columns]) @ self.axes.T).flatten(1).nan_to_num(0, 0, 0)

    def per_column(self, slopes: Tensor) -> Tensor:
        """Convert slopes [N, dimensions] per unit of offset to slopes per unit of the latent."""
        return self._in_columns(self.by_slot(slopes) @ self._inverse_axes.T)

    def by_slot(self, values: Tensor) -> Tensor:
        """Split rows [N, slots * width] into [N, slots, width]."""
        return values.unflatten(1, (len(self.slots), -1))

    def per_slot(self, lengths: Tensor) -> Tensor:
        """Convert the lengths of offsets to how far each moves one slot on average."""
        return lengths / math.sqrt(len(self.slots))

    def _in_columns(self, rows: Tensor) -> Tensor:
        result = rows.new_zeros(len(rows), len(self._columns))
        result[:, self._columns] = rows.flatten(1)
        return result

    @cached_property
    def _inverse_axes(self) -> Tensor:
        with torch.inference_mode(False):
            return torch.linalg.pinv(self.axes.cpu().double(), rtol=1e-3).to(self.axes)
