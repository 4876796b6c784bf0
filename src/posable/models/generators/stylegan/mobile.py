"""The synthesis network of Belousov, *MobileStyleGAN*, 2021: depthwise convolutions on wavelet coefficients."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.generator import Activations, Generator, Stage
from posable.core.onednn import leaky_linear, linear
from posable.core.reference import uses_reference_operations
from posable.models.generators.stylegan.base import StyleGAN
from posable.models.generators.stylegan.config import MOBILE_FIRST_SIZE, MobileStyleGANConfig
from posable.models.generators.stylegan.noise import names_if_seeded
from posable.models.generators.stylegan.shrinking import regress_missing_picture, silence
from posable.models.layers import Dense
from posable.models.ops.bands import Rows, band_height, checkpointed_bands, through
from posable.models.ops.channels import scale_channels
from posable.models.ops.haar import inverse_haar, scaled_inverse_haar

# The least values in a block's map for which bands pay. With gradients they cost a second forward pass.
LEAST_BANDED = 1 << 21
LEAST_CHECKPOINTED = 1 << 23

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
            x = _depthwise(x, self.depthwise)
        x = F.conv2d(x, self.weight.to(x.dtype), self.bias.to(x.dtype), padding=self.weight.shape[-1] // 2)
        x += (self.noise * self.noise_strength).to(x.dtype)
        return F.leaky_relu_(x, 0.2)

    def rows(self, source: Rows, row: Tensor, dtype: torch.dtype) -> Rows:
        """Compute `forward` of a separable layer for one picture, a band of rows at a time.

        To pass over each band as seldom as possible, the style scales the depthwise kernel, and the 1x1 convolution is
        a matrix product, which takes the noise as one more input.
        """
        assert self.depthwise is not None
        depthwise: Tensor = self.depthwise
        style = self.style(row) * self.scale
        size = len(self.noise)
        if style.requires_grad:  # a CPU is slow at the gradient of a depthwise kernel
            source = through(partial(scale_channels, scale=style), source, size, reach=0)
        else:
            depthwise = depthwise * style.view(-1, 1, 1, 1)
        convolved = through(partial(_depthwise, kernel=depthwise), source, size, reach=1)
        weight = torch.cat([self.weight.flatten(1), self.noise_strength.expand(len(self.bias), 1)], 1).to(dtype)
        bias = self.bias.to(dtype)

        def band(top: int, bottom: int) -> Tensor:
            pixels = convolved(top, bottom).permute(0, 2, 3, 1).flatten(0, 2)
            noise = self.noise[top:bottom].view(-1, 1).to(dtype)
            mixed = leaky_linear(torch.cat([pixels, noise], 1), weight, bias, 0.2)
            return mixed.view(1, bottom - top, size, -1).permute(0, 3, 1, 2)

        return band

    def kernels(self) -> list[nn.Parameter]:
        return [self.weight] if self.depthwise is None else [self.depthwise, self.weight]


def _depthwise(x: Tensor, kernel: Tensor) -> Tensor:
    return F.conv2d(x, kernel.to(x.dtype), padding=1, groups=x.shape[1])


class ToRGB(nn.Module):
    """A modulated 1x1 convolution to the picture's Haar coefficients, followed by their inverse transform."""

    def __init__(self, inputs: int, w_dim: int) -> None:
        super().__init__()
        self.style = Dense(w_dim, inputs, bias=1.0)
        self.weight = nn.Parameter(torch.empty(_PICTURE_BANDS, inputs, 1, 1).normal_())
        self.bias = nn.Parameter(torch.zeros(_PICTURE_BANDS))
        self.scale = 1 / math.sqrt(inputs)

    def forward(self, x: Tensor, row: Tensor) -> Tensor:
        return self.styled(row, x.dtype)(x)

    def styled(self, row: Tensor, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        """Modulate the layer by these rows, and return it as a function of features in `dtype`, or of their bands."""
        # The transform is linear, so it is applied to the weights, which then give the pixels of a 2x2 cell.
        weight = inverse_haar(self.weight.transpose(0, 1)).permute(0, 2, 3, 1).flatten(1)
        bias = inverse_haar(self.bias.view(1, -1, 1, 1)).permute(0, 2, 3, 1).flatten()
        kernels = ((self.style(row) * self.scale)[:, None] * weight.T).to(dtype)
        bias = bias.to(dtype)

        def draw(x: Tensor) -> Tensor:
            count, _, height, width = x.shape
            pixels = x.permute(0, 2, 3, 1).flatten(1, 2)
            cells = linear(pixels[0], kernels[0], bias) if count == 1 else torch.baddbmm(bias, pixels, kernels.mT)
            lines = cells.float().view(count, height, width, 2, 6).transpose(2, 3)
            return lines.reshape(count, 2 * height, 2 * width, 3).permute(0, 3, 1, 2)

        return draw


class Block(nn.Module):
    """A modulated inverse Haar transform, which doubles the size and quarters the channels, and then two layers.

    The last block ends in toRGB, which doubles the size again. `w` is [N, rows, w_dim], with a row for each layer and
    one for toRGB. The upsampling shares the first layer's row.
    """

    def __init__(self, inputs: int, outputs: int, size: int, w_dim: int, *, is_last: bool) -> None:
        super().__init__()
        self.upsampling_style = Dense(w_dim, inputs, bias=1.0)
        self.conv0 = Layer(inputs // 4, outputs, size, w_dim, separable=True)
        self.conv1 = Layer(outputs, outputs, size, w_dim, separable=True)
        self.to_rgb = ToRGB(outputs, w_dim) if is_last else None
        self.size = size
        self.output_size = 2 * size if is_last else size
        self.map_values = outputs * size**2
        self.work = self.conv0.work + self.conv1.work + is_last * _PICTURE_BANDS * self.map_values

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        weights = list(self.parameters())
        has_gradients = torch.is_grad_enabled() and any(each.requires_grad for each in (x, w, *weights))
        is_large = self.map_values >= (LEAST_CHECKPOINTED if has_gradients else LEAST_BANDED)
        if uses_reference_operations() or not (x.is_cpu and is_large and len(x)):
            return self.plain(x, w)
        step = band_height(self.size, self.map_values // self.size) * self.output_size // self.size
        pairs = zip(x.split(1), w.split(1), strict=True)
        layers = partial(self.rows, dtype=x.dtype)
        results = [checkpointed_bands(layers, *pair, weights, self.output_size, step) for pair in pairs]
        return results[0] if len(results) == 1 else torch.cat(results)

    def plain(self, x: Tensor, w: Tensor) -> Tensor:
        """Run the block on whole maps."""
        x = inverse_haar(x, self.upsampling_style(w[:, 0]))
        x = self.conv1(self.conv0(x, w[:, 0]), w[:, 1])
        return x if self.to_rgb is None else self.to_rgb(x, w[:, 2])

    def rows(self, source: Rows, w: Tensor, dtype: torch.dtype) -> Rows:
        """Compute `plain` for one picture, a band of rows at a time."""
        style = self.upsampling_style(w[:, 0])
        rows = through(scaled_inverse_haar(style, dtype), source, self.size // 2, reach=0, scale=2)
        rows = self.conv1.rows(self.conv0.rows(rows, w[:, 0], dtype), w[:, 1], dtype)
        if self.to_rgb is None:
            return rows
        return through(self.to_rgb.styled(w[:, 2], dtype), rows, self.size, reach=0, scale=2)

    def style_layers(self) -> list[list[Dense]]:
        """List the affine layers that read each row of `w`."""
        layers = [[self.upsampling_style, self.conv0.style], [self.conv1.style]]
        return layers if self.to_rgb is None else [*layers, [self.to_rgb.style]]


class MobileStyleGAN(StyleGAN):
    """A MobileStyleGAN has a stage for its first layer and one for each block. Its rows are those of a StyleGAN2.

    The last stage's features are the picture itself, so that the largest feature map is never held whole.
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
        for depth, (inputs, width) in enumerate(pairwise(config.widths), 1):
            is_last = depth == len(config.widths) - 1
            block = Block(inputs, width, size << depth, self.w_dim, is_last=is_last)
            self._blocks.append(block)
            reads = stages[-1].reads + len(block.style_layers()) * self.w_dim
            stages.append(Stage(reads, (block.output_size,) * 2, self.channels if is_last else width, block.work))
        self.blocks = nn.ModuleList(self._blocks)
        self.stages = tuple(stages)

    def run_stage(self, index: int, before: Activations | None, latent: Tensor) -> Activations:
        if before is None:
            constant = self.constant.to(self.compute_dtype).expand(latent.shape[0], -1, -1, -1)
            return Activations(self.first(constant, self.row(latent, 0)))
        x = self._blocks[index - 1](before.features, self._rows_read_by(index, latent))
        return Activations(x, x if index == len(self._blocks) else None)

    def _rows_read_by(self, index: int, latent: Tensor) -> Tensor:
        return latent[:, self.stages[index - 1].reads : self.stages[index].reads].unflatten(1, (-1, self.w_dim))

    def style_layers(self) -> list[list[Dense]]:
        return [[self.first.style], *(layers for block in self._blocks for layers in block.style_layers())]

    def tunable_parameters(self) -> list[nn.Parameter]:
        kernels = [kernel for layer in self._layers().values() for kernel in layer.kernels()]
        return [self.constant, *kernels, *(block.to_rgb.weight for block in self._blocks if block.to_rgb)]

    def derived_tensors(self) -> set[str]:
        maps = {f"{name}.noise": layer.noise for name, layer in self._layers().items()}
        return super().derived_tensors() | names_if_seeded(maps)

    @torch.no_grad()
    def inherit_weights(self, origin: Generator) -> None:
        """Copy the shared weights. If `origin` is larger, fit the toRGB layer to its pictures."""
        super().inherit_weights(origin)
        if origin.resolution > self.resolution and (to_rgb := self._blocks[-1].to_rgb):
            silence(to_rgb, to_rgb.style)
            weight, bias = regress_missing_picture(self, origin)
            # The Haar transform is orthonormal, so this matrix also takes a cell's pixels to their bands.
            haar = F.pixel_unshuffle(inverse_haar(torch.eye(_PICTURE_BANDS)[:, :, None, None]), 2).flatten(1)
            to_rgb.weight.copy_((haar @ weight)[:, :, None, None] / to_rgb.scale)
            to_rgb.bias.copy_(haar @ bias)

    def _layers(self) -> dict[str, Layer]:
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, Layer)}
