"""StyleGAN2's synthesis network, in its skip, resnet and orig forms."""

import math

import torch
from torch import Tensor, nn

from posable.core.generator import Activations, Generator, LrGroup, Stage
from posable.core.grid import Shape
from posable.models.generators.stylegan.activations import ACTIVATIONS
from posable.models.generators.stylegan.base import StyleGAN
from posable.models.generators.stylegan.config import StyleGAN2Config
from posable.models.generators.stylegan.noise import names_if_seeded
from posable.models.generators.stylegan.shrinking import regress_missing_picture, silence
from posable.models.layers import Conv, Dense, ModulatedConv, clamped, parameters_of
from posable.models.ops.bands import Rows, assemble, band_height, rows_of, suits_bands, through
from posable.models.ops.filters import blur, double


class Layer(ModulatedConv):
    """A modulated convolution, stored noise, the activation and the clamp."""

    noise: Tensor | None

    def __init__(self, inputs: int, outputs: int, shape: Shape, config: StyleGAN2Config, *, doubles: bool) -> None:
        activate, gain = ACTIVATIONS[config.activation]
        super().__init__(
            inputs,
            outputs,
            config.mapping.w_dim,
            kernel=config.kernel,
            upsampling="unpadded" if doubles else None,
            gain=gain,
            epsilon=1e-8 / (inputs * config.kernel**2),  # NVIDIA adds its 1e-8 before the weights are scaled
        )
        self.shape = shape
        self.activate = activate
        self.clamp = config.clamp
        self.taps = tuple(2 * tap for tap in config.feature_taps)
        self.register_buffer("noise", torch.empty(shape).normal_() if config.noise else None)
        self.noise_strength = nn.Parameter(torch.zeros(())) if config.noise else None

    def rows(self, source: Rows, row: Tensor, dtype: torch.dtype) -> Rows:
        """Modulate the layer by a latent row, and offer its output as bands of rows."""
        convolved = self._doubled(source, row, dtype) if self.upsampling else self._kept_in_size(source, row, dtype)

        def finished(top: int, bottom: int) -> Tensor:
            x = convolved(top, bottom)
            if self.noise is not None and self.noise_strength is not None:
                x += (self.noise[top:bottom] * (self.noise_strength * self.gain)).to(x.dtype)
            return clamped(self.activate(x), self.clamp)

        return finished

    def _kept_in_size(self, source: Rows, row: Tensor, dtype: torch.dtype) -> Rows:
        return through(self.styled(row, dtype, math.prod(self.shape)), source, self.shape[0], reach=self.padding)

    def _doubled(self, source: Rows, row: Tensor, dtype: torch.dtype) -> Rows:
        convolve = self.styled(row, dtype, math.prod(self.shape), biased=False)
        count = len(self.taps)
        before = (count + 1) // 2 - self.padding
        after = count // 2 - self.padding

        def layer(x: Tensor) -> Tensor:
            return blur(convolve(x), self.taps, before, after, (self.bias * self.gain).to(x.dtype))

        return through(layer, source, self.shape[0] // 2, reach=(self.padding + (count + 1) // 2) // 2, scale=2)


class Block(nn.Module):
    """A block holds the layers of one size. The first block has no `conv0`."""

    def __init__(self, depth: int, config: StyleGAN2Config) -> None:
        super().__init__()
        inputs = config.widths[max(depth - 1, 0)]
        outputs = config.widths[depth]
        shape = config.constant[0] << depth, config.constant[1] << depth
        self.shape = shape
        self.config = config
        self.width = outputs
        # Rounding errors grow with every later layer, and float32 between the convolutions costs little on small maps.
        self.keeps_float32 = depth < len(config.widths) - 2 and max(shape) <= 128
        self.conv0 = Layer(inputs, outputs, shape, config, doubles=True) if depth else None
        self.conv1 = Layer(outputs, outputs, shape, config, doubles=False)
        self.skip = Conv(inputs, outputs, 1, bias=False) if depth and config.architecture == "resnet" else None
        self.to_rgb = None
        if config.architecture == "skip" or depth == len(config.widths) - 1:
            self.to_rgb = ModulatedConv(outputs, config.channels, config.mapping.w_dim, kernel=1, demodulate=False)

    def forward(self, x: Tensor, picture: Tensor | None, w: list[Tensor], dtype: torch.dtype) -> Activations:
        """Run the block. `w` holds a row for each convolution, and one for toRGB."""
        x = x.to(torch.float32 if self.keeps_float32 else dtype)
        rows = rows_of(x) if self.conv0 is None else self.conv0.rows(rows_of(x), w[0], dtype)
        rows = self.conv1.rows(rows, w[-2], dtype)
        height, width = self.shape
        is_banded = suits_bands(x, w[0], self.conv1.weight[:1])
        y = assemble(rows, height, band_height(height, width * self.width) if is_banded else height)
        if self.skip is not None:
            y = (y + double(self.skip(x), self.config.feature_taps)) * math.sqrt(0.5)
        if self.to_rgb is None:
            return Activations(y)
        drawn = clamped(self.to_rgb(y, w[-1]), self.config.clamp).float()
        return Activations(y, drawn if picture is None else drawn + double(picture, self.config.picture_taps))

    def convolutions(self) -> list[Layer]:
        return [layer for layer in (self.conv0, self.conv1) if layer is not None]


class StyleGAN2(StyleGAN):
    """A StyleGAN2 has one stage for each size of features."""

    family = "stylegan2"
    config_type = StyleGAN2Config
    config: StyleGAN2Config

    def __init__(self, config: StyleGAN2Config) -> None:
        super().__init__(config.mapping, rows=2 * len(config.widths))
        self.config = config
        self.channels = config.channels
        self.constant = nn.Parameter(torch.empty(1, config.widths[0], *config.constant).normal_())
        self._blocks = [Block(depth, config) for depth in range(len(config.widths))]
        self.blocks = nn.ModuleList(self._blocks)
        stages = []
        for depth, block in enumerate(self._blocks):
            pixels = math.prod(block.shape)
            work = sum(layer.work(pixels // 4 if layer.upsampling else pixels) for layer in block.convolutions())
            last_row = 2 * depth + (block.to_rgb is not None)
            stages.append(Stage(self.slots[last_row].columns.stop, block.shape, block.width, work))
        self.stages = tuple(stages)

    def run_stage(self, index: int, before: Activations | None, latent: Tensor) -> Activations:
        x, picture = before or Activations(self.constant.expand(latent.shape[0], -1, -1, -1))
        # A toRGB layer shares its row with the next block's first convolution.
        rows = [self.row(latent, row) for row in range(max(2 * index - 1, 0), 2 * index + 2)]
        return self.blocks[index](x, picture, rows, self.compute_dtype)

    def style_layers(self) -> list[list[Dense]]:
        return [[layer.style] for layer in (*self._convolutions(), self._to_rgb_layers()[-1])]

    def tunable_parameters(self) -> list[nn.Parameter]:
        skips = [block.skip.weight for block in self._blocks if block.skip is not None]
        return [self.constant, *(layer.weight for layer in (*self._convolutions(), *self._to_rgb_layers())), *skips]

    def derived_tensors(self) -> set[str]:
        layers = [(name, layer) for name, layer in self.named_modules() if isinstance(layer, Layer)]
        maps = {f"{name}.noise": layer.noise for name, layer in layers if layer.noise is not None}
        return super().derived_tensors() | names_if_seeded(maps)

    def lr_groups(self) -> dict[LrGroup, list[nn.Parameter]]:
        return {
            "kernel": [layer.weight for layer in self._convolutions()],
            "mapping": list(self.mapping.parameters()),
            "style": parameters_of(layer.style for layer in self._convolutions()),
            "to_rgb": parameters_of(self._to_rgb_layers()),
        }

    @torch.no_grad()
    def init_for_warm_start(self, geometry_lengths: Tensor, appearance_lengths: Tensor, size: int) -> None:
        self.mapping.init_near_linear(torch.cat([geometry_lengths, appearance_lengths]))
        # The toRGB layers add up. Those that the warm start does not train must add nothing until it ends.
        for block in self._blocks:
            if block.to_rgb is not None:
                block.to_rgb.weight.mul_(0.1 * (max(block.shape) <= size))

    @torch.no_grad()
    def inherit_weights(self, origin: Generator) -> None:
        """Copy the shared weights. If `origin` is larger, fit the last toRGB layer to its pictures."""
        super().inherit_weights(origin)
        if origin.resolution > self.resolution:
            to_rgb = self._to_rgb_layers()[-1]
            silence(to_rgb, to_rgb.style)
            weight, bias = regress_missing_picture(self, origin)
            to_rgb.weight.copy_(weight[:, :, None, None] / to_rgb.scale)
            to_rgb.bias.copy_(bias)

    def _convolutions(self) -> list[Layer]:
        return [layer for block in self._blocks for layer in block.convolutions()]

    def _to_rgb_layers(self) -> list[ModulatedConv]:
        return [block.to_rgb for block in self._blocks if block.to_rgb is not None]
