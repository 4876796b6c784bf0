"""What an edit does to a photo, at any size: its subject's motion, the parts that are drawn anew, and its look."""

from typing import NamedTuple

import cv2
import numpy as np

from posable.photo.layers import DENSITY, Layers
from posable.subject.fields import Field

_FAR = 3  # cells: a head that has moved twice as far leaves nothing of its halo


class Sources(NamedTuple):
    """What the edited photo shows at some places [h, w]. The rest of each pixel's weight is its own."""

    moves: np.ndarray  # [h, w, 2]: from each place to the part of the head that it shows, in normalised units
    moved: np.ndarray  # [h, w]: that part's weight
    fills: np.ndarray  # likewise, to the background that fills it in
    filled: np.ndarray


class Change(NamedTuple):
    """An edit of one subject. All is in the normalised coordinates of its crop, and None means no change."""

    layers: Layers
    flow: Field | None = None  # [h, w, 2]: where each place of the moved head comes from
    paint: Field | None = None  # [h, w, 4]: what the model draws over that, as premultiplied sRGB and its opacity
    recolouring: Field | None = None  # a new look, as the coefficients of `recolouring.colour_change`

    @property
    def adds_colour(self) -> bool:
        """Whether it could put colour into a grey photo."""
        is_colourful = self.paint is not None and np.ptp(self.paint.values[..., :3], axis=2).max() > 1
        return is_colourful or self.recolouring is not None

    @property
    def is_nothing(self) -> bool:
        return self.flow is None and self.paint is None and self.recolouring is None

    def sources(self, places: np.ndarray) -> Sources:
        """Compose the layers at places [h, w, 2]. From the front: what hides the head, the head, and all the rest."""
        assert self.flow is not None
        layers = self.layers
        moves = self.flow.at(places)
        uncovered = 1 - layers.front.at(places)
        moved = layers.moving.at(places + moves) * uncovered
        cells = cv2.transform(np.abs(moves), np.full((1, 2), DENSITY))
        gap = layers.leaving.at(places)
        gap += (layers.halo.at(places) - gap) * (cells / _FAR - 1).clip(0, 1)
        filled = (gap * uncovered - moved).clip(min=0)
        moves += _ways(layers.beneath_front, places + moves) * cells.clip(max=1)[..., None]
        return Sources(moves, moved, _ways(layers.behind_head, places), filled)

    def carried(self, field: Field) -> np.ndarray:
        """Return the values of a field on the untouched photo, moved as the photo is."""
        if self.flow is None:
            return field.values
        places = field.places
        moves, moved, fills, filled = self.sources(places)
        parts = (
            (1 - moved - filled, field.values),
            (moved, field.at(places + moves)),
            (filled, field.at(places + fills)),
        )
        return np.asarray(sum((weights.T * values.T).T for weights, values in parts), np.float32)

    def lerp(self, other: "Change", fraction: float) -> "Change":
        """Return the change that is part of the way to another of the same crop's shape, with this one's layers."""

        def between(first: Field | None, second: Field | None) -> Field | None:
            if (like := first or second) is None:
                return None
            start, end = (each.on(like.box, like.size) if each else 0 for each in (first, second))
            return Field(np.asarray((1 - fraction) * start + fraction * end, np.float32), like.box)

        return Change(self.layers, *map(between, self[1:], other[1:]))


def _ways(fills: Field, places: np.ndarray) -> np.ndarray:
    """Read the ways to a fill. Between two cells that are filled from opposite sides, a mean would lead nowhere."""
    smooth, nearest = fills.at(places), fills.at(places, cv2.INTER_NEAREST)
    gaps = cv2.transform(np.abs(smooth - nearest), np.ones((1, 2)))
    return cv2.copyTo(nearest, (gaps > 2 / DENSITY).view(np.uint8), smooth)
