"""Building a StyleGAN from tensors that carry NVIDIA's PyTorch names. Every size comes from a tensor's shape."""

import math
import re
from typing import Any, Literal

import torch
from torch import Tensor

from posable.core.grid import Shape
from posable.importers.limits import unknown_architecture
from posable.importers.weights import Weights
from posable.models.generators.stylegan.base import StyleGAN
from posable.models.generators.stylegan.config import USUAL_TAPS, MappingConfig, StyleGAN2Config, StyleGAN3Config
from posable.models.generators.stylegan.mapping import MAPPING_LR_MULTIPLIER
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.models.generators.stylegan.stylegan3 import StyleGAN3

# What is known about each module beside its tensors, by its dotted name.
Attributes = dict[str, dict[str, Any]]

USUAL_CLAMP = 256
_MAPPING_NAMES = {r"^mapping\.layers\.": "mapping.fc", r"\.style\.": ".affine."}
_STYLEGAN3_LAYER = r"synthesis\.L([0-9]{1,3})_([0-9]{1,5})_[0-9]+"
_TAPS_PER_FACTOR = 6


def build_stylegan2(weights: Weights, attributes: Attributes, *, clamp: float | None, **options: Any) -> StyleGAN:
    """Build a StyleGAN2. `clamp` and `options` give what neither the attributes nor the tensors say."""
    blocks = [f"synthesis.b{size}" for size in weights.numbers(r"synthesis\.b([0-9]{1,5})\..+")]
    layers = [name for block in blocks for name in (f"{block}.conv0", f"{block}.conv1") if f"{name}.weight" in weights]
    to_rgb_layers = [f"{block}.torgb" for block in blocks]
    # Every layer carries a filter, but only those that double use theirs.
    filters = {name.rpartition(".")[0]: weights.pop(name) for name in list(weights) if name.endswith("resample_filter")}
    doubling = [stored for module, stored in filters.items() if module.endswith((".conv0", ".skip"))]
    options.setdefault("feature_taps", common_taps(doubling))
    options.setdefault("picture_taps", common_taps([filters[block] for block in blocks[1:] if block in filters]))
    options.setdefault("activation", _shared(attributes, layers, "activation", "lrelu"))
    for layer in layers:
        if not attributes.get(layer, {}).get("use_noise", True) and f"{layer}.noise_strength" in weights:
            weights[f"{layer}.noise_strength"].zero_()
    architecture: Literal["skip", "resnet", "orig"] = "skip" if f"{to_rgb_layers[0]}.weight" in weights else "orig"
    config = StyleGAN2Config.model_validate(
        {
            "mapping": mapping_config(weights, attributes, weights.sides(f"{layers[0]}.affine.weight", 2)[1]),
            "widths": [weights.sides(f"{block}.conv1.weight", 4)[0] for block in blocks],
            "kernel": weights.sides(f"{layers[0]}.weight", 4)[-1],
            "constant": weights.sides(f"{blocks[0]}.const", 3)[1:],
            "channels": weights.sides(f"{to_rgb_layers[-1]}.weight", 4)[0],
            "architecture": "resnet" if f"{blocks[-1]}.skip.weight" in weights else architecture,
            "noise": f"{layers[0]}.noise_const" in weights,
            "clamp": _shared(attributes, layers + to_rgb_layers, "conv_clamp", clamp),
            **options,
        }
    )
    names = {rf"^blocks\.{depth}\.": f"{block}." for depth, block in enumerate(blocks)}
    names |= {"^constant": f"{blocks[0]}.const", r"\.to_rgb\.": ".torgb.", r"\.noise$": ".noise_const"}
    return fill_stylegan(lambda: StyleGAN2(config), config.mapping, weights, attributes, names)


