"""Synthesis blocks (figure 3): appearance draws the features, and geometry moves them along a flow field."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.generator import Kind
from posable.core.grid import Shape, pixel_centres, sides
from posable.core.reference import uses_reference_operations
from posable.core.warp import warp
from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.layers import RELU_GAIN, Conv, Dense, ModulatedConv, leaky
from posable.models.ops.bands import Rows, assemble, band_height, rows_of, suits_bands, through
from posable.models.ops.filters import box_blur

# A compact generator has flow fields up to the first size, and draws a picture at every size from the second.
COMPACT_LAST_FLOW = 32
COMPACT_FIRST_PICTURE = 64
_POSE_WAVES = 6  # along each axis


class Part(nn.Module):
    """A part is a block or a toRGB layer. It is called with one latent row for each entry of `reads`."""

    reads: dict[str, Kind]

    def convolutions(self) -> list[ModulatedConv]:
        """List the modulated convolutions."""
        return [layer for layer in self.children() if isinstance(layer, ModulatedConv)]

    def style_layer(self, reader: str) -> Dense:
        """Return the linear layer that takes the row of one entry of `reads`."""
        layer = getattr(self, reader)
        return layer.amounts if isinstance(layer, PoseField) else layer.style

    def work(self, pixels: int) -> int:
        """Count the multiply-adds for an output of so many pixels."""
        return sum(layer.work(pixels // 4 if layer.upsampling else pixels) for layer in self.convolutions())


class PaperBlock(Part):
    """The paper's residual block, which doubles the size and then warps its features along a flow field."""

    def __init__(self, inputs: int, outputs: int, config: LCGANConfig) -> None:
        super().__init__()
        geometry = config.geometry_mapping[-1]
        appearance = config.appearance_mapping[-1]
        self.reads = {"conv0": "appearance", "conv1": "appearance", "flow": "geometry"}
        self.skip = Conv(inputs, outputs, 1, bias=False, gain=math.sqrt(0.5))
        self.conv0 = ModulatedConv(inputs, outputs, appearance, upsampling="transposed", gain=RELU_GAIN)
        self.conv1 = ModulatedConv(outputs, outputs, appearance)
        self.flow = ModulatedConv(inputs, 2, geometry, upsampling="transposed")
        self.max_flow = config.max_flow
        self.corner_grid = config.corner_grid

    def forward(self, x: Tensor, rows: Sequence[Tensor]) -> Tensor:
        height, width = x.shape[2:]
        conv0 = self.conv0.styled(rows[0], x.dtype, height * width)
        conv1 = self.conv1.styled(rows[1], x.dtype, 4 * height * width)
        doubled = through(conv0, rows_of(x), height, reach=1, scale=2)
        drawn = through(lambda band: leaky(conv1(leaky(box_blur(band)))), doubled, 2 * height, reach=2)
        skipped = through(self._skipped, rows_of(x), height, reach=1, scale=2)
        y = _in_bands(lambda *band: drawn(*band) + skipped(*band), x, rows[0], self.conv1, scale=2)
        flow = self.max_flow * box_blur(self.flow(x, rows[2]).float()).tanh()
        if self.corner_grid:
            flow = flow + pixel_centres(y.shape[2:], y.device) / (sides(y.shape[2:], y.device) - 1)
        return warp(y, flow, "bicubic")

    def _skipped(self, x: Tensor) -> Tensor:
        return box_blur(F.interpolate(self.skip(x), scale_factor=2))


class PaperToRGB(Part):
    """The paper's toRGB: a 3x3 and a 1x1 modulated convolution."""

    def __init__(self, inputs: int, config: LCGANConfig) -> None:
        super().__init__()
        self.reads = {"conv0": "appearance", "conv1": "appearance"}
        self.conv0 = ModulatedConv(inputs, inputs, config.appearance_mapping[-1])
        self.conv1 = ModulatedConv(inputs, config.channels, config.appearance_mapping[-1], kernel=1)

    def forward(self, x: Tensor, rows: Sequence[Tensor]) -> Tensor:
        height, width = x.shape[2:]
        conv0, conv1 = (
            conv.styled(row, x.dtype, height * width) for conv, row in zip(self.convolutions(), rows, strict=True)
        )
        drawn = through(lambda band: conv1(leaky(conv0(band))), rows_of(x), height, reach=1)
        return _in_bands(drawn, x, rows[0], self.conv0).float()


def _in_bands(source: Rows, x: Tensor, row: Tensor, widest: ModulatedConv, scale: int = 1) -> Tensor:
    """Compute a map that is `scale` times as large as x. For one picture on a CPU, that goes a band at a time."""
    height, width = (scale * side for side in x.shape[2:])
    is_banded = suits_bands(x, row, widest.weight[:1])
    return assemble(source, height, band_height(height, width * len(widest.weight)) if is_banded else height)


class PoseField(nn.Module):
    """A smooth flow field that is linear in geometry and knows no appearance: an affine map plus slow cosines.

    It carries the large motions. A flow that is read from features also gets used for drawing. A warp of a coarse
    map fades eyes instead of moving them, and leaves the fur that later layers draw stuck to the screen.
    """

    def __init__(self, row_width: int) -> None:
        super().__init__()
        self.amounts = Dense(row_width, 2 * (2 + _POSE_WAVES**2))
        with torch.no_grad():
            self.amounts.weight.mul_(0.1)

    def forward(self, row: Tensor, shape: Shape) -> Tensor:
        shapes = (_pose_shapes if uses_reference_operations() else _cached_pose_shapes)(shape, row.device)
        return (self.amounts(row).unflatten(1, (2, -1)) @ shapes).unflatten(2, shape)


