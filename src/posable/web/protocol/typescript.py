"""Generates the page's TypeScript declarations from the JSON Schema of the protocol's models."""

import json
import textwrap
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from posable.web.protocol.commands import Command
from posable.web.protocol.replies import Library, Reply, Runs, Uploaded

DECLARATIONS_FILE = Path(__file__).parents[1] / "static/protocol.d.ts"

_HEADER = """// Generated from web/protocol/ by `python -m posable.web.protocol.typescript`. Do not edit.

export type Point = [number, number];
export type Box = [number, number, number, number];"""
_PRIMITIVES = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean", "null": "null"}
_UNIONS: dict[str, tuple[Any, JsonSchemaMode]] = {
    "Command": (Command, "validation"),
    "Reply": (Reply, "serialization"),
    "ResponseBody": (Library | Runs | Uploaded, "serialization"),
}

Schema = dict[str, Any]


def declarations() -> str:
    """Return the text of static/protocol.d.ts: an interface for each model, and the unions of them."""
    blocks = [_HEADER]
    for name, (union, mode) in _UNIONS.items():
        schema = TypeAdapter(union).json_schema(mode=mode)
        blocks += [_interface(*definition) for definition in schema["$defs"].items()]
        blocks.append("\n  | ".join([f"export type {name} =", *map(_type_of, schema["anyOf"])]) + ";")
    return "\n\n".join(blocks) + "\n"


def _interface(name: str, schema: Schema) -> str:
    comment = textwrap.fill(" ".join(schema["description"].split()), 116, subsequent_indent=" * ")
    fields = [
        f"  {field}{'' if field in schema['required'] else '?'}: {_type_of(value)};"
        for field, value in schema["properties"].items()
    ]
    return "\n".join([f"/** {comment} */", f"export interface {name} {{", *fields, "}"])


def _type_of(schema: Schema) -> str:
    match schema:
        case {"$ref": reference}:
            return reference.rpartition("/")[2]
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": options}:
            return " | ".join(map(_type_of, options))
        case {"prefixItems": items}:
            return f"[{', '.join(map(_type_of, items))}]"
        case {"items": item}:
            return f"Array<{_type_of(item)}>"
        case {"additionalProperties": value}:
            return f"Record<string, {_type_of(value)}>"
    return _PRIMITIVES[schema["type"]]


if __name__ == "__main__":
    DECLARATIONS_FILE.write_text(declarations(), "utf-8")
