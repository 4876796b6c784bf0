"""The sizes and options of a StyleGAN, as stored in its model file."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from posable.core.grid import Shape
from posable.models.generators.stylegan.activations import Activation
from posable.models.sizes import MAX_MAP_VALUES, Side, Width

Positive = Annotated[FiniteFloat, Field(gt=0)]
Clamp = Annotated[float, Field(gt=0, lt=1e30)] | None
Taps = Annotated[tuple[Annotated[float, Field(gt=-1e3, lt=1e3)], ...], Field(min_length=2, max_length=16)]
Factor = Annotated[int, Field(ge=1, le=64)]
TapCount = Annotated[int, Field(ge=1, le=512)]

_MAX_W_DIM = 2048
MOBILE_FIRST_SIZE = 4
USUAL_TAPS = (0.125, 0.375, 0.375, 0.125)


class Frozen(BaseModel, frozen=True, extra="forbid"):
    pass


class MappingConfig(Frozen, frozen=True):
    z_dim: Annotated[int, Field(ge=0, le=8192)]
    widths: Annotated[tuple[Width, ...], Field(max_length=64)]  # of each layer's output
    classes: Annotated[int, Field(ge=0, le=100_000)] = 0
    class_width: Annotated[int, Field(ge=0, le=8192)] = 0
    activation: Activation = "lrelu"
    normalises_together: bool = False  # z and the class's embedding as one vector, as NVIDIA did before ADA

    @property
    def w_dim(self) -> int:
        return self.widths[-1] if self.widths else self.z_dim + self.class_width

    @model_validator(mode="after")
    def _has_an_input(self) -> Self:
        if bool(self.classes) != bool(self.class_width) or not self.z_dim + self.class_width:
            raise ValueError("the mapping network has no usable input")
        if self.w_dim > _MAX_W_DIM:  # its principal axes take the cube of that to find
            raise ValueError(f"w is wider than the limit of {_MAX_W_DIM}")
        return self


class StyleGAN2Config(Frozen, frozen=True):
    mapping: MappingConfig
    # Feature channels at the size of the constant, then after each doubling.
    widths: Annotated[tuple[Width, ...], Field(min_length=1, max_length=12)]
    kernel: Literal[1, 3, 5, 7] = 3
    constant: tuple[Side, Side] = (4, 4)  # height, width
    channels: Literal[1, 3, 4] = 3
    architecture: Literal["skip", "resnet", "orig"] = "skip"
    activation: Activation = "lrelu"
    noise: bool = True
    clamp: Clamp = None
    feature_taps: Taps = USUAL_TAPS
    picture_taps: Taps = USUAL_TAPS


class MobileStyleGANConfig(Frozen, frozen=True):
    mapping: MappingConfig
    # Feature channels at 4 px, then after each doubling. The picture has twice the size of the last features.
    widths: Annotated[tuple[Width, ...], Field(min_length=2, max_length=10)]

    @model_validator(mode="after")
    def _has_four_bands(self) -> Self:
        if any(width % 4 for width in self.widths[:-1]):
            raise ValueError("a block's input channels do not divide into four wavelet bands")
        if self.widths[-1] * (MOBILE_FIRST_SIZE << len(self.widths) - 1) ** 2 > MAX_MAP_VALUES:
            raise ValueError(f"its last layer would hold more than the limit of {MAX_MAP_VALUES:,} values")
        return self


class AliasFreeConfig(Frozen, frozen=True):
    """The sizes of one layer of a StyleGAN3."""

    channels: Width
    kernel: Annotated[int, Field(ge=1, le=15)]
    size: Side  # of its output, margins included
    up: Factor
    down: Factor
    up_taps: TapCount  # 1: no filter
    down_taps: TapCount
    radial: bool = False  # the down filter is 2-D
    pad_before: Annotated[int, Field(ge=-8192, le=8192)]  # what follows is whatever gives `size`
    pad_left: Annotated[int, Field(ge=-8192, le=8192)] | None = None  # if it differs from the padding above
    clamp: Clamp = 256


class StyleGAN3Config(Frozen, frozen=True):
    mapping: MappingConfig
    waves: Width  # the channels of the input
    input_size: Side
    sampling_rate: Side  # of the input: how many of its samples the picture covers
    bandwidth: Positive
    layers: Annotated[tuple[AliasFreeConfig, ...], Field(min_length=1, max_length=64)]
    channels: Literal[1, 3, 4] = 3
    picture_clamp: Clamp = 256
    output_scale: Positive = 0.25
    half_width: bool = False  # every map is half as wide as its size says, as in StyleGAN-Human

    def shape_at(self, size: int) -> Shape:
        """Return the height and width of a map of this size."""
        return size, max(1, size // 2) if self.half_width else size

    @property
    def rates(self) -> list[int]:
        """The sampling rate of the input, then of each layer's output."""
        rates = [self.sampling_rate]
        for layer in self.layers:
            rates.append(max(1, rates[-1] * layer.up // layer.down))
        return rates

    @model_validator(mode="after")
    def _has_sizes_that_fit(self) -> Self:
        sizes = [self.input_size, *(layer.size for layer in self.layers)]
        widths = [self.waves, *(layer.channels for layer in self.layers)]
        for before, inputs, layer in zip(sizes, widths, self.layers, strict=False):
            enlarged = layer.size * layer.down + layer.down_taps  # never held whole, so it may be larger
            if max(before**2 * max(inputs, layer.channels), enlarged**2 * layer.channels // 8) > MAX_MAP_VALUES:
                raise ValueError(f"a layer would hold more than the limit of {MAX_MAP_VALUES:,} values")
            padding = max(abs(layer.pad_before), abs(layer.pad_left or 0))
            if padding > max(before * layer.up, layer.size * layer.down) // 2 + 256:
                raise ValueError("a layer's padding does not fit its size")
        if sizes[-1] != self.rates[-1] or any(size < rate for size, rate in zip(sizes, self.rates, strict=True)):
            raise ValueError("the layers' sizes do not fit their sampling rates")
        return self
