"""Measurements of a generator that are worth making only once."""

import functools
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch

from posable.core.generator import Generator

Result = TypeVar("Result")


def once_per_generator(measure: Callable[[Generator], Result]) -> Callable[[Generator], Result]:
    """Wrap a measurement so that it is made once for each generator, and kept as long as that generator lives."""
    results: WeakKeyDictionary[Generator, Result] = WeakKeyDictionary()

    @functools.wraps(measure)
    def remembered(generator: Generator) -> Result:
        if generator not in results:
            with torch.inference_mode(False), torch.no_grad():
                results[generator] = measure(generator)
        return results[generator]

    return remembered
