"""rosinality/stylegan2-pytorch's generator, which pSp, e4e, ReStyle and the latent transformer also carry."""

import re
from typing import Any

import torch

from posable.importers.limits import ReadBudget, unknown_architecture
from posable.importers.stand_ins import Record
from posable.importers.stylegan import build_stylegan2, common_taps
from posable.importers.weights import Imported, Weights, read_tensor, read_weights
from posable.models.generators.stylegan.noise import seeded_noise

_PARTS = {
    "conv.weight": "weight",
    "conv.modulation.weight": "affine.weight",
    "conv.modulation.bias": "affine.bias",
    "activate.bias": "bias",
    "bias": "bias",
    "noise.weight": "noise_strength",
}
_MOST_DRAWN_NOISE = 2048**2


def is_state_dict(stored: dict[str, Any]) -> bool:
    return "input.input" in stored and "conv1.conv.weight" in stored


def from_state_dict(stored: dict[str, Any], beside: dict[str, Any], budget: ReadBudget) -> Imported:
    """Import the generator. `beside` is the dict around its state dict, with the options and perhaps the average w."""
    match beside.get("args"):
        case Record(state={"arch": "swagan"}):
            raise unknown_architecture("it is a SWAGAN")
    theirs = read_weights(stored, budget)
    # Their filters include the gain of doubling.
    feature_taps, picture_taps = (
        common_taps([theirs.pop(name) / 4 for name in list(theirs) if name.endswith(ending)])
        for ending in (".blur.kernel", ".upsample.kernel")
    )
    weights = Weights()
    assumptions = []
    for name, value in theirs.items():
        weights[_nvidia_name(name)] = value.squeeze(0) if name.endswith(("conv.weight", "input.input")) else value
    if not any(name.startswith("noises.") for name in theirs):
        _draw_noise(weights)
        assumptions.append("The file holds no noise maps, so seeded ones are used.")
    if (average := beside.get("latent_avg")) is not None:
        weights["mapping.w_avg"] = torch.atleast_2d(read_tensor("latent_avg", average, budget))[0]
    generator = build_stylegan2(weights, {}, clamp=None, feature_taps=feature_taps, picture_taps=picture_taps)
    return Imported(generator, "rosinality checkpoint", assumptions)


def _nvidia_name(name: str) -> str:
    """Translate a tensor's name into NVIDIA's. An unknown name stays as it is, and is refused later."""
    if name == "input.input":
        return "synthesis.b4.const"
    if match := re.fullmatch(r"style\.([0-9]{1,2})\.(weight|bias)", name):
        return f"mapping.fc{int(match[1]) - 1}.{match[2]}"
    if match := re.fullmatch(r"noises\.noise_([0-9]{1,2})", name):
        return f"{_layer(int(match[1]))}.noise_const"
    match = re.fullmatch(r"(conv|to_rgb)(?:1|s\.([0-9]{1,2}))\.(.+)", name)
    if not match or match[3] not in _PARTS:
        return name
    position = int(match[2]) + 1 if match[2] else 0
    return f"{_layer(position) if match[1] == 'conv' else f'synthesis.b{4 << position}.torgb'}.{_PARTS[match[3]]}"


def _layer(position: int) -> str:
    """Return NVIDIA's name of the convolution at this place in running order."""
    return f"synthesis.b{4 << (position + 1) // 2}.conv{(position + 1) % 2}"


def _draw_noise(weights: Weights) -> None:
    """Add seeded noise maps, for early files whose network drew fresh noise for every picture."""
    shapes: dict[str, tuple[int, int]] = {}
    while f"{_layer(len(shapes))}.weight" in weights:
        height, width = (side << (len(shapes) + 1) // 2 for side in weights.sides("synthesis.b4.const", 3)[1:])
        if height * width > _MOST_DRAWN_NOISE:
            raise unknown_architecture("it claims a huge picture, yet holds no noise maps")
        shapes[f"{_layer(len(shapes))}.noise_const"] = (height, width)
    weights.update(zip(shapes, seeded_noise(shapes.values()), strict=True))
