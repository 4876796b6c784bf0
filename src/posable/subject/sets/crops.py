"""Applies the subject finder to a source: a crop for each picture, or a quick estimate of the subject's size."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from posable.data.sources import Progress, Source, no_progress
from posable.data.survey import Crop, Crops, Fit
from posable.subject.description import Network
from posable.subject.frame import Frame
from posable.subject.sets.common import SCALES, common_subject
from posable.subject.sets.sample import SMALLEST_CROP, draw_sample, working_copies

NO_SUBJECT = "No subject was found that the pictures have in common, so they are cropped to their centres."

_SAMPLE = 24
_PACED_EVERY = 32  # pictures
_SMALL = 0.45  # of the area that training sees


@torch.no_grad()
def find_crops(
    source: Source,
    network: Network,
    progress: Progress = no_progress,
    indices: Sequence[int] | None = None,
    is_late: Callable[[float], bool] = lambda seconds: False,
) -> Crops:
    """Return the subject's crop in each picture, or in those at `indices`. There are none if no subject is found.

    `is_late` is now and then told how many more seconds the search needs. Each time that it answers yes, the search
    stops looking for the smallest subjects.
    """
    with progress("learning the subject", 2) as advance:
        sample = draw_sample(source, _SAMPLE)
        subject = common_subject(sample, network) if sample else None
        if subject is None:
            return {}
        advance(1)
        locate = subject.make_locator()
    indices = range(len(source.names)) if indices is None else indices
    crops = {}
    with progress("finding the subject", len(indices)) as advance:
        haste, checked_at = 0, time.monotonic()
        for done, (index, picture) in enumerate(working_copies(source, indices), 1):
            if picture is not None:
                crops[index] = _inside(locate(picture, haste), picture)
            advance(1)
            if done % _PACED_EVERY == 0 and done < len(indices):
                haste += is_late((time.monotonic() - checked_at) / _PACED_EVERY * (len(indices) - done))
                checked_at = time.monotonic()
    return crops


@torch.no_grad()
def subject_coverage(sample: Sequence[np.ndarray], network: Network, fit: Fit) -> float | None:
    """Estimate how much of a training picture the subject covers, or return None if the sample has no one subject."""
    if (subject := common_subject(sample, network, SCALES[:-1])) is None:
        return None
    zoom = np.median([min(picture.shape[:2]) / max(picture.shape[:2]) for picture in sample]) if fit == "pad" else 1
    return round(subject.coverage * float(zoom) ** 2, 3)


def small_subject_warning(coverage: float | None) -> str | None:
    """Return the warning for a subject that covers this much of a training picture, or None if that is enough."""
    if coverage is None or coverage >= _SMALL:
        return None
    return (
        f"The subject is small: it covers about {max(coverage, 0.01):.0%} of what training sees, so its details are "
        "likely to come out as smears."
    )


def _inside(square: Frame, picture: np.ndarray) -> Crop:
    """Return a square as a crop, moved and shrunk as far as it must be to lie inside its picture."""
    size = np.array(picture.shape[1::-1])
    side = min(max(square.extent.max(), SMALLEST_CROP), *size)
    x, y = square.centre.clip(side / 2, size - side / 2) / size
    return Crop(*(round(float(fraction), 4) for fraction in (x, y, side / size.min())))
