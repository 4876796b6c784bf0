"""The one interface that dragging, sliders and sampling are written against."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from posable.core.devices import Placement

Kind = Literal["geometry", "appearance"]
KINDS: tuple[Kind, ...] = ("geometry", "appearance")


@dataclass(frozen=True)
class Slot:
    """The columns of a latent that one layer reads."""

    name: str
    kind: Kind
    start: int
    width: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)


@dataclass(frozen=True)
class Spread:
    """How the slots of one kind vary: as `mean + u @ axes`, with u standard normal."""

    mean: Tensor  # [width]
    axes: Tensor  # [directions, width]

    @property
    def covariance(self) -> Tensor:
        return self.axes.T @ self.axes


class Generator(nn.Module, ABC):
    """A latent is a float32 tensor [N, latent_dim]: every slot's row, side by side."""

    family: ClassVar[str]
    config: BaseModel
    resolution: int
    channels: int
    z_dim: int
    geometry_dim: int
    slots: tuple[Slot, ...]
    compute_dtype: torch.dtype = torch.float32

    @abstractmethod
    def map(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        """The latent of z [N, z_dim], untruncated."""

    @abstractmethod
    def synthesize(self, latent: Tensor) -> Tensor:
        """Float32 pictures [N, channels, resolution, resolution], nominally -1..1."""

    @abstractmethod
    def features(self, latent: Tensor, size: int) -> Tensor:
        """Stop early, at the float32 feature map [N, C, size, size] that is aligned with the picture."""

    @abstractmethod
    def spread(self, kind: Kind) -> Spread:
        """The distribution of a slot of this kind under `map`."""

    @property
    def latent_dim(self) -> int:
        return sum(slot.width for slot in self.slots)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def place(self, placement: Placement) -> Self:
        self.compute_dtype = placement.dtype
        return placement.take(self)

    def fill_slots(self, rows: dict[Kind, Tensor]) -> Tensor:
        """A latent in which every slot holds the row [..., width] of its kind."""
        return torch.cat([rows[slot.kind] for slot in self.slots], dim=-1)

    def mean_latent(self) -> Tensor:
        return self.fill_slots({kind: self.spread(kind).mean for kind in KINDS})[None]

    def columns_of(self, kind: Kind) -> Tensor:
        """A mask [latent_dim] of the slots of this kind."""
        return torch.cat([torch.full((slot.width,), slot.kind == kind) for slot in self.slots]).to(self.device)
