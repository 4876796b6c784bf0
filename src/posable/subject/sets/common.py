"""Learns from a sample of pictures what their subject is and how large, by a shared backdrop or by a template."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from posable.subject.alignment import congealed, moved
from posable.subject.crop import Crop
from posable.subject.description import Describer, Network, Pyramid, Region, raw_pyramid
from posable.subject.finder import Finder
from posable.subject.frame import Frame
from posable.subject.sets.backdrop import Backdrop
from posable.subject.sets.discovery import agreement, discover, extent
from posable.subject.sets.squares import share_of, whole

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

    def __call__(self, picture: np.ndarray, haste: int = 0) -> Frame: ...


class CommonSubject(NamedTuple):
    """The subject of a sample of pictures."""

    coverage: float  # its typical area, as a fraction of the largest square in a picture
    make_locator: Callable[[], Locator]  # learns to find it in other pictures, which takes a few seconds more


def common_subject(
    sample: Sequence[np.ndarray], network: Network, scales: Sequence[float] = SCALES
) -> CommonSubject | None:
    """Return the subject that three or more RGB pictures have in common, or None if they show no one thing."""
    backdrop = Backdrop(sample)
    if backdrop.exists:
        squares = [*map(backdrop.locate, sample)]
        return _subject(squares, backdrop.coverage, partial(_backdrop_locator, backdrop, network, squares))
    describer, pyramids = _described(network, sample, scales)
    squares = [*map(Region, sample, map(Crop, discover(pyramids)))]
    if agreement(describer.regions(squares)) < _LEAST_AGREEMENT:
        return None
    for _ in range(_EXTENT_ROUNDS):
        move = extent(describer, squares[:_EXTENT_PICTURES])
        squares = [moved(square, move) for square in squares]
        if math.exp(move[2]) < _SETTLED or _share(squares) >= 1:
            break
    if _are_aligned(squares):
        squares = [*map(whole, sample)]
    return _subject(squares, _share(squares) ** 2, partial(_template_locator, describer, squares))


def _described(
    network: Network, sample: Sequence[np.ndarray], scales: Sequence[float]
) -> tuple[Describer, list[Pyramid]]:
    """Return a describer that whitens the sample's pyramids, and those pyramids."""
    raw = [raw_pyramid(network, picture, _sides(picture, scales)) for picture in sample]
    describer = Describer.fitted(network, (level.cells for pyramid in raw for level in pyramid))
    return describer, [*map(describer.whitened_pyramid, raw)]


def _are_aligned(squares: Sequence[Region]) -> bool:
    """Return whether a large square lies at one place in all the pictures, as it does once someone has aligned them.

    Such pictures agree only in the subject's core, such as a face without its hair, which understates its size.
    """
    places = np.array([crop.frame.centre / picture.shape[1::-1] for picture, crop in squares])
    scatter = np.median(np.linalg.norm(places - np.median(places, axis=0), axis=1))
    return bool(_are_square(squares) and _share(squares) >= _LEAST_CORE and scatter < _MOST_SCATTER)


def _are_square(regions: Sequence[Region]) -> bool:
    """Return whether the pictures that the regions lie in are about square."""
    return bool(np.median([min(each.shape[:2]) / max(each.shape[:2]) for each, _ in regions]) >= _FILLS_PICTURE)


def _subject(squares: Sequence[Region], coverage: float, make_locator: Callable[[], Locator]) -> CommonSubject:
    """Return the subject in these squares. Square pictures that someone has framed already are left whole."""
    if _are_square(squares) and _share(squares) >= _FILLS_PICTURE:
        return CommonSubject(min(1.0, coverage), lambda: lambda picture, haste=0: whole(picture).crop.frame)
    return CommonSubject(min(1.0, coverage), make_locator)


def _backdrop_locator(backdrop: Backdrop, network: Network, squares: Sequence[Region]) -> Locator:
    """Return background subtraction, followed by alignment if the subject stays in its place."""
    if backdrop.subject_roams:
        return lambda picture, haste=0: backdrop.locate(picture).crop.frame
    describer, _ = _described(network, [picture for picture, _ in squares], SCALES[:2])
    finder = Finder.learned(describer, congealed(describer, squares), turns=False)
    return lambda picture, haste=0: finder.aligned(backdrop.locate(picture)).crop.frame


def _template_locator(describer: Describer, squares: Sequence[Region]) -> Locator:
    """Return a search by a finder that has learned from the squares, at the scales that they span."""
    squares = congealed(describer, squares)
    finder = Finder.learned(describer, squares, turns=False)
    scales = [scale for scale in SCALES if scale >= min(1, min(map(share_of, squares)) / 1.25)]

    def locate(picture: np.ndarray, haste: int = 0) -> Frame:
        return finder.find(picture, _sides(picture, scales[: max(2, len(scales) - haste)]), most=1)[0].crop.frame

    return locate


def _sides(picture: np.ndarray, scales: Sequence[float]) -> list[float]:
    return [scale * min(picture.shape[:2]) for scale in scales]


def _share(squares: Sequence[Region]) -> float:
    return float(np.median([*map(share_of, squares)]))
