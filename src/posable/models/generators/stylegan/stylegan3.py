"""StyleGAN3's synthesis network, in its T and R forms."""

import math

import torch
from torch import Tensor, nn

from posable.core.generator import Activations, Stage
from posable.core.grid import Shape
from posable.models.generators.stylegan.base import StyleGAN
from posable.models.generators.stylegan.config import AliasFreeConfig, StyleGAN3Config
from posable.models.generators.stylegan.filtered_activation import FilteredActivation
from posable.models.layers import RELU_GAIN, Dense, ModulatedConv, clamped


class FourierInput(nn.Module):
    """StyleGAN3's input: Fourier features, which the first row of the latent rotates and translates."""

    frequencies: Tensor
    phases: Tensor
    transform: Tensor

    def __init__(self, config: StyleGAN3Config) -> None:
        super().__init__()
        self.config = config
        self.style = Dense(config.mapping.w_dim, 4)
        self.weight = nn.Parameter(torch.empty(config.waves, config.waves).normal_())
        self.register_buffer("frequencies", torch.zeros(config.waves, 2))
        self.register_buffer("phases", torch.zeros(config.waves))
        self.register_buffer("transform", torch.zeros(3, 3))

    def forward(self, row: Tensor) -> Tensor:
        config = self.config
        pose = self.style(row)
        cosine, sine, right, down = (pose / pose[:, :2].norm(dim=1, keepdim=True)).unbind(1)
        turn = torch.stack([cosine, -sine, sine, cosine], dim=1).view(-1, 2, 2)
        motion = torch.cat([turn, -turn @ torch.stack([right, down], dim=1)[..., None]], dim=2) @ self.transform
        moved = self.frequencies @ motion  # [N, waves, 3]: the frequency along x and y, and a change of phase
        # Waves that the user's transform pushes past the band fade out.
        excess = (moved[..., :2].norm(dim=2) - config.bandwidth) / (config.sampling_rate / 2 - config.bandwidth)
        y, x = (
            (torch.arange(side, device=row.device) + 0.5 - side / 2) / config.sampling_rate
            for side in config.shape_at(config.input_size)
        )
        along_x, along_y, shift = moved[:, None, None].unbind(-1)
        waves = torch.sin(2 * math.pi * (along_x * x[:, None] + along_y * y[:, None, None] + shift + self.phases))
        mixed = (waves * (1 - excess).clamp(0, 1)[:, None, None]) @ self.weight.T / math.sqrt(config.waves)
        return mixed.permute(0, 3, 1, 2)


class NormalisedConv(ModulatedConv):
    """A modulated convolution that divides its input by the magnitude that training measured there."""

    magnitude: Tensor

    def __init__(self, inputs: int, outputs: int, row_width: int, *, kernel: int, is_to_rgb: bool = False) -> None:
        gain = 1.0 if is_to_rgb else RELU_GAIN  # the filters that follow are linear, so it may come before them
        super().__init__(
            inputs, outputs, row_width, kernel=kernel, padding=kernel - 1, demodulate=not is_to_rgb, gain=gain
        )
        self.register_buffer("magnitude", torch.ones(()))

    def forward(self, x: Tensor, row: Tensor) -> Tensor:
        return self.styled(row, x.dtype, x.shape[2] * x.shape[3], input_gain=self.magnitude.rsqrt())(x)


class AliasFreeLayer(nn.Module):
    def __init__(self, inputs: int, input_shape: Shape, shape: Shape, row_width: int, config: AliasFreeConfig) -> None:
        super().__init__()
        convolved = input_shape[0] + config.kernel - 1, input_shape[1] + config.kernel - 1
        self.conv = NormalisedConv(inputs, config.channels, row_width, kernel=config.kernel)
        self.activation = FilteredActivation(convolved, shape, config)
        enlarged = math.prod(axis.enlarged for axis in self.activation.axes)
        filtering = enlarged * config.channels * (config.up_taps + config.down_taps)
        self.work = self.conv.work(math.prod(convolved)) + filtering // 2

    def forward(self, x: Tensor, row: Tensor) -> Tensor:
        return self.activation(self.conv(x, row))


class StyleGAN3(StyleGAN):
    """A StyleGAN3 has a stage for each layer. The first also makes the input, and the last ends in toRGB."""

    family = "stylegan3"
    config_type = StyleGAN3Config
    config: StyleGAN3Config

    def __init__(self, config: StyleGAN3Config) -> None:
        super().__init__(config.mapping, rows=len(config.layers) + 2)
        self.config = config
        self.channels = config.channels
        self.input = FourierInput(config)
        self._layers: list[AliasFreeLayer] = []
        stages = []
        channels = config.waves
        size = config.input_size
        for row, (layer, rate) in enumerate(zip(config.layers, config.rates[1:], strict=True), 1):
            shapes = config.shape_at(size), config.shape_at(layer.size)
            self._layers.append(AliasFreeLayer(channels, *shapes, self.w_dim, layer))
            channels = layer.channels
            size = layer.size
            reads = self.slots[row].columns.stop if row < len(config.layers) else self.latent_dim
            work = self._layers[-1].work
            stages.append(Stage(reads, config.shape_at(rate), channels, work, margin=(size - rate) // 2))
        self.layers = nn.ModuleList(self._layers)
        self.stages = tuple(stages)
        self.to_rgb = NormalisedConv(channels, config.channels, self.w_dim, kernel=1, is_to_rgb=True)

    def run_stage(self, index: int, before: Activations | None, latent: Tensor) -> Activations:
        x = before.features if before else self.input(self.row(latent, 0)).to(self.compute_dtype)
        x = self.layers[index](x, self.row(latent, index + 1))
        if index < len(self.stages) - 1:
            return Activations(x)
        drawn = clamped(self.to_rgb(x, self.row(latent, -1)), self.config.picture_clamp)
        return Activations(x, drawn.float() * self.config.output_scale)

    def style_layers(self) -> list[list[Dense]]:
        return [[self.input.style], *([layer.conv.style] for layer in self._layers), [self.to_rgb.style]]

    def tunable_parameters(self) -> list[nn.Parameter]:
        return [*(layer.conv.weight for layer in self._layers), self.to_rgb.weight]
