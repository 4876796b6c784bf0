"""The pickles of NVIDIA's TensorFlow StyleGAN2 and StyleGAN2-ADA."""

import math
import re
from typing import Any

from torch import Tensor

from posable.importers.limits import ReadBudget, unknown_architecture
from posable.importers.stand_ins import TENSORFLOW_NETWORK, Record
from posable.importers.stylegan import Attributes, build_stylegan2
from posable.importers.weights import Imported, Weights, read_weights

_LAYERS = {"Conv": "conv1", "Conv1": "conv1", "Conv0_up": "conv0", "ToRGB": "torgb", "Skip": "skip"}


def is_network(value: object) -> bool:
    return isinstance(value, Record) and value.name == TENSORFLOW_NETWORK


def from_network(network: Record, budget: ReadBudget) -> Imported:
    state = network.state
    if not isinstance(state["version"], int) or state["version"] < 4:
        raise unknown_architecture("it is a TensorFlow network from before StyleGAN2")
    if not {"mapping", "synthesis"} <= state["components"].keys():
        raise unknown_architecture("its TensorFlow network is not a StyleGAN generator")
    own, mapping, synthesis = (
        read_weights({name: value for name, value in part.state["variables"] if isinstance(name, str)}, budget)
        for part in (network, state["components"]["mapping"], state["components"]["synthesis"])
    )
    if any(name.startswith("ToRGB_lod") for name in synthesis):
        raise unknown_architecture("it grows progressively, as the first StyleGAN does")
    options = {name: value for name, value in state["static_kwargs"].items() if value is not None}
    if not options.get("normalize_latents", True):
        raise unknown_architecture("it does not normalise z")

    own.pop("lod", None)
    weights = Weights({"mapping.w_avg" if name == "dlatent_avg" else name: value for name, value in own.items()})
    weights |= map(_mapping_tensor, mapping.items())
    attributes = _mapping_attributes(weights, options)
    if "LabelConcat/weight" in weights:  # NVlabs/stylegan2's embedding, which has no gain and no bias
        embedding = weights["mapping.embed.weight"] = weights.pop("LabelConcat/weight").t()
        weights["mapping.embed.bias"] = embedding.new_zeros(len(embedding))
        attributes["mapping.embed"] = {"weight_gain": 1, "normalises_together": True}
    weights |= _synthesis_tensors(synthesis, noise=bool(options.get("use_noise", True)))
    kernel = [float(tap) for tap in options.get("resample_kernel", (1, 3, 3, 1))]
    total = sum(kernel)
    taps = [tap / total for tap in kernel]
    generator = build_stylegan2(
        weights,
        attributes,
        clamp=options.get("conv_clamp"),
        activation=options.get("nonlinearity", "lrelu"),
        feature_taps=taps,
        picture_taps=taps,
    )
    return Imported(generator, "TensorFlow pickle")


def _mapping_tensor(item: tuple[str, Tensor]) -> tuple[str, Tensor]:
    name, value = item
    if match := re.fullmatch(r"(?:Dense([0-9]+)|LabelEmbed)/(weight|bias)", name):
        return f"mapping.{f'fc{match[1]}' if match[1] else 'embed'}.{match[2]}", value.t()
    return name, value


def _mapping_attributes(weights: Weights, options: dict[str, Any]) -> Attributes:
    lr_multiplier = float(options.get("mapping_lrmul", 0.01))
    return {
        f"mapping.fc{index}": {
            "activation": options.get("mapping_nonlinearity", "lrelu"),
            "weight_gain": lr_multiplier / math.sqrt(weights.sides(f"mapping.fc{index}.weight", 2)[1]),
            "bias_gain": lr_multiplier,
        }
        for index in weights.numbers(r"mapping\.fc([0-9]{1,3})\.weight")
    }


def _synthesis_tensors(variables: Weights, *, noise: bool) -> dict[str, Tensor]:
    """Rename and transpose the synthesis variables to NVIDIA's PyTorch form.

    Scopes are named by their size, such as 8x8, or 6x10 in forks that are not square.
    """
    sizes = variables.numbers(r"([0-9]{1,5})x[0-9]+/.+")
    in_running_order = [f"synthesis.b{size}.{layer}" for size in sizes for layer in ("conv0", "conv1")][1:]
    tensors = {}
    for name, value in variables.items():
        if not noise and "noise" in name:
            continue
        if (match := re.fullmatch(r"noise([0-9]{1,3})", name)) and int(match[1]) < len(in_running_order):
            name = f"{in_running_order[int(match[1])]}.noise_const"
        elif match := re.fullmatch(r"([0-9]+)x[0-9]+/Const/const", name):
            name = f"synthesis.b{match[1]}.const"
            value = value.squeeze(0)
        elif match := re.fullmatch(rf"([0-9]+)x[0-9]+/({'|'.join(_LAYERS)})/(\w+)", name):
            part, value = _layer_tensor(match[2], match[3], value)
            name = f"synthesis.b{match[1]}.{_LAYERS[match[2]]}.{part}"
        tensors[name] = value
    return tensors


def _layer_tensor(layer: str, part: str, value: Tensor) -> tuple[str, Tensor]:
    match part:
        case "weight":
            return part, (value.flip(0, 1) if layer in ("Conv0_up", "Skip") else value).permute(3, 2, 0, 1)
        case "mod_weight":
            return "affine.weight", value.t()
        case "mod_bias":
            return "affine.bias", value + 1
    return part, value
