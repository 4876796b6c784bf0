"""Telling from a file's content which project wrote it."""

import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from posable.core.errors import PosableError, first_problem
from posable.core.model_file import is_model_file
from posable.importers import latent_transformer, lcgan, mobilestylegan, nvidia, restyle, rosinality, tensorflow
from posable.importers.bundles import unpacked
from posable.importers.containers import Archive, opened
from posable.importers.limits import ReadBudget, UnreadableError, damage, unknown_architecture
from posable.importers.stand_ins import refuse_unknown_globals
from posable.importers.weights import MAX_NAME, Imported, under

# Where training scripts put the generator. The average of its weights comes before the weights themselves.
_GENERATOR_KEYS = ("G_ema", "g_ema", "state_dict", "G", "g")
# A tensor that each format's state dict has once. What comes before it is the generator's prefix.
_LANDMARK = re.compile(
    r"(.*?\.)??(?:(student\.)?input\.input|synthesis\.(?:b[0-9]+\.const|input\.freqs)|geometry_mapping\.basis_params)"
)
# What data of the wrong type or shape causes, wherever it is first used.
_MISFITS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def import_file(path: Path) -> Imported:
    """Read the generator in another project's file, or raise a `PosableError` that names the file and the cause."""
    budget = ReadBudget(path.stat().st_size)
    try:
        try:
            # OpenVINO's .bin files have no header, so only their names tell what they are.
            if path.name in mobilestylegan.OPENVINO_FILES:
                return mobilestylegan.from_folder(path.parent)
            with opened(path, budget) as root:
                return _import(root, path, budget)
        except ValidationError as error:
            raise unknown_architecture(first_problem(error)) from error
        except _MISFITS as error:
            raise damage(f"its contents are not laid out as a model's ({type(error).__name__})") from error
    except UnreadableError as error:
        raise PosableError(f"{path} {error}") from error


def holds_model(path: Path) -> bool:
    """Tell whether a file holds a model, ours or another project's."""
    try:
        with unpacked(path) as file:
            return is_model_file(file) or bool(import_file(file))
    except (OSError, PosableError):
        return False


def _import(root: Any, path: Path, budget: ReadBudget) -> Imported:
    if isinstance(root, Archive):
        if mobilestylegan.folder_in(root.sizes) is None:
            raise UnreadableError("is a zip archive, but not one that PyTorch saved. If a model is inside, unpack it.")
        return mobilestylegan.from_archive(root, budget)
    beside = root if isinstance(root, dict) else {}
    network = next((beside[key] for key in _GENERATOR_KEYS if beside.get(key) is not None), root)
    if isinstance(root, tuple | list) and len(root) == 3:
        network = root[2]  # G, D, Gs
    if tensorflow.is_network(network):
        refuse_unknown_globals(network, budget)
        return tensorflow.from_network(network, budget)
    if nvidia.is_module(network):
        refuse_unknown_globals(network, budget)
        return nvidia.from_module(network, budget)
    entries = _flattened(network, budget) if isinstance(network, dict) else {}
    prefixes = _generator_prefixes(entries)
    if prefixes and (imported := _from_state_dict(entries, prefixes[0], beside, path, budget)):
        if len(prefixes) > 1 and not _is_preferred(prefixes[0], entries):
            imported.assumptions.append(f"It holds {len(prefixes)} generators. That under {prefixes[0]!r} is used.")
        return imported
    refuse_unknown_globals(network, budget)
    if isinstance(network, dict) and network:
        raise unknown_architecture(f"its entries begin with {', '.join(name[:40] for name in list(network)[:3])}")
    raise unknown_architecture("there is no network in it")


def _flattened(network: dict[str, Any], budget: ReadBudget) -> dict[str, Any]:
    """Return a dict's entries, with those of each dict in it under its key as a further prefix."""
    entries = {}
    for key, value in network.items():
        if not isinstance(value, dict) or len(key) > MAX_NAME:
            entries[key] = value
            continue
        for name, inner in value.items():
            budget.take_instruction()  # one dict may stand under any number of keys
            entries[f"{key}.{name[: MAX_NAME + 1]}"] = inner
    return entries


def _generator_prefixes(entries: dict[str, Any]) -> list[str]:
    """List the prefixes under which a state dict holds a generator, the preferred ones first."""
    matches = (_LANDMARK.fullmatch(name) for name in entries if len(name) <= MAX_NAME)
    prefixes = dict.fromkeys(match[1] or "" for match in matches if match)
    return sorted(prefixes, key=lambda prefix: not _is_preferred(prefix, entries))


def _is_preferred(prefix: str, entries: dict[str, Any]) -> bool:
    """Tell whether a prefix is that of an average of the weights, or of a student that lies beside its teacher."""
    return "ema" in prefix.lower() or f"{prefix}student.input.input" in entries


def _from_state_dict(
    entries: dict[str, Any], prefix: str, beside: dict[str, Any], path: Path, budget: ReadBudget
) -> Imported | None:
    stored = under(prefix, entries)
    if mobilestylegan.is_state_dict(stored):
        return mobilestylegan.from_state_dict(stored, budget)
    refuse_unknown_globals(stored, budget)
    if nvidia.is_state_dict(stored):
        return nvidia.from_state_dict(stored, budget)
    if lcgan.is_state_dict(stored):
        return lcgan.from_state_dict(stored, path, budget)
    if not rosinality.is_state_dict(stored):
        return None
    imported = rosinality.from_state_dict(stored, beside, budget)
    # pSp and its kin hold the generator as their decoder.
    encoder = under(f"{prefix.removesuffix('decoder.')}encoder.", entries)
    if latent_transformer.is_state_dict(encoder):
        imported.transformer = latent_transformer.from_state_dict(encoder, imported.generator, budget)
    elif encoder and restyle.is_named_by(beside.get("opts")):
        imported.encoder = restyle.from_state_dict(encoder, beside["opts"], imported.generator, budget)
    return imported
