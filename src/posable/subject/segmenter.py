"""A subject's masks, by SAM: all of it, the part of it that its crop frames, and any part that is pointed at.

SAM looks twice: from afar, for the whole body, and upright at the crop, for a fine outline there. Its prompts come
from the crop and from its own answers, so nothing here knows any one kind of subject.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import cv2
import numpy as np

from posable.core.pictures import pixels_on_white
from posable.core.sizes import Point
from posable.perception.matting import guided_filter
from posable.perception.sam import SIDE, Mask, Masks, Sam
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame
from posable.subject.masks import blank_mask, covering_box, oval_radius, reach_of
from posable.subject.shapes import connected_to, inmost_cells, specks_in

_NEAR = 1.8  # the side of the near view, in the crop's
_HANDOVER = 0.12  # of that view: the rim across which it gives way to the far one
# These are fractions of the crop's sides. A model draws its subject in the middle, and what it stands on below.
_CORE = np.array([[0.5, 0.55], [0.5, 0.33], [0.5, 0.7], [0.38, 0.47], [0.62, 0.47]])
_BELOW = np.array([[0.5, 1.25]])
_BOX = np.array([[0.08, -0.02], [0.92, 0.95]])
_TOP = 0.25

_SURE = 2.0  # a logit
_LIKELY = -1.5
_POINTS = 5  # that are spread over a mask to prompt it again
_DECISIONS = 5
_APART = 6  # cells between the points that are decided
_SPECK = 0.015  # of the crop's area
_LEAST_COVER = 0.03  # likewise
_MOST_SHARED = 0.1  # of the inner part: what a thing that reaches in may share with it
_LEAST_OUTSIDE = 0.3  # of that thing

_Prompt = tuple[list[np.ndarray], list[np.ndarray]]  # points inside and outside


class _View:
    """SAM's look at a normalised box of a crop. Points are in the photo's pixels."""

    def __init__(self, sam: Sam, pixels: np.ndarray, crop: Crop, box: Frame) -> None:
        self._sam = sam
        self._crop = crop
        self._embedding = sam.embed(pixels_on_white(crop.cut(pixels, (SIDE, SIDE), box)))
        self.cells = Field(np.zeros((SIDE // 4, SIDE // 4)), box)
        self.points = crop.to_pixels(self.cells.places)

    def masks(
        self, inside: Sequence[np.ndarray], outside: Sequence[np.ndarray] = (), box: np.ndarray | None = None
    ) -> Masks:
        labels = [1] * len(inside) + [0] * len(outside)
        corners = None if box is None else self.fractions(box)
        return self._sam.masks(self._embedding, self.fractions(np.array([*inside, *outside])), labels, corners)

    def fractions(self, points: np.ndarray) -> np.ndarray:
        return (self._crop.normalised(points) - self.cells.box.corner) / self.cells.box.extent

    def points_in(self, mask: np.ndarray, count: int = _POINTS) -> list[np.ndarray]:
        return [self.points[cell] for cell in inmost_cells(mask, count)]

    def read(self, logits: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return logits of this view at points [h, w, 2]."""
        finer = cv2.resize(logits.clip(-3 * _SURE, 3 * _SURE), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        return Field(finer, self.cells.box).at(self._crop.normalised(points).astype(np.float32))


class Segmenter:
    """Gives the masks of the subject in one crop of a photo, from 0 to 255. Making it is most of the cost."""

    def __init__(self, sam: Sam, pixels: np.ndarray, crop: Crop) -> None:
        size = pixels.shape[1], pixels.shape[0]
        reach = Crop(reach_of(size, crop))
        self._pixels = pixels
        self._crop = crop
        self._cells = blank_mask(crop, covering_box(size, crop))
        self._far = _View(sam, pixels, reach, reach.box)
        self._near = _View(sam, pixels, crop, Frame.around(crop.box.centre, _NEAR * crop.box.extent))
        self._core = [*self._in_crop(_CORE)]
        self._is_core = oval_radius(crop, self._near.cells.places) < 0.5
        self._crop_cells = self._is_core.size / _NEAR**2

    @property
    def is_empty(self) -> bool:
        """Whether SAM finds next to nothing in the crop."""
        return bool((self._head > 0).sum() < _LEAST_COVER * self._crop_cells)

    def subject(self) -> Field:
        """Return the whole subject, wherever it goes in the photo."""
        points = self._crop.to_pixels(self._cells.places)
        nearness = ((0.48 - np.abs(self._near.fractions(points) - 0.5).max(2)) / _HANDOVER).clip(0, 1)
        far = self._far.read(self._whole_far, points)
        return self._matted(far + nearness * (self._near.read(self._whole_near, points) - far), self._cells)

    def head(self) -> Field:
        """Return the part of the subject that the crop frames, without what it stands on or what is in front of it."""
        cells = blank_mask(self._crop, self._near.cells.box)
        return self._matted(self._near.read(self._head, self._crop.to_pixels(cells.places)), cells)

    def part_at(self, point: Point) -> Field:
        """Return the part at a point of the photo, on the cells of `subject`."""
        here = np.array(point, float)
        is_near = np.abs(self._near.fractions(here) - 0.5).max() < 0.5 / _NEAR
        view = self._near if is_near else self._far
        probes = np.array([[here, self._core[0]]])

        def merit(mask: Mask) -> float:
            holds_point, holds_core = view.read(mask.logits, probes)[0] > 0
            return mask.quality + int(holds_point) - int(holds_core)  # with the core, it is more than a part

        logits = max(view.masks([here]), key=merit).logits
        points = self._crop.to_pixels(self._cells.places)
        is_seen = np.abs(view.fractions(points) - 0.5).max(2) < 0.5
        return self._matted(np.where(is_seen | (not is_near), view.read(logits, points), -3 * _SURE), self._cells)

    @cached_property
    def _whole_far(self) -> np.ndarray:
        """Grow the subject from its core. What SAM half sees is tried as inside and as outside, and the surer stays."""
        view = self._far
        points = self._core[:3]
        logits = view.masks(points).whole.logits
        seed = logits >= min(_SURE, logits.max())
        points += view.points_in(connected_to(logits > _LIKELY, seed))
        prompt: _Prompt = points, []
        best = view.masks(*prompt).whole
        is_untried = np.ones_like(seed)
        for _ in range(_DECISIONS):
            doubt = connected_to(best.logits > _LIKELY, seed) & (best.logits < _SURE / 2) & is_untried
            for cell in inmost_cells(doubt, 1):
                is_untried &= np.linalg.norm(np.indices(seed.shape).T - cell, axis=2).T > _APART
                inside, outside = prompt
                for tried in (([*inside, view.points[cell]], outside), (inside, [*outside, view.points[cell]])):
                    if _sureness(mask := view.masks(*tried).whole) > _sureness(best):
                        best, prompt = mask, tried
        crop_cells = seed.size * self._crop.frame.extent.prod() / np.ptp(view.points, axis=(0, 1)).prod()
        return _solid(best.logits, _SPECK * min(crop_cells, (best.logits > 0).sum()))

    @cached_property
    def _whole_near(self) -> np.ndarray:
        far = self._near_from_far
        inside = self._core[:3] + self._near.points_in(far > _SURE)
        near = self._near.masks(inside, self._near.points_in(far < -_SURE, 3)).whole.logits
        # Each view keeps what it is sure of, and the near one draws the outline.
        logits = (near.clip(-3 * _SURE, 3 * _SURE) + far / 2) / 1.5
        return _solid(np.where(self._head > 0, np.maximum(logits, self._head), logits), _SPECK * self._crop_cells)

    @cached_property
    def _near_from_far(self) -> np.ndarray:
        return self._far.read(self._whole_far, self._near.points)

    @cached_property
    def _head(self) -> np.ndarray:
        """Outline what is in the crop's box, and take away whatever reaches into that from outside."""
        view = self._near
        heights = view.cells.places[..., 1] / self._crop.box.bottom
        top = view.points_in((self._near_from_far > 0) & (heights > 0) & (heights < _TOP), 1)
        is_on_subject = self._far.read(self._whole_far, np.array([self._core]))[0] > 0
        core = [*compress(self._core, is_on_subject)] or self._core
        masks = view.masks(core + top, [*self._in_crop(_BELOW)], self._in_crop(_BOX))
        logits = masks.whole.logits
        framed = logits > 0
        inner = connected_to(masks.part.logits > 0, self._is_core)
        is_exposed = ~inner & (heights > _CORE[1, 1])  # above that are ears, which join a body behind them
        for point in view.points_in(framed & is_exposed):
            for other in (mask.logits for mask in view.masks([point], self._core[:1])):
                is_apart = (other[inner] > 0).sum() < _MOST_SHARED * inner.sum()
                if is_apart and (other[~framed] > 0).sum() > _LEAST_OUTSIDE * (other > 0).sum():
                    logits = np.where(is_exposed, np.minimum(logits, -other), logits)
        # It ends below where its inner part does, as a head does at the jaw.
        is_under = np.maximum.accumulate(inner & (heights > _CORE[2, 1])) & ~np.maximum.accumulate(inner[::-1])[::-1]
        logits = np.where(is_under, np.minimum(logits, masks.part.logits), logits)
        logits = np.where(connected_to(logits > 0, self._is_core), logits, -np.abs(logits))
        return _solid(logits, _SPECK * self._crop_cells)

    def _in_crop(self, fractions: np.ndarray) -> np.ndarray:
        return self._crop.to_pixels(fractions * self._crop.box.extent)

    def _matted(self, logits: np.ndarray, cells: Field) -> Field:
        """Return logits on a field's cells as a mask whose outline follows the photo's colours."""
        pixels = pixels_on_white(self._crop.cut(self._pixels, cells.size, cells.box))
        rough = (0.5 + logits).clip(0, 1).astype(np.float32)
        weights = 1.6 * (guided_filter(pixels, rough, round(max(cells.size) / 40), 40) - 0.5) + 0.5
        return Field((255 * weights.clip(0, 1)).round().astype(np.uint8), cells.box)


def _sureness(mask: Mask) -> float:
    """Return a mask's quality, times the share of it that stays when its threshold moves."""
    return mask.quality * (mask.logits > 1).sum() / max(1, (mask.logits > -1).sum())


def _solid(logits: np.ndarray, least_area: float) -> np.ndarray:
    """Return logits without the islands and the doubtful holes that have fewer cells than this."""
    logits = np.where(specks_in(logits > 0, least_area), -_SURE, logits)
    holes = cv2.dilate(specks_in(logits <= 0, least_area).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return np.where(holes, np.maximum(logits, _SURE), logits).astype(np.float32)
