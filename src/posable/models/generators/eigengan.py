"""He, Kan and Shan, *EigenGAN*, ICCV 2021: each layer adds a point of a learned linear subspace to its features."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.generator import Activations, Directions, Generator, Kind, LatentStats, LrGroup, Slot, Stage
from posable.models.layers import RELU_GAIN, Conv, Dense
from posable.models.ops.convolution import Convolution
from posable.models.ops.weight_cache import WeightCache
from posable.models.sizes import Width

_FIRST_SIZE = 4
_GEOMETRY_LAYERS = 4  # it does not tell the kinds apart itself, so the layers up to 32 px count as geometry


class EigenGANConfig(BaseModel, frozen=True, extra="forbid"):
    # Feature channels at 4 px, then after each doubling.
    widths: Annotated[tuple[Width, ...], Field(min_length=3, max_length=10)]
    axes: Annotated[int, Field(ge=1, le=64)] = 6  # of each layer's subspace
    noise_rows: Annotated[int, Field(ge=1, le=128)] = 8  # the bottom noise is so many rows of that width
    channels: Literal[1, 3] = 3


class Subspace(nn.Module):
    """A layer's linear subspace, whose point for z is phi = U L z + mu."""

    def __init__(self, axes: int, channels: int, size: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.empty(axes, channels * size**2).normal_())
        self.lengths = nn.Parameter(torch.tensor([3.0 * rank for rank in range(axes, 0, -1)]))  # L
        self.origin = nn.Parameter(torch.zeros(channels, size, size))  # mu
        self._basis = WeightCache[Tensor]()

    def basis(self) -> Tensor:
        """Compute the rows of U by Gram-Schmidt, as the authors' code does, so that training needs no penalty."""
        return self._basis.get([self.vectors], self._orthonormalised)

    def _orthonormalised(self) -> Tensor:
        rows: list[Tensor] = []
        for vector in self.vectors:
            rows.append(F.normalize(vector - sum((vector * row).sum() * row for row in rows), dim=0))
        return torch.stack(rows)

    def forward(self, z: Tensor) -> Tensor:
        return ((z * self.lengths) @ self.basis()).unflatten(1, self.origin.shape) + self.origin


class Upsampling(nn.Module):
    """A transposed 3x3 convolution with a stride of 2 and an equalised learning rate."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs, 3, 3).normal_())
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.scale = gain / math.sqrt(inputs * 9 / 4)  # a quarter of the taps reach each pixel
        self._convolution = WeightCache[Convolution]()

    def forward(self, x: Tensor) -> Tensor:
        def derive() -> Convolution:
            return Convolution((self.weight * self.scale).to(x.dtype), 1, 2, is_transposed=True, output_padding=1)

        return self._convolution.get([self.weight], derive, x.dtype)(x, self.bias.to(x.dtype))


class Layer(nn.Module):
    """A layer doubles the size, and adds its subspace's point to the features both before and after that."""

    def __init__(self, inputs: int, outputs: int, size: int, axes: int) -> None:
        super().__init__()
        self.subspace = Subspace(axes, inputs, size)
        self.before = Conv(inputs, inputs, 1)
        self.after = Upsampling(inputs, outputs)
        self.conv0 = Upsampling(inputs, outputs, RELU_GAIN)
        self.conv1 = Conv(outputs, outputs, 3, gain=RELU_GAIN)
        self.work = size**2 * (inputs**2 + 18 * inputs * outputs + 36 * outputs**2)

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        point = self.subspace(z).to(x.dtype)
        x = self.conv0(F.leaky_relu(x + self.before(point), 0.2))
        return self.conv1(F.leaky_relu(x + self.after(point), 0.2))


class EigenGAN(Generator):
    """An EigenGAN has no mapping network. Its latent is z, with the first stage's noise moved to the front."""

    family = "eigengan"
    config_type = EigenGANConfig
    mapping_settings = ("axes", "noise_rows")
    config: EigenGANConfig

    def __init__(self, config: EigenGANConfig) -> None:
        super().__init__()
        self.config = config
        self.channels = config.channels
        self._layers = [
            Layer(inputs, outputs, _FIRST_SIZE << depth, config.axes)
            for depth, (inputs, outputs) in enumerate(pairwise(config.widths))
        ]
        self.layers = nn.ModuleList(self._layers)
        self._noise_dim = config.noise_rows * config.axes
        self.bottom = Dense(self._noise_dim, config.widths[0] * _FIRST_SIZE**2)
        self.to_rgb = Conv(config.widths[-1], config.channels, 7)
        geometry_layers = min(_GEOMETRY_LAYERS, len(self._layers) - 1)
        kinds: dict[str, Kind] = {f"noise{row}": "appearance" for row in range(config.noise_rows)}
        for depth in range(len(self._layers)):
            kinds[f"layer{_FIRST_SIZE << depth}"] = "geometry" if depth < geometry_layers else "appearance"
        self.slots = tuple(
            Slot(name, kind, index * config.axes, config.axes) for index, (name, kind) in enumerate(kinds.items())
        )
        self._layer_slots = self.slots[config.noise_rows :]
        self.z_dim = self.latent_dim
        self.geometry_dim = geometry_layers * config.axes
        self.stages = tuple(
            Stage(slot.columns.stop, (2 * _FIRST_SIZE << depth,) * 2, config.widths[depth + 1], layer.work)
            for depth, (slot, layer) in enumerate(zip(self._layer_slots, self._layers, strict=True))
        )

    def map(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        return z.roll(self._noise_dim, dims=1)

    def latent_stats(self, kind: Kind) -> LatentStats:
        return LatentStats(
            torch.zeros(self.config.axes, device=self.device), torch.eye(self.config.axes, device=self.device)
        )

    def mean_latent(self) -> Tensor:
        return torch.zeros(1, self.latent_dim, device=self.device)

    def directions(self, kind: Kind) -> Directions:
        """Return one direction for each column of the latent. A layer's axis is as strong as its entry of L."""
        strengths = torch.cat([self.style_weights([slot]).detach().norm(dim=0) for slot in self.slots_of(kind)])
        return Directions(torch.eye(self.latent_dim, device=self.device)[self.columns_of(kind)], strengths)

    def style_weights(self, slots: Sequence[Slot]) -> Tensor:
        def weight_of(slot: Slot) -> Tensor:
            if slot not in self._layer_slots:
                return self.bottom.weight[:, slot.columns] * self.bottom.scale
            subspace = self._layers[self._layer_slots.index(slot)].subspace
            return subspace.basis().T * subspace.lengths

        return torch.cat([weight_of(slot) for slot in slots])

    def tunable_parameters(self) -> list[nn.Parameter]:
        return [layer.weight for layer in self.modules() if isinstance(layer, Conv | Upsampling)]

    def lr_groups(self) -> dict[LrGroup, list[nn.Parameter]]:
        return {"plain_kernel": self.tunable_parameters()}

    def run_stage(self, index: int, before: Activations | None, latent: Tensor) -> Activations:
        if before is None:
            bottom = self.bottom(latent[:, : self._noise_dim]).unflatten(1, (-1, _FIRST_SIZE, _FIRST_SIZE))
            before = Activations(bottom.to(self.compute_dtype))
        x = self._layers[index](before.features, latent[:, self._layer_slots[index].columns])
        if index < len(self._layers) - 1:
            return Activations(x)
        return Activations(x, self.to_rgb(F.leaky_relu(x, 0.2)).float().tanh())
