"""The synthesis network of Belousov, *MobileStyleGAN*, 2021: depthwise convolutions on wavelet coefficients."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.generator import Activations, Stage
from posable.models.generators.stylegan.base import StyleGAN
from posable.models.generators.stylegan.config import MOBILE_FIRST_SIZE, MobileStyleGANConfig
from posable.models.generators.stylegan.noise import names_if_seeded
from posable.models.layers import Dense, ModulatedConv, leaky
from posable.models.ops.channels import scale_channels
from posable.models.ops.haar import inverse_haar

_PICTURE_BANDS = 12  # four Haar bands for each of red, green and blue


class Layer(nn.Module):
    """A modulated 3x3 convolution, stored noise, a bias and a leaky ReLU.

    A separable layer convolves each channel by itself, and then mixes the channels by a 1x1 kernel. Demodulation does
    not depend on the style in this network, so it is part of `weight`.
    """

    noise: Tensor

    def __init__(self, inputs: int, outputs: int, size: int, w_dim: int, *, separable: bool) -> None:
        super().__init__()
        kernel = 1 if separable else 3
        self.style = Dense(w_dim, inputs, bias=1.0)
        self.depthwise = nn.Parameter(torch.empty(inputs, 1, 3, 3).normal_()) if separable else None
        self.weight = nn.Parameter(torch.empty(outputs, inputs, kernel, kernel).normal_())
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.noise_strength = nn.Parameter(torch.zeros(()))
        self.register_buffer("noise", torch.empty(size, size).normal_())
        self.scale = 1 / math.sqrt(9 * inputs)
        self.work = size**2 * sum(weight.numel() for weight in self.kernels())

    def forward(self, x: Tensor, row: Tensor) -> Tensor:
        x = scale_channels(x, self.style(row) * self.scale)
        if self.depthwise is not None:
            x = F.conv2d(x, self.depthwise.to(x.dtype), padding=1, groups=x.shape[1])
        x = F.conv2d(x, self.weight.to(x.dtype), self.bias.to(x.dtype), padding=self.weight.shape[-1] // 2)
        x += (self.noise * self.noise_strength).to(x.dtype)
        return leaky(x)

    def kernels(self) -> list[nn.Parameter]:
        return [self.weight] if self.depthwise is None else [self.depthwise, self.weight]


class Block(nn.Module):
    """A modulated inverse Haar transform, which doubles the size and quarters the channels, and then two layers."""

    def __init__(self, inputs: int, outputs: int, size: int, w_dim: int) -> None:
        super().__init__()
        self.upsampling_style = Dense(w_dim, inputs, bias=1.0)
        self.conv0 = Layer(inputs // 4, outputs, size, w_dim, separable=True)
        self.conv1 = Layer(outputs, outputs, size, w_dim, separable=True)

    def forward(self, x: Tensor, first_row: Tensor, second_row: Tensor) -> Tensor:
        x = inverse_haar(scale_channels(x, self.upsampling_style(first_row)))
        return self.conv1(self.conv0(x, first_row), second_row)


class MobileStyleGAN(StyleGAN):
    """A MobileStyleGAN has one stage for each size of features, and a last one that draws the picture at twice that.

    As in StyleGAN2, the latent has a row for each layer and one for toRGB. A block's upsampling shares the row of the
    block's first layer. The last stage's features are the picture itself.
    """

    family = "mobilestylegan"
    config_type = MobileStyleGANConfig
    config: MobileStyleGANConfig
    channels = 3

    def __init__(self, config: MobileStyleGANConfig) -> None:
        super().__init__(config.mapping, rows=2 * len(config.widths))
        self.config = config
        size = MOBILE_FIRST_SIZE
        width = config.widths[0]
        self.constant = nn.Parameter(torch.empty(1, width, size, size).normal_())
        self.first = Layer(width, width, size, self.w_dim, separable=False)
        self._blocks: list[Block] = []
        stages = [Stage(self.w_dim, (size, size), width, self.first.work)]
        for inputs, width in pairwise(config.widths):
            size *= 2
            block = Block(inputs, width, size, self.w_dim)
            self._blocks.append(block)
            reads = stages[-1].reads + 2 * self.w_dim
            stages.append(Stage(reads, (size, size), width, block.conv0.work + block.conv1.work))
        self.blocks = nn.ModuleList(self._blocks)
        self.to_rgb = ModulatedConv(width, _PICTURE_BANDS, self.w_dim, kernel=1, demodulate=False)
        self.stages = (*stages, Stage(self.latent_dim, (2 * size, 2 * size), 3, self.to_rgb.work(size**2)))

    def run_stage(self, index: int, before: Activations | None, latent: Tensor) -> Activations:
        if before is None:
            constant = self.constant.to(self.compute_dtype).expand(latent.shape[0], -1, -1, -1)
            return Activations(self.first(constant, self.row(latent, 0)))
        if index <= len(self._blocks):
            rows = self.row(latent, 2 * index - 1), self.row(latent, 2 * index)
            return Activations(self._blocks[index - 1](before.features, *rows))
        picture = inverse_haar(self.to_rgb(before.features, self.row(latent, -1)).float())
        return Activations(picture, picture)

    def style_layers(self) -> list[list[Dense]]:
        layers = [[self.first.style]]
        for block in self._blocks:
            layers += [[block.upsampling_style, block.conv0.style], [block.conv1.style]]
        return [*layers, [self.to_rgb.style]]

    def tunable_parameters(self) -> list[nn.Parameter]:
        kernels = [kernel for layer in self._layers().values() for kernel in layer.kernels()]
        return [self.constant, *kernels, self.to_rgb.weight]

    def derived_tensors(self) -> set[str]:
        maps = {f"{name}.noise": layer.noise for name, layer in self._layers().items()}
        return super().derived_tensors() | names_if_seeded(maps)

    def _layers(self) -> dict[str, Layer]:
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, Layer)}
