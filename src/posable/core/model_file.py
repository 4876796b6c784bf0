"""The model file: safetensors, with a versioned header in its metadata. See docs/formats.md."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel, JsonValue, ValidationError
from torch import Tensor, nn

from posable.core.card import Card
from posable.core.errors import PosableError, first_problem
from posable.core.files import replacing
from posable.core.model import Model
from posable.core.stored_names import stored_name, stored_state

FORMAT = "posable-model"
VERSION = 1


class Header(BaseModel, frozen=True):
    """The header says which networks a model file holds, and with which settings."""

    family: str
    config: dict[str, JsonValue]
    card: Card
    transformer: dict[str, JsonValue] | None = None  # its configuration
    encoder: dict[str, JsonValue] | None = None


def is_safetensors(head: bytes) -> bool:
    """Tell from a file's first bytes whether it is a safetensors file: a length, and then a JSON header."""
    return head[4:9] == b"\0\0\0\0{"


def is_model_file(path: Path) -> bool:
    """Tell whether a file is in posable's format, of any version. A bare state dict can be a safetensors file too."""
    with path.open("rb") as file:
        if not is_safetensors(file.read(9)):
            return False
    with _opened(path) as stored:
        return (stored.metadata() or {}).get("format") == FORMAT


def write_model(
    path: Path, model: Model, aux_networks: Mapping[str, Tensor] | None = None, *, private: bool = False
) -> None:
    """Write a model file. The same model always gives the same bytes.

    `aux_networks` are the weights of the networks that trained the generator, from which training can go on.
    With `private`, only the user can read the file.
    """
    generator = model.generator
    transformer = model.transformer
    encoder = model.encoder
    tensors = {f"generator.{name}": value for name, value in stored_state(generator).items()}
    if aux_networks is not None:
        # They only restart training, which soon makes up for the rounding.
        for name, value in aux_networks.items():
            tensors[f"training.{stored_name(name)}"] = value.bfloat16() if value.ndim == 4 else value
    if transformer is not None:
        tensors |= {f"transformer.{name}": value for name, value in transformer.state_dict().items()}
    if encoder is not None:
        for name, value in encoder.state_dict().items():
            # An encoder trained here only initialises an inversion, so it is rounded. An imported one stays exact.
            is_rounded = model.card.encoder is not None and name.endswith(".weight") and value.ndim > 1
            tensors[f"encoder.{name}"] = value.half() if is_rounded else value
    header = Header(
        family=generator.family,
        config=generator.config.model_dump(mode="json"),
        card=model.card,
        transformer=None if transformer is None else transformer.config.model_dump(mode="json"),
        encoder=None if encoder is None else encoder.config.model_dump(mode="json"),
    )
    metadata = {"format": FORMAT, "version": str(VERSION), "header": header.model_dump_json()}
    with replacing(path, private=private) as file:
        file.writelines(_serialised(tensors, metadata))


def read_header(path: Path) -> Header:
    with _opened(path) as file:
        return _parse_header(path, file.metadata() or {})


def read_part(path: Path, part: str) -> tuple[Header, dict[str, Tensor]]:
    """Read the header, and the tensors of one part (such as "generator" or "training") without their prefix."""
    prefix = f"{part}."
    with _opened(path) as file:
        header = _parse_header(path, file.metadata() or {})
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118 (not a dict)
        # Copied, or the tensors would stay mapped to a file that the user may overwrite.
        return header, {name.removeprefix(prefix): file.get_tensor(name).clone() for name in names}


def read_aux_networks(path: Path) -> dict[str, Tensor]:
    """Read the tensors that `write_model` was given as `aux_networks`. Other projects' files give none."""
    return read_part(path, "training")[1] if is_model_file(path) else {}


def load_weights(network: nn.Module, tensors: Mapping[str, Tensor], path: Path) -> None:
    """Load tensors into a network, which may be on the meta device, after checking every name, shape and value.

    The tensors may have their stored names or those of the network's state dict.
    """
    expected = stored_state(network)
    tensors = {stored_name(name): value for name, value in tensors.items()}
    if odd_ones := sorted(expected.keys() ^ tensors.keys()):
        raise damaged(path, f"the tensor {odd_ones[0]} is {'missing' if odd_ones[0] in expected else 'unknown'}")
    fitted = {name: value.to(expected[name].dtype) for name, value in tensors.items()}
    for name, value in fitted.items():
        if value.shape != expected[name].shape:
            raise damaged(path, f"{name} has the shape {list(value.shape)}, not {list(expected[name].shape)}")
        if not torch.isfinite(value).all():
            raise damaged(path, f"{name} holds values that are not finite")
    state = {name: fitted[stored_name(name)] for name in network.state_dict()}
    network.load_state_dict(state, assign=any(value.is_meta for value in expected.values()))


def damaged(path: Path, cause: str) -> PosableError:
    """Build the error for a model file whose contents are wrong."""
    return PosableError(f"{path} is damaged: {cause}. Copy or download it again.")


def _serialised(tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> list[bytes | memoryview]:
    """Return the pieces of a safetensors file whose header is sorted. The library orders the metadata at random."""
    packed = safetensors.torch.save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata)
    data_start = 8 + int.from_bytes(packed[:8], "little")
    header = json.dumps(json.loads(packed[8:data_start]), sort_keys=True, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return [len(header).to_bytes(8, "little"), header, memoryview(packed)[data_start:]]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise PosableError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from error


def _parse_header(path: Path, metadata: dict[str, str]) -> Header:
    if metadata.get("version") != str(VERSION):
        raise PosableError(
            f"{path} has format version {metadata.get('version')}, and this posable reads {VERSION}. Upgrade posable."
        )
    try:
        return Header.model_validate_json(metadata.get("header", ""))
    except ValidationError as error:
        raise damaged(path, first_problem(error)) from error
