"""What both StyleGANs share: one w for each layer, and SeFa's directions."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from posable.core.generator import Directions, Generator, Kind, LatentStats, Slot
from posable.models.generators.stylegan.config import MappingConfig
from posable.models.generators.stylegan.mapping import Mapping
from posable.models.layers import Dense

_GEOMETRY_ROWS = 6
_FIRST_FINE_ROW = 10  # from here on, rows mostly set colour
_DIRECTIONS_PER_GROUP = 24


class StyleGAN(Generator):
    mapping_modules = ("mapping",)
    mapping_settings = ("mapping",)

    def __init__(self, mapping: MappingConfig, rows: int) -> None:
        super().__init__()
        self.mapping = Mapping(mapping)
        self.z_dim, self.classes, self.w_dim = mapping.z_dim, mapping.classes, mapping.w_dim
        self._geometry_rows = min(_GEOMETRY_ROWS, rows - 1)
        self.slots = tuple(
            Slot(f"w{row}", "geometry" if row < self._geometry_rows else "appearance", row * self.w_dim, self.w_dim)
            for row in range(rows)
        )

    @abstractmethod
    def styles(self) -> list[Dense]:
        """For each row, the layer that turns it into a style."""

    def map(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        return self.mapping(z, label).repeat(1, len(self.slots))

    def latent_stats(self, kind: Kind) -> LatentStats:
        return self.mapping.latent_stats()

    def mean_latent(self) -> Tensor:
        return self.mapping.average.repeat(1, len(self.slots))

    def derived_tensors(self) -> set[str]:
        return {"mapping.average"} if self.mapping.has_estimated_average() else set()

    def directions(self, kind: Kind) -> Directions:
        """SeFa's, for each group of rows of this kind."""
        groups = {
            "geometry": [self.slots[: self._geometry_rows]],
            "appearance": [self.slots[self._geometry_rows : _FIRST_FINE_ROW], self.slots[_FIRST_FINE_ROW:]],
        }[kind]
        found = (self.factorise(group, _DIRECTIONS_PER_GROUP) for group in groups if group)
        return Directions(*map(torch.cat, zip(*found, strict=True)))

    def readers(self, slots: Sequence[Slot]) -> Tensor:
        """As in SeFa's own code, a painter that shares a row is left out."""
        return torch.cat([style.weight for slot, style in zip(self.slots, self.styles(), strict=True) if slot in slots])

    def row(self, latent: Tensor, index: int) -> Tensor:
        return latent[:, self.slots[index].columns]