def build_stylegan3(weights: Weights, attributes: Attributes) -> StyleGAN:
    found = [match for name in weights if (match := re.fullmatch(rf"({_STYLEGAN3_LAYER})\.weight", name))]
    *layers, (to_rgb, _) = [(match[1], int(match[3])) for match in sorted(found, key=lambda match: int(match[2]))]
    source = attributes.get("synthesis.input", {})
    factors = [_resampling_factors(weights, attributes.get(name, {}), name) for name, _ in layers]
    enlargement = math.prod(up for up, _ in factors) / math.prod(down for _, down in factors)
    # A layer's name has only its width. With NVIDIA's defaults the input covers 16 samples, in a map of 36.
    first_width = layers[0][1]
    is_halved = (first_width, layers[-1][1] / enlargement) == (18, 8)
    input_width, input_size = map(int, source.get("size", (first_width, first_width << is_halved)))
    if input_size not in (input_width, 2 * input_width):
        raise unknown_architecture("it is a StyleGAN3 that is neither square nor twice as high as it is wide")
    shape = input_size, input_width
    layer_configs = []
    for (name, width), resampling in zip(layers, factors, strict=True):
        before = shape
        shape = width * input_size // input_width, width
        layer_configs.append(_alias_free_config(weights, attributes.get(name, {}), name, before, shape, resampling))
    # The waves are drawn from within the band, so none of them fades until it is transformed.
    least_bandwidth = weights["synthesis.input.freqs"].double().norm(dim=1).max().float().item()
    config = StyleGAN3Config.model_validate(
        {
            "mapping": mapping_config(weights, attributes, weights.sides("synthesis.input.affine.weight", 2)[1]),
            "waves": weights.sides("synthesis.input.freqs", 2)[0],
            "input_size": input_size,
            "sampling_rate": source.get("sampling_rate", round(shape[0] / enlargement)),
            "bandwidth": source.get("bandwidth", max(2, least_bandwidth)),
            "layers": layer_configs,
            "channels": weights.sides(f"{to_rgb}.weight", 4)[0],
            "picture_clamp": _shared(attributes, [to_rgb], "conv_clamp", USUAL_CLAMP),
            "output_scale": _shared(attributes, ["synthesis"], "output_scale", 0.25),
            "half_width": input_width != input_size,
        }
    )
    names = {rf"^layers\.{index}\.(conv|activation)\.": f"{name}." for index, (name, _) in enumerate(layers)}
    names |= {r"^to_rgb\.": f"{to_rgb}.", "^input": "synthesis.input", "frequencies": "freqs"}
    names |= {"magnitude": "magnitude_ema"}
    return fill_stylegan(lambda: StyleGAN3(config), config.mapping, weights, attributes, names)


def common_taps(filters: list[Tensor]) -> tuple[float, ...]:
    """Return the 1-D taps, summing to one, that these resampling filters share. Refuse filters that differ."""
    if not filters:
        return USUAL_TAPS
    if not all(stored.ndim in (1, 2) and 2 <= len(stored) == stored.shape[-1] <= 16 for stored in filters):
        raise unknown_architecture("a resampling filter has an unusual shape")
    squares = [stored if stored.ndim == 2 else stored.outer(stored) for stored in filters]
    taps = squares[0].double().sum(0).float()  # in float64, the order of the sum cannot change the model's identity
    if not all(len(square) == len(taps) and torch.allclose(square, taps.outer(taps), atol=1e-3) for square in squares):
        raise unknown_architecture("its resampling filters differ from one another, or are not separable")
    return tuple(taps.tolist())


def mapping_config(weights: Weights, attributes: Attributes, w_dim: int) -> MappingConfig:
    """Work out a mapping network's sizes from its tensors."""
    layers = [f"mapping.fc{index}" for index in weights.numbers(r"mapping\.fc([0-9]{1,3})\.weight")]
    class_width, classes = weights.sides("mapping.embed.weight", 2) if "mapping.embed.weight" in weights else (0, 0)
    inputs = weights.sides(f"{layers[0]}.weight", 2)[1] if layers else w_dim
    if not layers and not any(name.startswith("mapping") for name in (*weights, *attributes)):
        raise unknown_architecture("it has no mapping network")
    return MappingConfig(
        z_dim=inputs - class_width,
        widths=tuple(weights.sides(f"{layer}.weight", 2)[0] for layer in layers),
        classes=classes,
        class_width=class_width,
        activation=_shared(attributes, layers, "activation", "lrelu"),
        normalises_together=_shared(attributes, ["mapping.embed"], "normalises_together", False),
    )


