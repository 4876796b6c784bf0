"""What an edit does to the picture that was fitted to a photo: a motion, and the colour that it does not explain."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from posable.perception.flow import PointTracker, warped
from posable.subject.fields import Field

_UNEXPLAINED = (14, 40)  # of 255: below the first, a difference is the generator's own flicker
_REVEALED = (9, 22)  # likewise, where the generator's picture replaces the photo's
_COLOUR_BLUR = 0.025  # of the picture: the scale on which revealed parts take the photo's colours


class LayerPictures(NamedTuple):
    """An edit up to one of its layers, drawn twice as float pictures [h, w, channels] in 0..255."""

    posed: np.ndarray  # with the photo's own appearance, so that optical flow can follow it
    whole: np.ndarray
    area: np.ndarray  # [h, w, 1]: true where this layer shows
    flow: np.ndarray | None  # back to the fitted picture, in pixels; None leaves it to optical flow


class Change(NamedTuple):
    """What an edit does to the fitted picture, on the generator's own grid of pixels."""

    flow: np.ndarray  # [h, w, 2]: where each pixel comes from, in those pixels
    colour: np.ndarray  # [h, w, channels]: what is added after that
    rim: tuple[int, int] = (0, 0)  # the columns and rows of both that lie beyond the frame, on each side
    recolouring: Field | None = None  # a new look, as the coefficients of `recolouring.colour_change`

    @property
    def adds_colour(self) -> bool:
        return self.recolouring is not None or bool(self.colour.any())

    @property
    def is_nothing(self) -> bool:
        return not (self.flow.any() or self.adds_colour)

    def motion_at(self, field: Field) -> np.ndarray:
        """Return the flow at the cells of a field, in those cells."""
        cells = np.array(self.flow.shape[1::-1]) - 2 * np.array(self.rim)
        flow = Field.around(self.flow, self.rim).on(field.box, field.size)
        return flow * np.float32(field.density / cells.max())


def change_between(fitted: np.ndarray, looks: Sequence[LayerPictures], photo: np.ndarray | None = None) -> Change:
    """Split the difference between the fitted picture and an edit into optical flow and added colour.

    Each of `looks` counts only in its area, so nothing moves outside a mask. `photo`
    is what the picture was fitted to, at the same size. Give it if the generator is sharp enough to stand in for it.
    """
    change = Change(np.zeros((*fitted.shape[:2], 2), np.float32), np.zeros_like(fitted))
    posed = fitted
    whole = fitted
    flow = change.flow
    for look in looks:
        has_moved = not np.array_equal(look.posed, posed)
        if not has_moved and np.array_equal(look.whole, whole):
            continue
        if has_moved:
            flow = np.where(look.area, _flow_back(look.posed, fitted) if look.flow is None else look.flow, flow)
        carried = warped(fitted, flow, cv2.INTER_CUBIC)
        if photo is None:
            revealed = _unexplained(look.posed, carried)
        else:
            revealed = _redrawn(look.posed, carried, warped(photo, flow, cv2.INTER_CUBIC))
        colour = look.whole - look.posed + revealed
        change = Change(flow, np.where(look.area, colour, change.colour))
        posed = look.posed
        whole = look.whole
    return change


def _flow_back(posed: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return the smoothed optical flow [h, w, 2] from the posed picture to the fitted one, in pixels."""
    first, second = (Image.fromarray(each.mean(2).clip(0, 255).astype(np.uint8)) for each in (posed, fitted))
    tracker = PointTracker(first)
    side = max(posed.shape[:2])
    tracker.follow(second)  # finds the bulk of the motion, which the second look then undoes
    flow = cv2.resize(tracker.follow(second), first.size) * side
    # Detail would ripple along a noisy flow. At the rim, where things come into view, it is noisiest.
    fine, coarse = (_smoothed(flow, fraction * side) for fraction in (0.015, 0.08))
    return coarse + ramp(first.size, 0.15)[..., None] * (fine - coarse)


def _unexplained(posed: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """Return what motion does not explain, such as an opening mouth. Small differences would only smudge the photo.

    A generator may repaint the body as the head turns, which would stain the photo, so the middle counts most.
    """
    difference = posed - carried
    side = max(posed.shape[:2])
    strength = _smoothed(np.abs(_smoothed(difference, side / 80).reshape(posed.shape)).mean(2), side / 50)
    weights = smoothstep((strength - _UNEXPLAINED[0]) / (_UNEXPLAINED[1] - _UNEXPLAINED[0]))
    return difference * (weights * ramp(posed.shape[1::-1], 0.5))[..., None]


def _redrawn(posed: np.ndarray, carried: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """Return what to add to the moved photo so that the generator's picture replaces it where motion fails.

    Adding only the generator's own difference would leave a ghost of whatever the fit had missed there.
    """
    side = max(posed.shape[:2])
    strength = _smoothed(np.abs(_smoothed(posed - carried, side / 300).reshape(posed.shape)).mean(2), side / 150)
    weights = smoothstep((strength - _REVEALED[0]) / (_REVEALED[1] - _REVEALED[0]))
    weights = (1.5 * _smoothed(weights, side / 150)).clip(max=1)[..., None]
    # The fit's error of colour is taken from the surroundings, where the two pictures show the same thing.
    known = np.dstack([(1 - weights) * (photo - carried), 1 - weights])
    known = _smoothed(known, _COLOUR_BLUR * side) + 0.05 * _smoothed(known, 4 * _COLOUR_BLUR * side)
    errors = known[..., :-1] / (known[..., -1:] + 1e-6)
    return weights * (posed + errors - photo)


def _smoothed(flow: np.ndarray, deviation: float) -> np.ndarray:
    """Blur with a Gaussian. A wide one on a large picture is applied to a reduced copy, which is many times quicker."""
    reduction = min(int(deviation / 3), max(flow.shape[:2]) // 256)
    if reduction < 2:
        return cv2.GaussianBlur(flow, (0, 0), deviation, borderType=cv2.BORDER_REPLICATE)
    small = cv2.resize(flow, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
    return cv2.resize(_smoothed(small, deviation / reduction), flow.shape[1::-1])


def smoothstep(x: np.ndarray) -> np.ndarray:
    """Rise smoothly from 0 to 1 as x does."""
    x = x.clip(0, 1)
    return (x * x * (3 - 2 * x)).astype(np.float32)


def ramp(size: Sequence[int], fraction: float) -> np.ndarray:
    """Return weights [h, w] that are 0 at the edge, and 1 from this fraction of a side inwards."""
    across, down = (smoothstep((0.5 - np.abs((np.arange(side) + 0.5) / side - 0.5)) / fraction) for side in size)
    return np.outer(down, across)
