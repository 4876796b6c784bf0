"""Taking a photo apart around one subject: the head that the model poses, what hides it, and what lies behind it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from posable.core.sizes import Size
from posable.perception.colours import lab_of
from posable.perception.flow import warped
from posable.photo.filling import fill_sources
from posable.photo.maps import distances_from, grown, nearest, smoothed, smoothstep, spread
from posable.photo.strands import strands_of
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame

MARGIN = 0.5  # of the crop's longer side: how far beyond the crop a head may reach or move
DENSITY = 128  # cells along that side
SEAM_BLUR = 1.5  # cells

_FRINGE = 1  # cells: so much background moves with the head, for the sake of stray hairs
_HALO = 2  # cells more
_BODY_RIM = 2  # cells, which have some of its colour
_WINDOW = 4  # cells
_PLAIN = 5.0  # the deviation of Lab in such a window
_NECK = 0.22  # of the crop: the length over which the body takes up the head's motion
_EDGE = (2.5, 5.0)  # of Lab: the slope of mere texture for each cell, and the excess that makes an edge
_LEAST_BITE = 0.08  # of the crop: a hollow that reaches less far into the outline, or into the core, is the head's own
_DEEPEST_FILL = 0.12  # of the crop


def grid_around(crop: Crop) -> tuple[Frame, Size]:
    """Return the normalised box and the size of the grid on which a crop's motion is worked out."""
    width, height = np.ceil((crop.box.extent + 2 * MARGIN) * DENSITY).astype(int).tolist()
    return Frame(-MARGIN, -MARGIN, width / DENSITY - MARGIN, height / DENSITY - MARGIN), (width, height)


@dataclass(frozen=True, eq=False)
class Layers:
    """Weights from 0 to 1 on the untouched photo. They are on the grid of `grid_around`."""

    pixels: np.ndarray  # the photo, in 8-bit sRGB
    finer: Field  # the same, with pixels that are small enough to show a hair
    on_photo: np.ndarray  # Boolean
    solid: np.ndarray  # Boolean: the head, with any part of it that is hidden
    body: np.ndarray  # Boolean: the whole subject
    neck: np.ndarray  # the parts of that which join the head with no edge between, as skin or fur does
    core: Field  # over the crop alone: where the generator is sure to draw its subject
    leaving: Field  # what leaves a gap when it moves
    moving: Field  # the head, and the body near it
    following: Field  # how much of the head's motion each part of that takes
    front: Field  # what hides the head, and stays where it is

    @cached_property
    def plain(self) -> np.ndarray:
        """Weights for where a turn may move the head's outline: at the neck, and before a plain background."""
        around = (~self.body & (distances_from(self.solid) > _FRINGE + _HALO)).astype(np.float32)
        lab = smoothed(lab_of(self.pixels), 1)
        mean = spread(lab, around, _WINDOW)
        deviations = np.sqrt(spread(np.square(lab - mean).sum(2, keepdims=True), around, _WINDOW))[..., 0]
        return np.where(self.body, self.neck, smoothstep(2 - deviations / _PLAIN))

    @cached_property
    def joint(self) -> np.ndarray | None:
        """The normalised middle of the line along which the head meets the body, if it does."""
        is_beside = self.body & ~self.solid & self.on_photo & (distances_from(self.solid) < 2 * _WINDOW)
        return self.moving.places[is_beside].mean(0) if is_beside.any() else None

    @cached_property
    def halo(self) -> Field:
        """What leaves a gap, with a wider fringe, which would stay behind as a ghost of its outline if it moved far."""
        return Field(grown(self.leaving.values, _HALO), self.moving.box)

    @cached_property
    def behind_head(self) -> Field:
        """The way [h, w, 2] from each place under the head to the background that stands in for it."""
        hidden = self.halo.values > 0
        return self._filled(hidden, ~(hidden | self.body))

    @cached_property
    def strands(self) -> Field:
        """Weights for the whiskers, stray hairs and soft outline that lie over the background, on the finer grid."""
        if not self.leaving.values.any():
            return self.leaving
        pixels = self.finer
        ways = cv2.resize(self.behind_head.values, pixels.size, interpolation=cv2.INTER_NEAREST)
        backdrop = warped(pixels.values, ways * pixels.density, cv2.INTER_NEAREST)
        subject, head = (cv2.resize(each.astype(np.float32), pixels.size) > 0.5 for each in (self.body, self.solid))
        return Field(strands_of(pixels.values, backdrop, subject, head, pixels.density), pixels.box)

    @cached_property
    def fringe(self) -> Field:
        """The share of background in each part of what moves."""
        return Field(
            (self.leaving.values > 0) * smoothstep(1 - 1.5 * smoothed(self.body.astype(np.float32), 0.6)),
            self.moving.box,
        )

    @cached_property
    def carried(self) -> Field:
        """What moves, with its strands."""
        strands = cv2.resize(self.strands.values, self.moving.size, interpolation=cv2.INTER_AREA)
        return Field(np.maximum(self.moving.values, strands), self.moving.box)

    @cached_property
    def reach(self) -> Field:
        """What moves, with its strands and a cell to spare."""
        return Field(grown(self.carried.values, 1), self.moving.box)

    @cached_property
    def bare(self) -> np.ndarray:
        """Weights for the background that has none of the subject's colour."""
        covered = self.halo.values + self.carried.values + grown(self.body.astype(np.float32), _BODY_RIM)
        return (covered < 0.2).astype(np.float32)

    @cached_property
    def seams(self) -> Field:
        """Weights for where neighbouring places under the head are filled from different parts of the background."""
        ways = self.behind_head.values * DENSITY
        jumps = np.linalg.norm(ways - smoothed(ways, 0.8), axis=2)
        return Field(smoothstep(1.5 * smoothed(grown(smoothstep(jumps - 1), 1), SEAM_BLUR)), self.moving.box)

    @cached_property
    def beneath_front(self) -> Field:
        """Likewise, from each place under what is in front to the part of the head that stands in for it."""
        hidden = grown(self.front.values, _FRINGE) > 0.1
        return self._filled(hidden, self.solid & ~hidden)

    def _filled(self, hidden: np.ndarray, usable: np.ndarray) -> Field:
        ways = fill_sources(self.pixels, hidden, usable & self.on_photo, _DEEPEST_FILL * DENSITY)
        return Field(ways / DENSITY, self.moving.box)