def _pose_shapes(shape: Shape, device: torch.device) -> Tensor:
    """Return the fields [shapes, height * width] that a pose field mixes: x, y, and products of cosines."""
    centres = pixel_centres(shape, device)
    order = torch.arange(_POSE_WAVES, device=device)
    down, across = (
        torch.cos(order[:, None] * (line + 1) * (math.pi / 2)) for line in (centres[1, :, 0], centres[0, 0])
    )
    heights = 1 / (1 + (order[:, None].square() + order.square()).sqrt())
    cosines = torch.einsum("ij,ih,jw->ijhw", heights, down, across).flatten(0, 1)
    return 0.08 * torch.cat([centres, cosines]).flatten(1)


_cached_pose_shapes = functools.cache(torch.inference_mode(False)(_pose_shapes))


class Gates(nn.Module):
    """Geometry's gains on the input channels of a block's two convolutions, each set with a mean square of 1.

    They let a pose show what no warp can, such as the far side of a head.
    """

    def __init__(self, row_width: int, channels: tuple[int, int]) -> None:
        super().__init__()
        self.style = Dense(row_width, sum(channels), bias=1.0)
        self.channels = list(channels)

    def forward(self, row: Tensor) -> list[Tensor]:
        parts = self.style(row).split(self.channels, dim=1)
        return [gains * (gains.square().mean(1, keepdim=True) + 1e-8).rsqrt() for gains in parts]


class CompactBlock(Part):
    """A lighter block without a skip connection. Small ones have a flow field and gates, and one has the pose field."""

    def __init__(self, inputs: int, outputs: int, size: int, config: LCGANConfig) -> None:
        super().__init__()
        geometry = config.geometry_mapping[-1]
        appearance = config.appearance_mapping[-1]
        self.reads = {"conv0": "appearance", "conv1": "appearance"}
        self.conv0 = ModulatedConv(inputs, outputs, appearance, upsampling="nearest", gain=RELU_GAIN)
        self.conv1 = ModulatedConv(outputs, outputs, appearance, gain=RELU_GAIN)
        self.max_flow = config.max_flow
        if size <= COMPACT_LAST_FLOW:
            self.reads["flow"] = "geometry"
            self.flow = ModulatedConv(inputs, 2, geometry, demodulate=False, gain=0.3)
            nn.init.normal_(self.flow.weight, std=0.3)
        if size <= config.gated_size:
            self.reads["gates"] = "geometry"
            self.gates = Gates(geometry, (inputs, outputs))
        if size == min(config.pose_size, max(config.resolution, COMPACT_LAST_FLOW)):
            self.reads["pose"] = "geometry"
            self.pose = PoseField(geometry)

    def forward(self, x: Tensor, rows: Sequence[Tensor]) -> Tensor:
        y, flow = self.draw(x, rows)
        return y if flow is None else warp(y, flow, "bilinear")

    def draw(self, x: Tensor, rows: Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
        """Return the block's features before its warp, and that warp's flow field if it has one."""
        row = dict(zip(self.reads, rows, strict=True))
        gains = self.gates(row["gates"]) if "gates" in row else (1.0, 1.0)
        y = x
        for conv, style, gain in zip((self.conv0, self.conv1), rows, gains, strict=False):
            y = leaky(conv.styled(style, y.dtype, y.shape[2] * y.shape[3], input_gain=gain)(y))
        flows = []
        if "flow" in row:
            read = F.interpolate(self.flow(x, row["flow"]).float(), scale_factor=2, mode="bilinear")
            flows.append(self.max_flow * read.tanh())
        if "pose" in row:
            flows.append(self.pose(row["pose"], (y.shape[2], y.shape[3])))
        return y, sum(flows[1:], flows[0]) if flows else None


class CompactToRGB(Part):
    """A toRGB layer that draws a picture, or detail on the one before.

    Detail starts at zero, so adding a level changes nothing at first.
    """

    def __init__(self, inputs: int, config: LCGANConfig, *, adds_detail: bool) -> None:
        super().__init__()
        self.reads = {"conv": "appearance"}
        self.conv = ModulatedConv(
            inputs, config.channels, config.appearance_mapping[-1], kernel=1, demodulate=False, gain=0.25
        )
        if adds_detail:
            nn.init.zeros_(self.conv.weight)

    def forward(self, x: Tensor, rows: Sequence[Tensor]) -> Tensor:
        return self.conv(x, rows[0]).float()


def build_level(size: int, inputs: int, outputs: int, config: LCGANConfig) -> dict[str, Part]:
    """Build the block that makes the features of this size and, where a picture is drawn from them, its toRGB."""
    level: dict[str, Part]
    if config.blocks == "paper":
        level = {"block": PaperBlock(inputs, outputs, config)}
        if size == config.resolution:
            level["to_rgb"] = PaperToRGB(outputs, config)
        return level
    level = {"block": CompactBlock(inputs, outputs, size, config)}
    if size >= min(COMPACT_FIRST_PICTURE, config.resolution):
        level["to_rgb"] = CompactToRGB(outputs, config, adds_detail=size > COMPACT_FIRST_PICTURE)
    return level
