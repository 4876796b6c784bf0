"""The constants of a network in OpenVINO's intermediate representation (IR): an XML graph beside a binary file.

Only the `Const` layers are read. The graph's operations are never looked at, and OpenVINO is not needed.
"""

from collections.abc import Iterator
from xml.parsers import expat

import numpy as np
from torch import Tensor

from posable.importers.limits import ReadBudget, damage
from posable.importers.stored import ElementType, Storage, StoredTensor
from posable.importers.weights import MAX_NAME, MAX_TENSORS

_FLOAT32 = ElementType(np.dtype("<f4"))


def read_constants(graph: bytes, data: bytes, budget: ReadBudget) -> Iterator[tuple[str, Tensor]]:
    """Yield the name and value of each float32 constant, in the graph's order."""
    for name, attributes in _constant_layers(graph):
        if attributes["element_type"] == "f32":
            start = int(attributes["offset"])
            size = int(attributes["size"])
            if not 0 <= start <= start + size <= len(data):
                raise damage(f"{name} lies past the end of its .bin file")
            budget.take_bytes(size)
            shape = [int(side) for side in attributes["shape"].split(",") if side.strip()]
            yield name, _floats(data[start : start + size], budget).reshape(shape)


def _floats(data: bytes, budget: ReadBudget) -> Tensor:
    count = len(data) // _FLOAT32.dtype.itemsize
    return StoredTensor(Storage(_FLOAT32, count, lambda: data), 0, (count,), (1,), budget).read()


def _constant_layers(graph: bytes) -> list[tuple[str, dict[str, str]]]:
    """List each `Const` layer's name and the attributes of its `data` element."""
    constants: list[tuple[str, dict[str, str]]] = []
    layer: dict[str, str] = {}

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal layer
        if tag == "layer":
            layer = attributes
        elif tag == "data" and layer.get("type") == "Const":
            constants.append((layer["name"], attributes))
            if len(constants) > MAX_TENSORS or len(layer["name"]) > MAX_NAME:
                raise damage("its graph has far more constants, or longer names, than a generator")

    def refuse_doctype(*_: object) -> None:
        # Entities could expand a small file to any size.
        raise damage("its graph has a document type declaration, which OpenVINO never writes")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start_element
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(graph, True)
    except expat.ExpatError as error:
        raise damage(f"its graph is not well-formed XML ({error})") from error
    return constants
