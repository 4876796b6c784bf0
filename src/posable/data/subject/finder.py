"""Learns from a sample of pictures what their subject is and how large, by a shared backdrop or by a template."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from posable.data.subject.backdrop import Backdrop
from posable.data.subject.congealing import Aligner
from posable.data.subject.squares import Square
from posable.data.subject.template import (
    Describer,
    Network,
    agreement,
    as_templates,
    best_matches,
    discover,
    extent,
)

SCALES = tuple(2 ** (-level / 2) for level in range(5))  # of the search, as fractions of a picture's shorter side

_LEAST_AGREEMENT = 0.2  # unrelated pictures reach about 0.1 by chance
_EXTENT_PICTURES = 12
_EXTENT_ROUNDS = 6
_SETTLED = 1.15  # the extent is measured again while it grows by more than this
_FILLS_PICTURE = 0.85
_LEAST_CORE = 0.45  # of a picture's side
_MOST_SCATTER = 0.04  # likewise


class Locator(Protocol):
    """Finds the subject in a picture. Each level of `haste` leaves out the finest scale, and so half of the work."""

    def __call__(self, picture: Image.Image, haste: int = 0) -> Square: ...


class Subject(NamedTuple):
    """The subject of a sample of pictures."""

    coverage: float  # its typical area, as a fraction of the largest square in a picture
    make_locator: Callable[[], Locator]  # learns to find it in other pictures, which takes a few seconds more


def find_subject(sample: Sequence[Image.Image], network: Network, scales: Sequence[float] = SCALES) -> Subject | None:
    """Return the subject that three or more pictures have in common, or None if they show no one thing."""
    backdrop = Backdrop(sample)
    if backdrop.exists:
        squares = [*map(backdrop.locate, sample)]
        make_locator = partial(_backdrop_locator, backdrop, network, sample, squares)
        return _subject(sample, squares, backdrop.coverage, make_locator)
    describer = Describer(network, sample, scales)
    squares = discover(describer.pyramids)
    if agreement(describer.regions(zip(sample, squares, strict=True))) < _LEAST_AGREEMENT:
        return None
    for _ in range(_EXTENT_ROUNDS):
        part = extent(describer, [*zip(sample, squares, strict=True)][:_EXTENT_PICTURES])
        squares = [square.part(*part) for square in squares]
        if part.side < _SETTLED or _share(sample, squares) >= 1:
            break
    if _are_aligned(sample, squares):
        squares = [*map(Square.largest_in, sample)]
    make_locator = partial(_template_locator, describer, sample, squares)
    return _subject(sample, squares, _share(sample, squares) ** 2, make_locator)


def _are_aligned(sample: Sequence[Image.Image], squares: Sequence[Square]) -> bool:
    """Return whether a large square lies at one place in all the pictures, as it does once someone has aligned them.

    Such pictures agree only in the subject's core, such as a face without its hair, which understates its size.
    """
    places = np.array([np.divide(square[:2], picture.size) for picture, square in zip(sample, squares, strict=True)])
    scatter = np.median(np.linalg.norm(places - np.median(places, axis=0), axis=1))
    return bool(_are_square(sample) and _share(sample, squares) >= _LEAST_CORE and scatter < _MOST_SCATTER)


def _are_square(sample: Sequence[Image.Image]) -> bool:
    return bool(np.median([min(picture.size) / max(picture.size) for picture in sample]) >= _FILLS_PICTURE)


def _subject(
    sample: Sequence[Image.Image], squares: Sequence[Square], coverage: float, make_locator: Callable[[], Locator]
) -> Subject:
    """Return the subject in these squares. Square pictures that someone has framed already are left whole."""
    is_framed = _are_square(sample) and _share(sample, squares) >= _FILLS_PICTURE
    return Subject(
        min(1.0, coverage), (lambda: lambda picture, haste=0: Square.largest_in(picture)) if is_framed else make_locator
    )


def _backdrop_locator(
    backdrop: Backdrop, network: Network, sample: Sequence[Image.Image], squares: Sequence[Square]
) -> Locator:
    """Return background subtraction, followed by alignment if the subject stays in its place."""
    if backdrop.subject_roams:
        return lambda picture, haste=0: backdrop.locate(picture)
    aligner = Aligner(Describer(network, sample, SCALES[:2]), sample, squares)
    return lambda picture, haste=0: aligner.align(picture, backdrop.locate(picture))


def _template_locator(describer: Describer, sample: Sequence[Image.Image], squares: Sequence[Square]) -> Locator:
    """Return a search for the template of the aligned squares, at the scales that they span, followed by alignment."""
    aligner = Aligner(describer, sample, squares)
    template = as_templates(describer.regions(zip(sample, aligner.squares, strict=True)).sum(0))
    smallest = min(square.side / min(picture.size) for picture, square in zip(sample, aligner.squares, strict=True))
    scales = [scale for scale in SCALES if scale >= min(1, smallest / 1.25)]

    def locate(picture: Image.Image, haste: int = 0) -> Square:
        (square,), _ = best_matches(describer.pyramid(picture, scales[: max(2, len(scales) - haste)]), template[None])
        return aligner.align(picture, square)

    return locate


def _share(sample: Sequence[Image.Image], squares: Sequence[Square]) -> float:
    """Return the squares' median side, as a fraction of their pictures' shorter side."""
    return float(np.median([square.side / min(picture.size) for picture, square in zip(sample, squares, strict=True)]))