def layers_of(finer: np.ndarray, on_photo: np.ndarray, head: Field, body: np.ndarray | None, core: Field) -> Layers:
    """Separate the layers. The arrays are on the grid of `head`, or a finer one for the pixels.

    `body` is the whole subject. Without it the head's outline is only a guess, so its surroundings bend with it.
    """
    box = head.box
    pixels = cv2.resize(finer, head.size, interpolation=cv2.INTER_AREA)
    is_head = head.values > 0.5
    front = np.zeros_like(head.values)
    joined = np.ones_like(head.values)
    if body is not None:
        joined = _neck(pixels, is_head, body)
        middle = distances_from(core.on(box, head.size) < 0.9) > _LEAST_BITE * DENSITY
        is_front = _in_front(is_head, middle, body * (1 - joined))
        reaching = _joined(pixels, is_front, (body > 0.5) & ~is_head) * ~is_head  # the rest of the hand
        front = smoothstep(1.1 * smoothed(grown(np.maximum(is_front, reaching), _FRINGE), 0.6))
        is_head |= is_front
    distances = distances_from(is_head) / DENSITY
    is_near = distances < _NECK + 0.05
    is_body = is_head if body is None else is_head | (body > 0.5)
    is_moving = is_near if body is None else is_head | (is_body & is_near & (front < 0.5))
    moving = smoothed(grown(is_moving.astype(np.float32), _FRINGE), 0.6)
    moving[moving < 0.01] = 0
    # Over the background each part's motion goes on, so that it can move there.
    following = smoothed(nearest(1 - smoothstep(np.maximum(distances, _hanging(head, core)) / _NECK), is_moving), 2.5)
    following[following < 0.01] = 0
    leaving = moving * (body is not None)
    fields = (Field(each, box) for each in (leaving, moving, following, front))
    return Layers(pixels, Field(finer, box), on_photo, is_head, is_body, joined, core, *fields)


def _hanging(head: Field, core: Field) -> np.ndarray:
    """Return how far each cell lies below the core. Long hair bends there as a neck does, and rests on the body."""
    return head.places[..., 1] - core.places[core.values > 0.5, 1].max(initial=core.box.centre[1])


def _neck(pixels: np.ndarray, head: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Return weights for the parts of the body that join the head with no edge between."""
    joined = _joined(pixels, head, body > 0.5)
    # Fur has edges of its own. Where most of the body beside the head is joined to it, all of it is.
    beside = (body > 0.5) & ~head & (distances_from(head) < _NECK * DENSITY / 2)
    mostly = spread(joined[..., None], beside.astype(np.float32), _NECK * DENSITY / 2)[..., 0]
    return np.maximum(joined, smoothstep(4 * mostly - 1.4) * smoothed(grown(body, _FRINGE), 0.6))


def _in_front(head: np.ndarray, core: np.ndarray, limbs: np.ndarray) -> np.ndarray:
    """Return the things that bite into the head's outline as far as its core, and are mostly limbs, as a hand is."""
    hull = np.zeros(head.shape, np.uint8)
    if head.any():
        cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(head.astype(np.uint8))), 1)
    bites = cv2.morphologyEx(hull & ~head, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    labels = cv2.connectedComponents(bites)[1]
    is_deep = core & (bites > 0) & (distances_from(hull == 0) > _LEAST_BITE * DENSITY)
    return np.isin(labels, [each for each in np.unique(labels[is_deep]) if limbs[labels == each].mean() > 0.5])


def _joined(pixels: np.ndarray, start: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Return how surely each cell of the body can be reached from some others without crossing an edge."""
    down, across = np.gradient(smoothed(lab_of(pixels), 1.5), axis=(0, 1))
    slopes = np.sqrt((across * across + down * down).sum(2))
    costs = np.where(body, (slopes - _EDGE[0]).clip(min=0) / _EDGE[1], 1).astype(np.float32)
    totals = (~start).astype(np.float32)
    for _ in range(round(_NECK * DENSITY)):
        totals = np.minimum(totals, cv2.erode(totals, np.ones((3, 3))) + costs)
    return smoothed(smoothstep(1 - totals), 0.8)
