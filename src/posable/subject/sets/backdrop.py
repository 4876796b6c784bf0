"""Locates the subject by background subtraction, in pictures from a fixed camera or in front of one backdrop."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from posable.subject.description import Region
from posable.subject.sets.squares import square, whole

_SIDE = 64  # of the thumbnails' shorter side
_NOISE = 10  # of 255; a smaller difference from the median picture is no foreground
_LEAST_BACKDROP = 0.3  # the fraction of the picture that must stay the same
_FOREGROUND = 0.3  # as a fraction of the strongest differences
_ONE_PIECE = 0.8  # the fraction of the foreground that a subject which moves as a whole has in one blob
_NEARLY_ALL = 0.75
_SPREAD = 1.08
_MARGIN = 1.12


class _Blob(NamedTuple):
    """The largest connected part of a thumbnail's foreground."""

    start: np.ndarray  # x and y of its bounding box
    size: np.ndarray
    area: int  # with its holes
    share: float  # of all the foreground


class Backdrop:
    """Holds the median of a sample of pictures, and finds what differs from it.

    `exists` says whether the pictures share a backdrop at all. The subject roams if it is in one piece, and covers no
    spot in more than half of them, so that their median shows the backdrop alone.
    """

    def __init__(self, sample: Sequence[np.ndarray]) -> None:
        aspect = float(np.median([picture.shape[1] / picture.shape[0] for picture in sample]))
        self._size = round(_SIDE * max(1, aspect)), round(_SIDE * max(1, 1 / aspect))
        self._median = np.median([self._thumbnail(picture) for picture in sample], axis=0)
        distances = np.stack([self._distances(picture) for picture in sample])
        variation = distances.mean(0)
        self._visited = _largest_blob(variation)
        blobs = [blob for each in distances if (blob := _largest_blob(each))]
        visits = np.zeros_like(variation)
        for (left, top), (width, height), *_ in blobs:
            visits[top : top + height, left : left + width] += 1
        self.subject_roams = bool(
            len(blobs) >= _NEARLY_ALL * len(sample)
            and np.median([blob.share for blob in blobs]) > _ONE_PIECE
            and visits.max() <= len(sample) / 2
        )
        is_still = ~_is_foreground(np.median(distances, axis=0) if self.subject_roams else variation)
        self.exists = (self.subject_roams or self._visited is not None) and is_still.mean() >= _LEAST_BACKDROP
        areas = [blob.area for blob in (blobs if self.subject_roams else [self._visited]) if blob]
        self.coverage = float(np.median(areas or [0])) / _SIDE**2  # of the largest square in a picture

    def locate(self, picture: np.ndarray) -> Region:
        """Return the square around a subject that moves about, or else around all that changes in the sample."""
        blob = (self.subject_roams and _largest_blob(self._distances(picture))) or self._visited
        if blob is None:
            return whole(picture)
        centre, side = _around(blob, np.array(self._size))
        return square(picture, centre * picture.shape[1::-1] / self._size, side * min(picture.shape[:2]) / _SIDE)

    def _thumbnail(self, picture: np.ndarray) -> np.ndarray:
        return cv2.resize(picture, self._size, interpolation=cv2.INTER_AREA).astype(np.float32)

    def _distances(self, picture: np.ndarray) -> np.ndarray:
        differences = self._thumbnail(picture) - self._median
        return np.abs(differences - np.median(differences, axis=(0, 1))).max(2)  # exposure and white balance vary


def _is_foreground(distances: np.ndarray) -> np.ndarray:
    return distances > max(_NOISE, _FOREGROUND * np.quantile(distances, 0.98))


def _largest_blob(distances: np.ndarray) -> _Blob | None:
    mask = cv2.morphologyEx(_is_foreground(distances).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return None
    areas = [int(cv2.fillPoly(np.zeros_like(mask), [outline], 1).sum()) for outline in outlines]
    box = np.array(cv2.boundingRect(outlines[areas.index(max(areas))]))
    return _Blob(box[:2], box[2:], max(areas), max(areas) / sum(areas))


def _around(blob: _Blob, thumbnail_size: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centre and the side of the square around a blob.

    A long blob that one edge of the picture cuts off, as with a head on a body or a hand on an arm, is cropped to a
    square of about its own area at its free end.
    """
    centre = blob.start + blob.size / 2
    axis = blob.size.argmax()
    length = blob.size[axis]
    is_cut_at_start = blob.start[axis] <= 1
    is_cut_at_end = blob.start[axis] + length >= thumbnail_size[axis] - 1
    side = length
    if is_cut_at_start != is_cut_at_end:
        side = np.clip(_SPREAD * np.sqrt(blob.area), blob.size.min(), length)
    centre[axis] += (length - side) / 2 * (1 if is_cut_at_start else -1)
    return centre, _MARGIN * float(side)
