"""Measurements of a generator that are worth making only once."""

import functools
import hashlib
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch

from posable.core.generator import Generator

Result = TypeVar("Result")


def once_per_generator(measure: Callable[[Generator], Result]) -> Callable[[Generator], Result]:
    """The result lives as long as the generator does."""
    results: WeakKeyDictionary[Generator, Result] = WeakKeyDictionary()

    @functools.wraps(measure)
    def remembered(generator: Generator) -> Result:
        if generator not in results:
            with torch.inference_mode(False), torch.no_grad():
                results[generator] = measure(generator)
        return results[generator]

    return remembered


@once_per_generator
def identity_of(generator: Generator) -> str:
    return weights_digest(generator)


def weights_digest(generator: Generator) -> str:
    """Of the convolutions' weights. Some of the rest is computed on import, and rounds by the processor."""
    digest = hashlib.sha256()
    for tensor in (tensor for tensor in generator.state_dict().values() if tensor.ndim == 4):
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
