"""NVIDIA's PyTorch files: training snapshots, whole modules as PTI saves them, and bare state dicts."""

import re
from typing import Any

from posable.importers.limits import ReadBudget, damage, unknown_architecture
from posable.importers.stand_ins import NVIDIA_MODULE, Record, as_tensor
from posable.importers.stylegan import USUAL_CLAMP, Attributes, build_stylegan2, build_stylegan3
from posable.importers.weights import MAX_NAME, MAX_TENSORS, Imported, read_weights

_STYLEGAN3_MARK = "synthesis.input.freqs"


def is_module(value: object) -> bool:
    return isinstance(value, Record) and value.name == NVIDIA_MODULE


def is_state_dict(stored: dict[str, Any]) -> bool:
    return _STYLEGAN3_MARK in stored or any(re.fullmatch(r"synthesis\.b[0-9]{1,5}\.const", name) for name in stored)


def from_module(module: Record, budget: ReadBudget) -> Imported:
    stored, attributes = _flatten(module)
    if not is_state_dict(stored):
        raise unknown_architecture("its network is neither a StyleGAN2 nor a StyleGAN3 generator")
    source = attributes.get("synthesis.input", {})
    if size := as_tensor(source.get("size"), budget):
        source["size"] = size.read().tolist()
    return _build(stored, attributes, budget, "NVIDIA pickle")


def from_state_dict(stored: dict[str, Any], budget: ReadBudget) -> Imported:
    imported = _build(stored, {}, budget, "NVIDIA state dict")
    imported.assumptions.append(
        f"A state dict holds no options, so NVIDIA's defaults are assumed, such as a clamp at {USUAL_CLAMP}."
    )
    return imported


def _build(stored: dict[str, Any], attributes: Attributes, budget: ReadBudget, format_name: str) -> Imported:
    weights = read_weights(stored, budget)
    if _STYLEGAN3_MARK in weights:
        return Imported(build_stylegan3(weights, attributes), format_name)
    return Imported(build_stylegan2(weights, attributes, clamp=USUAL_CLAMP), format_name)


def _flatten(root: Record) -> tuple[dict[str, Any], Attributes]:
    """Collect a module tree's tensors and attributes by their dotted names. Its source code is never looked at."""
    tensors: dict[str, Any] = {}
    attributes: Attributes = {}
    waiting = [("", root)]
    entries = 0
    while waiting:
        prefix, module = waiting.pop()
        if not is_module(module):
            raise unknown_architecture(f"{prefix[:-1]} is not one of NVIDIA's modules")
        state = module.arguments[0]["state"]
        attributes[prefix[:-1]] = state
        for group in ("_parameters", "_buffers", "_modules"):
            for name, value in state[group].items():
                entries += 1
                if entries > MAX_TENSORS or len(prefix) + len(name) > MAX_NAME:
                    raise damage("its modules contain one another without end")
                if value is not None and group == "_modules":
                    waiting.append((f"{prefix}{name}.", value))
                elif value is not None:
                    tensors[prefix + name] = value
    return tensors, attributes
