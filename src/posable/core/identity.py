"""Hashes that name a generator, so that sessions, runs and caches can tell which model they belong to.

Saved work holds these hashes, so they must never change: tests/core/test_identity.py pins them.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from pydantic import JsonValue
from torch import Tensor

from posable.core.generator import Generator
from posable.core.stored_names import stored_name, stored_state


class ModelIdentity(NamedTuple):
    """Two SHA-256 hashes, in hexadecimal. The card, the transformer and the encoder are in neither."""

    picture: str  # of every tensor and setting that decides a latent's picture
    seeds: str  # of every tensor and setting that decides a seed's latent and its truncation


_identities: WeakKeyDictionary[Generator, ModelIdentity] = WeakKeyDictionary()


def identity_of(generator: Generator) -> ModelIdentity:
    """Return the identity of a frozen generator. It is computed once for each generator object."""
    if generator not in _identities:
        _identities[generator] = compute_identity(generator)
    return _identities[generator]


@torch.inference_mode(False)
@torch.no_grad()
def compute_identity(generator: Generator) -> ModelIdentity:
    """Hash a generator's weights and settings as they are now. Use it where training may have changed them."""
    derived = {stored_name(name) for name in generator.derived_tensors()}
    mapping_modules = {stored_name(name) for name in generator.mapping_modules}
    synthesis: dict[str, Tensor] = {}
    mapping: dict[str, Tensor] = {}
    for name, tensor in stored_state(generator).items():
        if name not in derived:
            part = mapping if name.partition(".")[0] in mapping_modules else synthesis
            part[name] = tensor
    # Defaults are left out, so that a later release can add a setting.
    settings = generator.config.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    mapping_settings = generator.config.model_dump(
        mode="json", by_alias=True, exclude_defaults=True, include=set(generator.mapping_settings)
    )
    synthesis_settings = {key: value for key, value in settings.items() if key not in mapping_settings}
    return ModelIdentity(
        picture=_digest([generator.family, synthesis_settings], synthesis),
        seeds=_digest([generator.family, generator.z_dim, mapping_settings], mapping),
    )


def convolution_digest(generator: Generator) -> str:
    """Hash the 4-dimensional tensors alone. Sessions and runs of format version 1 name their model by this hash."""
    digest = hashlib.sha256()
    for tensor in generator.state_dict().values():
        if tensor.ndim == 4:
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def _digest(settings: JsonValue, tensors: Mapping[str, Tensor]) -> str:
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    # Reading every number as a float makes 256 and 256.0 the same setting.
    description = json.loads(json.dumps([settings, shapes]), parse_int=float)
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].detach().cpu().numpy().astype("<f4", copy=False).tobytes())
    return digest.hexdigest()
