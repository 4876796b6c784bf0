"""What both StyleGANs share: one w for each layer, and SeFa's directions."""

from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Directions, Generator, Kind, Slot, Spread
from posable.models.layers import Dense
from posable.models.stylegan.config import MappingConfig
from posable.models.stylegan.mapping import Mapping, with_fixed_signs

_GEOMETRY_ROWS = 6
_FIRST_FINE_ROW = 10  # from here on, rows mostly set colour
_DIRECTIONS_PER_GROUP = 24


class StyleGAN(Generator):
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

    def spread(self, kind: Kind) -> Spread:
        return self.mapping.spread()

    def mean_latent(self) -> Tensor:
        return self.mapping.average.repeat(1, len(self.slots))

    def directions(self, kind: Kind) -> Directions:
        """SeFa's, for each group of rows of this kind."""
        rows = range(len(self.slots))
        groups = {
            "geometry": [rows[: self._geometry_rows]],
            "appearance": [rows[self._geometry_rows : _FIRST_FINE_ROW], rows[_FIRST_FINE_ROW:]],
        }[kind]
        moves, strengths = zip(*(self._factorise(group) for group in groups if group), strict=True)
        return Directions(torch.cat(moves), torch.cat(strengths))

    def _factorise(self, rows: range) -> Directions:
        """Shen and Zhou, CVPR 2021: the directions of w that change these rows' styles most."""
        weights = torch.cat([style.weight for style in self.styles()[rows.start : rows.stop]])
        weights = F.normalize(weights.detach().cpu().double(), dim=1)
        gains, vectors = torch.linalg.eigh(weights.T @ weights / len(weights))
        count = min(_DIRECTIONS_PER_GROUP, len(weights))
        gains, vectors = gains.flip(0)[:count].float(), with_fixed_signs(vectors.T.flip(0)[:count]).float()
        deviations = (vectors @ self.mapping.spread().axes.cpu().T).norm(dim=1)
        moves = (vectors * deviations[:, None]).repeat(1, len(rows))
        moves = F.pad(moves, (rows.start * self.w_dim, self.latent_dim - rows.stop * self.w_dim))
        return Directions(moves.to(self.device), (gains.clamp(min=0).sqrt() * deviations).to(self.device))

    def row(self, latent: Tensor, index: int) -> Tensor:
        return latent[:, self.slots[index].columns]
