"""What the StyleGANs share: a mapping network, one row of w for each layer (W+), and SeFa's directions."""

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
    """The base of the StyleGAN families. The first six rows count as geometry, and the others as appearance."""

    mapping_modules = ("mapping",)
    mapping_settings = ("mapping",)

    def __init__(self, mapping: MappingConfig, rows: int) -> None:
        super().__init__()
        self.mapping = Mapping(mapping)
        self.z_dim = mapping.z_dim
        self.classes = mapping.classes
        self.w_dim = mapping.w_dim
        self.w_shape = rows, mapping.w_dim
        self._geometry_rows = min(_GEOMETRY_ROWS, rows - 1)
        self.slots = tuple(
            Slot(f"w{row}", "geometry" if row < self._geometry_rows else "appearance", row * self.w_dim, self.w_dim)
            for row in range(rows)
        )

    @abstractmethod
    def style_layers(self) -> list[list[Dense]]:
        """List, for each row of the latent, the affine layers that turn it into styles.

        As in SeFa's own code, a toRGB layer that shares a convolution's row is left out.
        """

    def map(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        return self.mapping(z, label).repeat(1, len(self.slots))

    def latent_stats(self, kind: Kind) -> LatentStats:
        return self.mapping.latent_stats()

    def mean_latent(self) -> Tensor:
        return self.mapping.w_avg.repeat(1, len(self.slots))

    def update_mean_latent(self) -> None:
        self.mapping.w_avg.copy_(self.mapping.latent_stats().mean)

    def derived_tensors(self) -> set[str]:
        return {"mapping.w_avg"} if self.mapping.has_estimated_w_avg() else set()

    def directions(self, kind: Kind) -> Directions:
        """Find SeFa's directions for each group of rows of this kind: the coarse rows, or the middle and fine ones."""
        groups = {
            "geometry": [self.slots[: self._geometry_rows]],
            "appearance": [self.slots[self._geometry_rows : _FIRST_FINE_ROW], self.slots[_FIRST_FINE_ROW:]],
        }[kind]
        found = (self.factorise(group, _DIRECTIONS_PER_GROUP) for group in groups if group)
        return Directions(*map(torch.cat, zip(*found, strict=True)))

    def spectrum(self, kind: Kind) -> Tensor:
        """Return the variances of w along its principal axes, which both kinds share."""
        return self.latent_stats(kind).axes.square().sum(1).sort(descending=True).values

    def style_weights(self, slots: Sequence[Slot]) -> Tensor:
        by_slot = zip(self.slots, self.style_layers(), strict=True)
        return torch.cat([layer.weight for slot, layers in by_slot if slot in slots for layer in layers])

    def row(self, latent: Tensor, index: int) -> Tensor:
        """Take one row [N, w_dim] out of a latent."""
        return latent[:, self.slots[index].columns]
