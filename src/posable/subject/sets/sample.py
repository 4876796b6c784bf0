"""Reads the reduced copies of pictures in which the subject is sought. It imports no torch."""

from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from posable.data.sources import Source
from posable.data.survey import Skipped, decode_all

SMALLEST_CROP = 32  # pixels

_FEWEST = 3  # pictures that can show what is common
_QUICK_SAMPLE = 12
_TRIES = 10  # files that are tried for each picture of a sample
_WORKING_SIDE = 384  # the shorter side at the finest scale of the search
_SMALLEST_TO_JUDGE = 128  # pixels; a crop of a smaller picture would have too few
_LONGEST_ASPECT = 8


def working_copies(source: Source, indices: Iterable[int]) -> Iterator[tuple[int, np.ndarray | None]]:
    """Yield each index with its reduced picture, or with None if that is unreadable, tiny or a thin strip."""
    indices = list(indices)
    for index, outcome in zip(indices, decode_all(source, indices, lambda _: _WORKING_SIDE, _reduced), strict=True):
        if isinstance(outcome, Skipped) or not _can_be_searched(outcome.image):
            yield index, None
        else:
            yield index, np.asarray(outcome.image)


def draw_sample(source: Source, count: int) -> list[np.ndarray]:
    """Return up to `count` pictures, chosen at random with a fixed seed, or none if there are too few to compare."""
    order = np.random.default_rng(0).permutation(len(source.names))[: _TRIES * count].tolist()
    sample: list[np.ndarray] = []
    while order and (missing := count - len(sample)):
        sample += [picture for _, picture in working_copies(source, order[:missing]) if picture is not None]
        del order[:missing]
    return sample if len(sample) >= _FEWEST else []


def quick_sample(source: Source) -> list[np.ndarray]:
    """Return a few pictures from which to judge the subject's size, or none if they are too small to be cropped."""
    sample = [each for each in draw_sample(source, _QUICK_SAMPLE) if min(each.shape[:2]) >= _SMALLEST_TO_JUDGE]
    return sample if len(sample) >= _FEWEST else []


def _reduced(index: int, picture: Image.Image) -> Image.Image:
    zoom = min(1, _WORKING_SIDE / min(picture.size))
    width, height = (round(side * zoom) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)


def _can_be_searched(picture: Image.Image) -> bool:
    return min(picture.size) >= max(SMALLEST_CROP, max(picture.size) / _LONGEST_ASPECT)