def _resampling_factors(weights: Weights, known: dict[str, Any], name: str) -> tuple[int, int]:
    """Return by how much a StyleGAN3's layer upsamples, and then downsamples."""
    # A factor of one has no filter.
    up_taps, down_taps = (len(weights.setdefault(f"{name}.{way}_filter", torch.ones(1))) for way in ("up", "down"))
    if not known and any(taps > 1 and taps % _TAPS_PER_FACTOR for taps in (up_taps, down_taps)):
        raise unknown_architecture(f"the filters of {name} have an unusual size, which only its .pkl file explains")
    up = int(known.get("up_factor", max(1, up_taps // _TAPS_PER_FACTOR)))
    down = int(known.get("down_factor", max(1, down_taps // _TAPS_PER_FACTOR)))
    return up, down


def _alias_free_config(
    weights: Weights, known: dict[str, Any], name: str, input_shape: Shape, shape: Shape, factors: tuple[int, int]
) -> dict[str, Any]:
    channels, _, _, kernel = weights.sides(f"{name}.weight", 4)
    down_filter = weights[f"{name}.down_filter"]
    up_taps = len(weights[f"{name}.up_filter"])
    down_taps = len(down_filter)
    up, down = factors

    def usual_padding(inputs: int, outputs: int) -> int:
        return ((outputs - 1) * down + 1 - (inputs + kernel - 1) * up + up_taps + down_taps - 2 + up) // 2

    top, left = map(int, known["padding"][2::-2]) if "padding" in known else map(usual_padding, input_shape, shape)
    return {
        "channels": channels,
        "kernel": kernel,
        "size": shape[0],
        "up": up,
        "down": down,
        "up_taps": up_taps,
        "down_taps": down_taps,
        "radial": down_filter.ndim == 2,
        "pad_before": top,
        "pad_left": None if left == top else left,
        "clamp": known.get("conv_clamp", USUAL_CLAMP),
    }


def fill_stylegan(
    build: Any, mapping: MappingConfig, weights: Weights, attributes: Attributes, names: dict[str, str]
) -> StyleGAN:
    """Build a StyleGAN around these tensors, as `Weights.fill` does. An average w that is missing is estimated."""
    _adopt_our_gains(weights, attributes)
    has_average = "mapping.w_avg" in weights
    weights.setdefault("mapping.w_avg", torch.zeros(mapping.w_dim))
    generator: StyleGAN = weights.fill(build, names | _MAPPING_NAMES)
    if not has_average:
        generator.update_mean_latent()
    return generator


def _adopt_our_gains(weights: Weights, attributes: Attributes) -> None:
    """Rescale the weights of layers whose equalised-learning-rate gains differ from ours."""
    for module, known in attributes.items():
        lr_multiplier = MAPPING_LR_MULTIPLIER if module.startswith("mapping.fc") else 1
        if "weight_gain" in known:
            weight = weights[f"{module}.weight"]
            weight *= float(known["weight_gain"]) * math.sqrt(weight[0].numel()) / lr_multiplier
        if "bias_gain" in known:
            weights[f"{module}.bias"] *= float(known["bias_gain"]) / lr_multiplier


def _shared(attributes: Attributes, modules: list[str], name: str, default: Any) -> Any:
    """Return the value of an attribute that these modules must share, or the default if none has it."""
    values = [attributes[module][name] for module in modules if name in attributes.get(module, {})]
    if not all(isinstance(value, str | int | float | None) and value == values[0] for value in values):
        raise unknown_architecture(f"its layers differ in {name}")
    return values[0] if values else default
