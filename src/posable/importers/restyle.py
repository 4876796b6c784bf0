"""The encoder in a checkpoint of yuval-alaluf/restyle-encoder, pSp or e4e."""

from itertools import accumulate
from typing import Any

from posable.core.generator import Generator
from posable.importers.limits import ReadBudget
from posable.importers.weights import read_weights
from posable.models.encoder.config import PublishedConfig
from posable.models.encoder.published import GROUP_LENGTHS, PublishedEncoder

_TYPES = {
    "BackboneEncoder": "ir-se",
    "ProgressiveBackboneEncoder": "ir-se",
    "ResNetBackboneEncoder": "resnet-34",
    "ResNetProgressiveBackboneEncoder": "resnet-34",
}
_RESNET_NAMES = {r"^input_layer\.0": "conv1", r"^input_layer\.1": "bn1", r"^input_layer\.2": "relu"}


def is_named_by(options: object) -> bool:
    """Tell whether a checkpoint's options name a known encoder. The tensors alone cannot tell pSp from e4e."""
    return isinstance(options, dict) and isinstance(name := options.get("encoder_type"), str) and name in _TYPES


def from_state_dict(
    stored: dict[str, Any], options: dict[str, Any], generator: Generator, budget: ReadBudget
) -> PublishedEncoder:
    weights = read_weights({name: value for name, value in stored.items() if "num_batches" not in name}, budget)
    kind = _TYPES[options["encoder_type"]]
    last_units = [end - 1 for end in accumulate(GROUP_LENGTHS[kind])]

    def widths(layer: str) -> list[int]:
        return [weights.sides(f"body.{unit}.{layer}.weight", 4)[0] for unit in last_units]

    sizes = {"widths": widths("res_layer.1"), "gate_widths": widths("res_layer.5.fc1")} if kind == "ir-se" else {}
    config = PublishedConfig.model_validate(
        (sizes or {"widths": widths("conv1")})
        | {
            "kind": kind,
            "head_width": weights.sides("styles.0.linear.weight", 2)[1],
            "progressive": "Progressive" in options["encoder_type"],
            "letterboxed": options.get("dataset_type") == "cars_encode",
        }
    )
    return weights.fill(lambda: PublishedEncoder(config, generator), {} if kind == "ir-se" else _RESNET_NAMES)
