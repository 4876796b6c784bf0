"""The generator: two mapping networks and the synthesis network (figure 3)."""

import copy
import math
from collections.abc import Sequence
from itertools import islice
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.generator import KINDS, Activations, Directions, Generator, Kind, LatentStats, LrGroup, Slot, Stage
from posable.core.grid import sides
from posable.core.warp import warp_plain
from posable.models.generators.lcgan.blocks import COMPACT_FIRST_PICTURE, CompactBlock, Gates, PoseField, build_level
from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.generators.lcgan.mapping import LinearMapping
from posable.models.layers import Conv, Dense, ModulatedConv, parameters_of

_LEAST_GATED = 0.15  # of the strongest direction's effect on the gates
_MOST_MOTIONS = 24


class LCGAN(Generator):
    """An LC-GAN has a stage for each block, which includes the toRGB layer where a picture is drawn at that size."""

    family = "lcgan"
    config_type = LCGANConfig
    mapping_modules = ("geometry", "appearance")
    mapping_settings = ("geometry_mapping", "appearance_mapping", "mapping_lr_multiplier", "stored_centre")
    config: LCGANConfig

    def __init__(self, config: LCGANConfig) -> None:
        super().__init__()
        self.config = config
        self.channels = config.channels
        self.geometry_dim = config.geometry_mapping[0]
        self.z_dim = self.geometry_dim + config.appearance_mapping[0]
        self.geometry = LinearMapping(
            config.geometry_mapping, config.mapping_lr_multiplier, stores_w_avg=config.stored_centre
        )
        self.appearance = LinearMapping(
            config.appearance_mapping, config.mapping_lr_multiplier, stores_w_avg=config.stored_centre
        )
        self.constant = nn.Parameter(torch.empty(1, config.widths[0], *config.constant).normal_())
        self.synthesis = nn.ModuleDict()
        self._slots_of: dict[str, list[Slot]] = {}
        self._style_layers: dict[Slot, Dense] = {}
        row_widths = {"geometry": config.geometry_mapping[-1], "appearance": config.appearance_mapping[-1]}
        stages = []
        columns = 0
        for depth, width in enumerate(config.widths[1:], 1):
            shape = config.constant[0] << depth, config.constant[1] << depth
            level = build_level(max(shape), config.widths[depth - 1], width, config)
            for role, part in level.items():
                name = f"{role}{max(shape)}"
                self.synthesis[name] = part
                self._slots_of[name] = []
                for layer, kind in part.reads.items():
                    slot = Slot(f"{name}.{layer}", kind, columns, row_widths[kind], is_gate=layer == "gates")
                    self._slots_of[name].append(slot)
                    self._style_layers[slot] = part.style_layer(layer)
                    columns += slot.width
            stages.append(Stage(columns, shape, width, sum(part.work(math.prod(shape)) for part in level.values())))
        self.slots = tuple(self._style_layers)
        self.field_slot = next((slot for slot in self.slots if slot.name.endswith(".pose")), None)
        self.stages = tuple(stages)

    def map(self, z: Tensor, label: Tensor | None = None) -> Tensor:
        geometry, appearance = z.split([self.geometry_dim, self.z_dim - self.geometry_dim], dim=1)
        return self.fill_slots({"geometry": self.geometry(geometry), "appearance": self.appearance(appearance)})

    def latent_stats(self, kind: Kind) -> LatentStats:
        return self._mapping(kind).latent_stats()

    def mean_latent(self) -> Tensor:
        return self.fill_slots({kind: self._mapping(kind).mean() for kind in KINDS})[None]

    def directions(self, kind: Kind) -> Directions:
        """Return the learned axes (section 3.2). Direction k is column k of this kind's part of z."""
        axes = self.latent_stats(kind).axes
        rows = [axes if slot.kind == kind else axes.new_zeros(len(axes), slot.width) for slot in self.slots]
        return Directions(torch.cat(rows, dim=1), axes.norm(dim=1))

    def eigenvalues(self, kind: Kind) -> Tensor:
        """Return the learned eigenvalues of the code's covariance (section 3.2, figure 9)."""
        return self._mapping(kind).lengths.detach().square()

    def style_weights(self, slots: Sequence[Slot]) -> Tensor:
        return torch.cat([self._style_layers[slot].weight for slot in slots])

    def gate_weights(self) -> Tensor:
        """Return the linear map [gates, row width] from a row of geometry to the gates, before they are normalised."""
        return torch.cat([each.style.weight * each.style.scale for each in self.modules() if isinstance(each, Gates)])

    def gated_codes(self) -> Tensor:
        """Return the orthonormal directions [directions, geometry_dim] of z that reach the gates, if there are any."""
        if not self.config.gated_size:
            return torch.zeros(0, self.geometry_dim, device=self.device)
        gains = self.gate_weights() @ self.latent_stats("geometry").axes.T
        _, strengths, codes = torch.linalg.svd(gains.detach().cpu(), full_matrices=False)
        return codes[strengths > _LEAST_GATED * strengths[0]].to(self.device)

    def natural_motions(self) -> Tensor:
        """Return the directions of the geometry code that reach the gates or, with no gates, its longest axes."""
        moves, lengths = self.directions("geometry")
        codes = self.gated_codes()
        return codes @ moves if len(codes) else moves[lengths.argsort(descending=True, stable=True)[:_MOST_MOTIONS]]

    def own_field(self, latent: Tensor, size: int) -> Tensor:
        """Return the pose field on `size` cells along the longer side, in units in which that side spans -1..1."""
        assert self.field_slot is not None
        height, width = (size * side // self.resolution for side in self.shape)
        field = self.synthesis.get_submodule(self.field_slot.name)(latent[:, self.field_slot.columns], (height, width))
        return field * sides((height, width), field.device) / size

    def tunable_parameters(self) -> list[nn.Parameter]:
        return [self.constant, *(layer.weight for layer in self.modules() if isinstance(layer, Conv | ModulatedConv))]

    def lr_groups(self) -> dict[LrGroup, list[nn.Parameter]]:
        convolutions = [layer for layer in self.modules() if isinstance(layer, ModulatedConv)]
        return {
            "kernel": [layer.weight for layer in convolutions if layer.demodulate],
            "mapping": parameters_of([self.geometry, self.appearance]),
            "style": parameters_of(layer.style for layer in self.modules() if isinstance(layer, ModulatedConv | Gates)),
        }

    @torch.no_grad()
    def init_for_warm_start(self, geometry_lengths: Tensor, appearance_lengths: Tensor, size: int) -> None:
        self.geometry.lengths.copy_(geometry_lengths)
        self.appearance.lengths.copy_(appearance_lengths)
        if self.config.gated_size:  # the gates can then read some columns of z and ignore the others
            self.geometry.orthogonalise()

    def fold_constants(self) -> None:
        for mapping in (self.geometry, self.appearance):
            mapping.folded_basis = mapping.basis()

    def with_fixed_appearance(self, latent: Tensor) -> Self:
        """Return a copy whose kernels hold the styles of this appearance."""
        fixed = copy.deepcopy(self)
        for slot in self.slots_of("appearance"):
            fixed.synthesis.get_submodule(slot.name).fix_style(latent[:, slot.columns], self.compute_dtype)  # type: ignore[operator]
        return fixed

    def inherit_weights(self, smaller: Generator) -> None:
        """Copy the shared weights, and the pose field's too, which serve at any size and may move to another block."""
        super().inherit_weights(smaller)
        ours, theirs = ([each for each in net.modules() if isinstance(each, PoseField)] for net in (self, smaller))
        for field, inherited in zip(ours, theirs, strict=False):
            field.load_state_dict(inherited.state_dict())

    def run_stage(self, index: int, before: Activations | None, latent: Tensor) -> Activations:
        x, picture = before or Activations(self.constant.to(self.compute_dtype).expand(latent.shape[0], -1, -1, -1))
        block, to_rgb = (f"{role}{self.stages[index].size}" for role in ("block", "to_rgb"))
        x = self._run_part(block, x, latent)
        if to_rgb not in self.synthesis:
            return Activations(x)
        drawn = self._run_part(to_rgb, x, latent)
        if picture is not None:
            drawn = drawn + F.interpolate(picture, scale_factor=2, mode="bilinear")
        return Activations(x, drawn)

    def synthesize_at(self, latent: Tensor, size: int) -> Tensor:
        """Warp a compact generator's first picture instead of its features. That is cheaper, and toRGB is linear."""
        longer_side = size * self.resolution // self.shape[1]
        if self.config.blocks != "compact" or not longer_side == COMPACT_FIRST_PICTURE <= self.resolution:
            return super().synthesize_at(latent, size)
        *_, before = islice(self.run(latent), self.stage_at(longer_side))
        block = f"block{longer_side}"
        features, flow = cast(CompactBlock, self.synthesis[block]).draw(before.features, self._rows_of(block, latent))
        picture = self._run_part(f"to_rgb{longer_side}", features, latent)
        return picture if flow is None else warp_plain(picture, flow, "bilinear")

    def _run_part(self, name: str, x: Tensor, latent: Tensor) -> Tensor:
        return self.synthesis[name](x, self._rows_of(name, latent))

    def _rows_of(self, name: str, latent: Tensor) -> list[Tensor]:
        slots = self._slots_of[name]
        columns = latent[:, slots[0].columns.start : slots[-1].columns.stop]
        return list(columns.split([slot.width for slot in slots], dim=1))  # each slice's gradient is a whole latent

    def _mapping(self, kind: Kind) -> LinearMapping:
        return self.geometry if kind == "geometry" else self.appearance
