"""A private copy of a generator whose convolutions were tuned to one photo, as in pivotal tuning."""

import copy
from collections.abc import Mapping
from functools import partial

import safetensors.torch
import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.core.offloading import Offloadable


@torch.inference_mode(False)
@torch.no_grad()
def with_weights(generator: Generator, weights: Mapping[str, Tensor]) -> Generator:
    """Return a copy of a generator with these tunable weights, rounded to float16 as a session stores them."""
    copied = copy.deepcopy(generator)
    tunable = copied.tunable_weights()
    for name, weight in weights.items():
        tunable[name].copy_(weight.half())
    return copied


def finished_tuning(generator: Generator, tuned: Generator) -> Offloadable[Generator]:
    """Freeze a tuned copy of a generator, in a form that can rest on disk."""
    return Offloadable(with_weights(generator, tuned.tunable_weights()), _encode, partial(_decode, generator))


def stored_tuning(generator: Generator, content: bytes) -> Offloadable[Generator]:
    """Check a session's file of tuned weights. The tuned copy is built only when it is needed."""
    weights = safetensors.torch.load(content)
    stored, expected = ({name: each[name].shape for name in each} for each in (weights, generator.tunable_weights()))
    if stored != expected or not all(weight.isfinite().all() for weight in weights.values()):
        raise ValueError("its tuned weights do not fit")
    return Offloadable[Generator](content, _encode, partial(_decode, generator))


def _encode(tuned: Generator) -> bytes:
    weights = tuned.tunable_weights().items()
    return safetensors.torch.save({name: weight.detach().half().cpu().contiguous() for name, weight in weights})


def _decode(generator: Generator, content: bytes) -> Generator:
    return with_weights(generator, safetensors.torch.load(content))
