"""Getting SAM for a photo's masks: its download at the first photo, and doing without it."""

import functools
import os
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, wait
from pathlib import Path
from weakref import WeakKeyDictionary

from posable.core.devices import Placement
from posable.core.errors import OfflineWarning, PosableError
from posable.core.generator import Generator
from posable.perception.sam import WEIGHTS, Sam
from posable.photo.source import Photo
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.masks import oval_mask
from posable.subject.segmenter import Segmenter

NO_SAM = (
    f"SAM 2 ({WEIGHTS.megabytes} MB) could not be downloaded from Hugging Face, so an oval stands for the subject.\n"
    "Paint over it, or connect to the internet and start again."
)

_REPORT_SECONDS = 0.2

_segmenters: WeakKeyDictionary[Photo, tuple[Crop, Segmenter]] = WeakKeyDictionary()  # only the last one


def masks_of(generator: Generator, photo: Photo, crop: Crop) -> tuple[Field, Field | None]:
    """Return the masks of the whole subject and of its head. Without SAM, they are the crop's oval and None."""
    segmenter = segmenter_for(generator, photo, crop)
    if segmenter is None or segmenter.is_empty:
        return oval_mask(photo.size, crop), None
    masks = segmenter.subject(), segmenter.head()
    return masks if all(each.values.max() > 127 for each in masks) else (oval_mask(photo.size, crop), None)


def segmenter_for(generator: Generator, photo: Photo, crop: Crop) -> Segmenter | None:
    """Return the segmenter of a crop, or None without SAM. The last is kept, to answer a click at once."""
    if not _is_wanted() or (weights := _download().result()) is None:
        return None
    if photo not in _segmenters or _segmenters[photo][0] != crop:
        _segmenters.clear()
        sam = _sam(weights, Placement(generator.device, generator.compute_dtype))
        _segmenters[photo] = crop, Segmenter(sam, photo.pixels, crop)
    return _segmenters[photo][1]


def downloading_sam() -> Iterator[float]:
    """Yield how far SAM's download has come, while it lasts. If the caller stops, it goes on in the background."""
    if _is_wanted():
        download = _download()
        while wait([download], _REPORT_SECONDS).not_done:
            yield download.fraction


def is_sam_missing() -> bool:
    """Return whether SAM's download has failed."""
    return _is_wanted() and _download().done() and _download().result() is None


def _is_wanted() -> bool:
    return not os.environ.get("POSABLE_NO_SAM")


class _Download(Future[Path | None]):
    """SAM's weights, which are None if they cannot be had."""

    fraction = 0.0
    _is_told = False

    def run(self) -> None:
        try:
            self.set_result(WEIGHTS.download("a photo's mask", functools.partial(setattr, self, "fraction")))
        except PosableError:
            self.set_result(None)

    def result(self, timeout: float | None = None) -> Path | None:
        """Wait for the weights. Their lack is reported once, and in the caller's thread."""
        if (weights := super().result(timeout)) is None and not self._is_told:
            self._is_told = True
            warnings.warn(NO_SAM, OfflineWarning, stacklevel=1)
        return weights


@functools.cache
def _download() -> _Download:
    download = _Download()
    if weights := WEIGHTS.cached():
        download.set_result(weights)
    else:
        threading.Thread(target=download.run, daemon=True).start()
    return download


_sam = functools.lru_cache(maxsize=1)(Sam)
