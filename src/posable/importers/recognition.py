"""Telling from a file's content which project wrote it."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from posable.core.errors import PosableError, first_problem
from posable.importers import latent_transformer, lcgan, mobilestylegan, nvidia, restyle, rosinality, tensorflow
from posable.importers.containers import Archive, opened
from posable.importers.landmarks import flattened, generator_prefixes, is_preferred, network_in, other_project
from posable.importers.limits import MISFITS, ReadBudget, UnreadableError, damage, unknown_architecture
from posable.importers.stand_ins import refuse_unknown_globals
from posable.importers.weights import Imported, under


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
        except MISFITS as error:
            raise damage(f"its contents are not laid out as a model's ({type(error).__name__})") from error
    except UnreadableError as error:
        raise PosableError(f"{path} {error}") from error


def _import(root: Any, path: Path, budget: ReadBudget) -> Imported:
    if isinstance(root, Archive):
        if mobilestylegan.folder_in(root.sizes) is None:
            raise UnreadableError("is a zip archive, but not one that PyTorch saved. If a model is inside, unpack it.")
        return mobilestylegan.from_archive(root, budget)
    beside = root if isinstance(root, dict) else {}
    network = network_in(root)
    if tensorflow.is_network(network):
        refuse_unknown_globals(network, budget)
        return tensorflow.from_network(network, budget)
    if nvidia.is_module(network):
        refuse_unknown_globals(network, budget)
        return nvidia.from_module(network, budget)
    entries = flattened(network, budget)
    prefixes = generator_prefixes(entries)
    if prefixes and (imported := _from_state_dict(entries, prefixes[0], beside, path, budget)):
        if len(prefixes) > 1 and not is_preferred(prefixes[0], entries):
            imported.assumptions.append(f"It holds {len(prefixes)} generators. That under {prefixes[0]!r} is used.")
        return imported
    if project := other_project(entries):
        raise UnreadableError(
            f"is a checkpoint of {project}, whose generator is not NVIDIA's StyleGAN and cannot be opened.\n"
            "Load it with that project's package in Python, and pose it through posable.wrap."
        )
    refuse_unknown_globals(network, budget)
    if isinstance(network, dict) and network:
        raise unknown_architecture(f"its entries begin with {', '.join(name[:40] for name in list(network)[:3])}")
    raise unknown_architecture("there is no network in it")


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
