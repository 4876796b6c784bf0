"""The files of bes-dev/MobileStyleGAN.pytorch: OpenVINO networks, loose or in a wheel, and training checkpoints."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from posable.importers.containers import Archive
from posable.importers.limits import ReadBudget, UnreadableError, unknown_architecture
from posable.importers.openvino import read_constants
from posable.importers.stylegan import Attributes, fill_stylegan, mapping_config
from posable.importers.weights import Imported, Weights, read_weights
from posable.models.generators.stylegan.config import MOBILE_FIRST_SIZE, MobileStyleGANConfig
from posable.models.generators.stylegan.mobile import MobileStyleGAN
from posable.models.generators.stylegan.noise import seeded_noise

LICENSE = (
    "Non-commercial use only, for the published FFHQ weights. Their author's licence is Apache-2.0, but they are "
    "distilled from NVIDIA's StyleGAN2, which is under the NVIDIA Source Code License-NC."
)
CREDIT = "Belousov, MobileStyleGAN, 2021 (bes-dev/MobileStyleGAN.pytorch), after Karras et al., StyleGAN2, CVPR 2020."

# The four OpenVINO files, each with the most bytes that it may have. The published ones have under a tenth of that.
OPENVINO_FILES = {
    "MappingNetwork.xml": 1 << 23,
    "MappingNetwork.bin": 1 << 29,
    "SynthesisNetwork.xml": 1 << 23,
    "SynthesisNetwork.bin": 1 << 29,
}
_MAIN_FILE = "SynthesisNetwork.bin"
_MOST_BLOCKS = 9  # which draw 4096 px
_NAMES = {
    r"^constant": "input.input",
    r"^blocks\.([0-9])\.conv1\.": r"layers.\1.conv2.",
    r"^blocks\.([0-9])\.conv0\.": r"layers.\1.conv1.",
    r"^blocks\.([0-9])\.upsampling_style\.": r"layers.\1.up.modulation.",
    r"^blocks\.([0-9])\.to_rgb\.": r"layers.\1.to_img.",
    r"\.to_img\.weight$": ".to_img.conv.weight",
    r"^first\.": "conv1.",
    r"\bstyle\.": "conv.modulation.",
    r"\.depthwise$": ".conv.weight_dw",
    r"\.noise_strength$": ".noise.weight",
}


def find_in_folder(folder: Path) -> Path | None:
    """Find the OpenVINO files in a folder, or in an unpacked wheel or its package, and return the largest."""
    places = (folder, folder / "data", folder / "random_face/data")
    return next((place / _MAIN_FILE for place in places if (place / _MAIN_FILE).is_file()), None)


def folder_in(names: Iterable[str]) -> str | None:
    """Return the prefix of the OpenVINO files' names, if they are among those of an archive's members."""
    found = (name for name in names if name.rpartition("/")[2] == _MAIN_FILE)
    return next((name.removesuffix(_MAIN_FILE) for name in found), None)


def is_state_dict(stored: dict[str, Any]) -> bool:
    return "student.input.input" in stored


def from_archive(archive: Archive, budget: ReadBudget) -> Imported:
    """Import the OpenVINO files in a wheel or another zip archive."""
    folder = folder_in(archive.sizes)
    for name in OPENVINO_FILES:
        _check_size(name, archive.sizes.get(f"{folder}{name}"))
    return _from_openvino({name: archive.read(f"{folder}{name}") for name in OPENVINO_FILES}, budget)


def from_folder(folder: Path) -> Imported:
    """Import the four OpenVINO files in a folder."""
    paths = [folder / name for name in OPENVINO_FILES]
    for path in paths:
        _check_size(path.name, path.stat().st_size if path.is_file() else None)
    files = {path.name: path.read_bytes() for path in paths}
    return _from_openvino(files, ReadBudget(sum(map(len, files.values()))))


def from_state_dict(stored: dict[str, Any], budget: ReadBudget) -> Imported:
    """Import the student and the mapping network of a checkpoint that the author's distiller wrote.

    Its `style_mean` is not used: in early checkpoints that is the w of a single z, and so no average.
    """
    wanted = {}
    for name, value in stored.items():
        if match := re.fullmatch(r"mapping_net\.layers\.([0-9]{1,2})\.(.+)", name):
            wanted[f"mapping.fc{int(match[1]) - 1}.{match[2]}"] = value
        elif name.startswith("student.") and not re.search(r"\.(idwt\.g[01]_(row|col)|device_info)$", name):
            wanted[name.removeprefix("student.")] = value
    weights = read_weights(wanted, budget)
    layers = _layer_names(weights)
    sizes = [MOBILE_FIRST_SIZE << (position + 1) // 2 for position in range(len(layers))]
    for layer, noise in zip(layers, seeded_noise((size, size) for size in sizes), strict=True):
        weights[f"{layer}.weight"] = _pop_demodulated_kernel(weights, layer)
        weights[f"{layer}.noise"] = noise
    imported = _build(weights, {}, "MobileStyleGAN checkpoint")
    imported.assumptions.append("The file holds no noise maps, so seeded ones are used.")
    return imported


def _check_size(name: str, size: int | None) -> None:
    if size is None:
        raise UnreadableError(f"is part of a MobileStyleGAN that lacks {name}. Keep its four OpenVINO files together.")
    if size > OPENVINO_FILES[name]:
        raise UnreadableError(f"is too large for a MobileStyleGAN: {name} may have {OPENVINO_FILES[name] >> 20} MiB.")


def _from_openvino(files: dict[str, bytes], budget: ReadBudget) -> Imported:
    def constants(network: str) -> list[tuple[str, Tensor]]:
        # Single numbers are the layers' fixed scales and slopes.
        found = read_constants(files[f"{network}.xml"], files[f"{network}.bin"], budget)
        return [(name, value) for name, value in found if value.numel() > 1]

    weights = _synthesis_weights(constants("SynthesisNetwork"))
    attributes: Attributes = {}
    # The mapping network's constants have lost their names. They are each layer's weight and bias, gains included.
    for position, (_, value) in enumerate(constants("MappingNetwork")):
        layer = f"mapping.fc{position // 2}"
        weights[f"{layer}.{'bias' if position % 2 else 'weight'}"] = value
        attributes[layer] = {"weight_gain": 1.0, "bias_gain": 1.0}
    return _build(weights, attributes, "MobileStyleGAN for OpenVINO")


def _synthesis_weights(constants: list[tuple[str, Tensor]]) -> Weights:
    """Name the synthesis network's constants as a checkpoint does.

    Those that OpenVINO computed have lost their names: each layer's demodulated kernel and then its scaled noise, in
    running order, and the Haar filters.
    """
    weights = Weights((name.removeprefix("m."), value) for name, value in constants if name.startswith("m."))
    unnamed = [value for name, value in constants if not name.startswith("m.") and not _is_haar_filter(value)]
    layers = _layer_names(weights)
    if len(unnamed) != 2 * len(layers):
        raise unknown_architecture("its synthesis network lacks a kernel and a noise map for each layer, or has more")
    for layer, kernel, noise in zip(layers, unnamed[::2], unnamed[1::2], strict=True):
        weights[f"{layer}.weight"] = kernel
        weights[f"{layer}.noise"] = noise
        weights[f"{layer}.noise.weight"] = torch.ones(())
    return weights


def _is_haar_filter(value: Tensor) -> bool:
    return value.shape[1:] in ((1, 1, 2, 1), (1, 1, 1, 2))


def _layer_names(weights: Weights) -> list[str]:
    """List the convolutional layers in running order."""
    blocks = weights.numbers(r"layers\.([0-9]{1,3})\..+")
    if not 1 <= len(blocks) <= _MOST_BLOCKS:
        raise unknown_architecture(f"it has {len(blocks)} blocks, where a MobileStyleGAN has 1 to {_MOST_BLOCKS}")
    return ["conv1", *(f"layers.{block}.conv{layer}" for block in range(len(blocks)) for layer in (1, 2))]


def _pop_demodulated_kernel(weights: Weights, layer: str) -> Tensor:
    """Take a layer's dense or 1x1 kernel out of the weights, and fold the constant demodulation into it."""
    is_separable = f"{layer}.conv.weight_dw" in weights
    name = f"{layer}.conv.{'weight_permute' if is_separable else 'weight'}"
    inputs = weights.sides(name, 4)[1]
    kernel = weights[name]
    # In float64, so that every processor rounds it to the same float32 values, which the model's identity hashes.
    energy = kernel.double().square().sum((2, 3))
    if is_separable:
        energy *= weights[f"{layer}.conv.weight_dw"].double().reshape(inputs, 9).square().sum(1)
    variance = energy @ weights[f"{layer}.conv.style_inv"].double().reshape(inputs).square() / (9 * inputs)
    del weights[name], weights[f"{layer}.conv.style_inv"]
    return kernel * (variance + 1e-8).rsqrt().float()[:, None, None, None]


def _build(weights: Weights, attributes: Attributes, format_name: str) -> Imported:
    layers = _layer_names(weights)
    # Training draws a picture at every size, but only the last one is the result.
    last_head = layers[-1].replace("conv2", "to_img")
    for name in [name for name in weights if re.match(r"to_img1\.|layers\.[0-9]\.to_img\.", name)]:
        if not name.startswith(f"{last_head}."):
            del weights[name]
    # Their style layers have no equalised learning rate.
    for name in [name for name in weights if name.endswith(".modulation.weight")]:
        weights[name] = weights[name] * math.sqrt(weights.sides(name, 2)[1])
    config = MobileStyleGANConfig(
        mapping=mapping_config(weights, attributes, weights.sides("conv1.conv.modulation.weight", 2)[1]),
        widths=tuple(weights[f"{layer}.bias"].numel() for layer in layers[::2]),
    )
    generator = fill_stylegan(lambda: MobileStyleGAN(config), config.mapping, weights, attributes, _NAMES)
    return Imported(generator, format_name, license=LICENSE, credit=CREDIT)
