"""The generator: two mapping networks and the synthesis network (figure 3)."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.errors import PosableError
from posable.core.generator import Generator, Kind, Slot, Spread
from posable.models.lcgan.blocks import Part, build_level
from posable.models.lcgan.config import LCGANConfig
from posable.models.lcgan.mapping import LinearMapping


class LCGAN(Generator):
    family = "lcgan"
    config: LCGANConfig

    def __init__(self, config: LCGANConfig) -> None:
        super().__init__()
        self.config = config
        self.resolution, self.channels = config.resolution, config.channels
        self.geometry_dim = config.geometry_mapping[0]
        self.z_dim = self.geometry_dim + config.appearance_mapping[0]
        self.geometry = LinearMapping(config.geometry_mapping, config.mapping_rate)
        self.appearance = LinearMapping(config.appearance_mapping, config.mapping_rate)
        self.constant = nn.Parameter(torch.empty(1, config.widths[0], 4, 4).normal_())
        self.synthesis = nn.ModuleDict()
        row_widths = {"geometry": config.geometry_mapping[-1], "appearance": config.appearance_mapping[-1]}
        slots: list[Slot] = []
        for depth, width in enumerate(config.widths[1:]):
            size = 8 << depth
            for role, part in build_level(size, config.widths[depth], width, config).items():
                self.synthesis[f"{role}{size}"] = part
                for layer, kind in part.reads.items():
                    start = slots[-1].columns.stop if slots else 0
                    slots.append(Slot(f"{role}{size}.{layer}", kind, start, row_widths[kind]))
        self.slots = tuple(slots)

    def map(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        if label is not None:
            raise PosableError("This model has no classes: leave out `label`.")
        geometry, appearance = z[:, : self.geometry_dim], z[:, self.geometry_dim :]
        return self.fill_slots({"geometry": self.geometry(geometry), "appearance": self.appearance(appearance)})

    def spread(self, kind: Kind) -> Spread:
        return (self.geometry if kind == "geometry" else self.appearance).spread()

    def synthesize(self, latent: Tensor) -> Tensor:
        return self.picture(latent, self.resolution)

    def picture(self, latent: Tensor, size: int) -> Tensor:
        """The picture as drawn so far at this size. A compact generator trains on its smaller ones first."""
        return next(image for _, image in self._run(latent) if image is not None and image.shape[-1] == size)

    def features(self, latent: Tensor, size: int) -> Tensor:
        for x, _ in self._run(latent):
            if x.shape[-1] == size:
                return x.float()
        raise PosableError(f"This model has no feature map of {size} px: use a power of two, 8 to {self.resolution}.")

    def _run(self, latent: Tensor) -> Iterator[tuple[Tensor, Tensor | None]]:
        """The features and the picture after each part; a caller that stops early pays for no more."""
        rows = iter(latent.split([slot.width for slot in self.slots], dim=1))
        x = self.constant.to(self.compute_dtype).expand(len(latent), -1, -1, -1)
        image = None
        for name, part in self.synthesis.items():
            assert isinstance(part, Part)
            result = part(x, [next(rows) for _ in part.reads])
            if name.startswith("block"):
                x = result
            else:
                image = result if image is None else result + F.interpolate(image, scale_factor=2, mode="bilinear")
            yield x, image
