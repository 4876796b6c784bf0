"""Finds where in a file's contents a generator lies, by names alone. Nothing here builds a network."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

from posable.core.errors import PosableError
from posable.core.model_file import is_model_file
from posable.importers.containers import Archive, opened
from posable.importers.limits import MISFITS, ReadBudget, UnreadableError
from posable.importers.stand_ins import NVIDIA_MODULE, TENSORFLOW_NETWORK, Record
from posable.importers.weights import MAX_NAME

MODEL_SUFFIXES = {".bin", ".ckpt", ".pkl", ".pt", ".pth", ".safetensors", ".whl"}

# Where training scripts put the generator. The average of its weights comes before the weights themselves.
_GENERATOR_KEYS = ("G_ema", "g_ema", "state_dict", "G", "g")
# A tensor that each format's state dict has once. What comes before it is the generator's prefix.
_LANDMARK = re.compile(
    r"(.*?\.)??(?:(student\.)?input\.input|synthesis\.(?:b[0-9]+\.const|input\.freqs)|geometry_mapping\.basis_params)"
)
# Projects that are often taken for NVIDIA's networks, and a tensor that only their checkpoints have.
_OTHER_PROJECTS = {
    "lucidrains/stylegan2-pytorch": "blocks.0.to_noise1.weight",
    "lucidrains/lightweight-gan": "initial_conv.0.weight",
}


def holds_model(path: Path) -> bool:
    """Tell whether a file looks like a model, ours or another project's, or like a zip of one."""
    try:
        if is_model_file(path):
            return True
        budget = ReadBudget(path.stat().st_size)
        with opened(path, budget) as root:
            if isinstance(root, Archive):
                return any(PurePosixPath(name).suffix.lower() in MODEL_SUFFIXES for name in root.sizes)
            network = network_in(root)
            if isinstance(network, Record):
                return network.name in (NVIDIA_MODULE, TENSORFLOW_NETWORK)
            entries = flattened(network, budget)
            return bool(generator_prefixes(entries) or other_project(entries))
    except (OSError, PosableError, UnreadableError, *MISFITS):
        return False


def network_in(root: Any) -> Any:
    """Return the part of a file's contents in which training scripts put the generator, or else all of them."""
    if isinstance(root, tuple | list) and len(root) == 3:
        return root[2]  # G, D, Gs
    beside = root if isinstance(root, dict) else {}
    return next((beside[key] for key in _GENERATOR_KEYS if beside.get(key) is not None), root)


def flattened(network: object, budget: ReadBudget) -> dict[str, Any]:
    """Return a dict's entries, with those of each dict in it under its key as a further prefix."""
    if not isinstance(network, dict):
        return {}
    entries = {}
    for key, value in network.items():
        if not isinstance(value, dict) or len(key) > MAX_NAME:
            entries[key] = value
            continue
        for name, inner in value.items():
            budget.take_instruction()  # one dict may stand under any number of keys
            entries[f"{key}.{name[: MAX_NAME + 1]}"] = inner
    return entries


def generator_prefixes(entries: dict[str, Any]) -> list[str]:
    """List the prefixes under which a state dict holds a generator, the preferred ones first."""
    matches = (_LANDMARK.fullmatch(name) for name in entries if len(name) <= MAX_NAME)
    prefixes = dict.fromkeys(match[1] or "" for match in matches if match)
    return sorted(prefixes, key=lambda prefix: not is_preferred(prefix, entries))


def other_project(entries: dict[str, Any]) -> str | None:
    """Name the project that wrote a state dict, if it is one whose generator posable knows but cannot draw."""
    for project, landmark in _OTHER_PROJECTS.items():
        if any(name == landmark or name.endswith(f".{landmark}") for name in entries):
            return project
    return None


def is_preferred(prefix: str, entries: dict[str, Any]) -> bool:
    """Tell whether a prefix is that of an average of the weights, or of a student that lies beside its teacher."""
    return "ema" in prefix.lower() or f"{prefix}student.input.input" in entries
