"""The files of rakutentech/lcgan, the LC-GAN authors' code."""

import json
from pathlib import Path
from typing import Any

import torch

from posable.importers.limits import ReadBudget, UnreadableError
from posable.importers.weights import Imported, Weights, read_weights
from posable.models.generators.lcgan.config import LCGANConfig
from posable.models.generators.lcgan.generator import LCGAN

CHECKPOINT_NAMES = ("gen_ema_model.ckpt", "gen_ema_model_best.ckpt")
OPTIONS_NAME = "args.txt"

_USUAL_MAX_FLOW = 0.1
_NAMES = {
    r"^constant": "const",
    r"^geometry\.w_avg": "avg_latent1",
    r"^appearance\.w_avg": "avg_latent2",
    r"^(geometry|appearance)\.": r"\1_mapping.",
    r"\.vectors": ".basis_params",
    r"\.lengths": ".diagonal_params",
    r"\.layers\.": ".mlp.",
    r"^synthesis\.to_rgb[0-9]+": "rgb_layer",
    r"(conv[01]|flow)\.(weight|bias)": r"\1.modulated_conv.\2",
    r"\.conv([01])\.": r".modulated_conv\1.",
    r"\.(flow|skip)\.": r".\1_layer.",
    r"\.style\.": ".linear.",
    r"\.weight$": ".weight.weight",
}


def find_in_run(folder: Path) -> Path | None:
    """Find the EMA generator in one of the authors' run folders, or in its model folder."""
    paths = (place / name for name in CHECKPOINT_NAMES for place in (folder / "model", folder))
    return next(filter(Path.is_file, paths), None)


def is_state_dict(stored: dict[str, Any]) -> bool:
    return "geometry_mapping.basis_params" in stored


def from_state_dict(stored: dict[str, Any], path: Path, budget: ReadBudget) -> Imported:
    weights = read_weights(stored, budget)
    max_flow = _max_flow(path)
    first, *constant = weights.sides("const", 3)
    blocks = weights.numbers(r"model\.([0-9])\..+")
    config = LCGANConfig.model_validate(
        {
            "blocks": "paper",
            "widths": [first, *(weights.sides(f"model.{i}.skip_layer.weight.weight", 4)[0] for i in blocks)],
            "geometry_mapping": _adopt_mapping(weights, "geometry_mapping"),
            "appearance_mapping": _adopt_mapping(weights, "appearance_mapping"),
            "mapping_lr_multiplier": 0.01,
            "max_flow": _USUAL_MAX_FLOW if max_flow is None else max_flow,
            "channels": weights.sides("rgb_layer.modulated_conv1.modulated_conv.weight.weight", 4)[0],
            "constant": constant,
            "corner_grid": True,
            "stored_centre": True,
        }
    )
    names = {rf"^synthesis\.block{max(constant) << depth + 1}\.": f"model.{i}." for depth, i in enumerate(blocks)}
    imported = Imported(weights.fill(lambda: LCGAN(config), names | _NAMES), "LC-GAN checkpoint")
    if max_flow is None:
        imported.assumptions.append(
            f"No args.txt with max_flow_scale is beside it or one folder up, so {_USUAL_MAX_FLOW} is assumed."
        )
    return imported


def _adopt_mapping(weights: Weights, name: str) -> list[int]:
    """Convert a mapping network's basis and lengths to our form, in place, and return its widths."""
    inputs, _ = weights.sides(f"{name}.basis_params", 2)
    # Their columns have LAPACK's signs. Our Gram-Schmidt leaves a basis that is orthonormal already as it is.
    # In float64, so that every processor rounds it to the same float32 values, which the model's identity hashes.
    weights[f"{name}.basis_params"] = torch.linalg.qr(weights[f"{name}.basis_params"].double().tanh()).Q.float()
    weights[f"{name}.diagonal_params"] = weights[f"{name}.diagonal_params"].abs() + 1e-6
    layers = weights.numbers(rf"{name}\.mlp\.([0-9]{{1,2}})\..+")
    return [inputs, *(weights.sides(f"{name}.mlp.{index}.weight.weight", 2)[0] for index in layers)]


def _max_flow(checkpoint: Path) -> object:
    """Read max_flow_scale, which the checkpoint lacks, from the run's args.txt. Return None if there is none."""
    # As it was named, and then where any link leads.
    for path in (checkpoint.absolute(), checkpoint.resolve()):
        for arguments in (path.with_name(OPTIONS_NAME), path.parent / ".." / OPTIONS_NAME):
            if arguments.is_file():
                try:
                    return json.loads(arguments.read_bytes()).get("max_flow_scale")
                except (ValueError, AttributeError) as error:
                    raise UnreadableError(
                        f"needs max_flow_scale from {arguments.resolve()}, which is not the JSON that training "
                        f"wrote ({error}). Mend or remove that file."
                    ) from error
    return None
