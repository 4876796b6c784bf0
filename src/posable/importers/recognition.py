"""Telling from a file's content which project wrote it."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from posable.core.errors import PosableError, first_problem
from posable.importers import latent_transformer, lcgan, mobilestylegan, nvidia, restyle, rosinality, tensorflow
from posable.importers.containers import Archive, opened
from posable.importers.latents import holds_latents
from posable.importers.limits import ReadBudget, UnreadableError, damage, unknown_architecture
from posable.importers.weights import Imported, under

# Where training scripts put the generator. The average of its weights comes before the weights themselves.
_GENERATOR_KEYS = ("G_ema", "g_ema", "state_dict", "G", "g")
# DataParallel and torch.compile wrap a network, and pSp and its kin hold it as their decoder.
_PREFIXES = ("", "module.", "_orig_mod.", "decoder.", "module.decoder.")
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
        if holds_latents(path):
            raise PosableError(
                f"{path} is a latent, not a model. Open the model that it was made with, and then drop it on the "
                "editor,\nor give it to `posable sample --latent` or `Editor(model, latent=...)`."
            ) from error
        raise PosableError(f"{path} {error}") from error


def _import(root: Any, path: Path, budget: ReadBudget) -> Imported:
    if isinstance(root, Archive):
        if not mobilestylegan.is_archive(root):
            raise UnreadableError("is a zip archive, but not one that PyTorch saved. If a model is inside, unpack it.")
        return mobilestylegan.from_archive(root, budget)
    beside = root if isinstance(root, dict) else {}
    network = next((beside[key] for key in _GENERATOR_KEYS if beside.get(key) is not None), root)
    if isinstance(root, tuple | list) and len(root) == 3:
        network = root[2]  # G, D, Gs
    if tensorflow.is_network(network):
        return tensorflow.from_network(network, budget)
    if nvidia.is_module(network):
        return nvidia.from_module(network, budget)
    for prefix in _PREFIXES if isinstance(network, dict) else ():
        stored = under(prefix, network)
        if nvidia.is_state_dict(stored):
            return nvidia.from_state_dict(stored, budget)
        if rosinality.is_state_dict(stored):
            imported = rosinality.from_state_dict(stored, beside, budget)
            encoder = under(f"{prefix.removesuffix('decoder.')}encoder.", network)
            if latent_transformer.is_state_dict(encoder):
                imported.transformer = latent_transformer.from_state_dict(encoder, imported.generator, budget)
            elif encoder and restyle.is_named_by(beside.get("opts")):
                imported.encoder = restyle.from_state_dict(encoder, beside["opts"], imported.generator, budget)
            return imported
        if mobilestylegan.is_state_dict(stored):
            return mobilestylegan.from_state_dict(stored, budget)
        if lcgan.is_state_dict(stored):
            return lcgan.from_state_dict(stored, path, budget)
    if isinstance(network, dict) and network:
        raise unknown_architecture(f"its entries begin with {', '.join(name[:40] for name in list(network)[:3])}")
    raise unknown_architecture("there is no network in it")
