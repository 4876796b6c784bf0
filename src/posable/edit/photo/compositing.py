"""Paste-back: what an edit does to the generator's picture, done to the photo itself at its own size.

The photo's pixels are carried along the edit's motion, and whatever the motion does not explain is added as colour.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from posable.edit.photo.source import Frame
from posable.perception.flow import PointTracker

MARGIN = 0.35  # of the frame's sides: beyond its edge, motion fades out over this distance
_FEATHER = 0.2  # and within its edge, colour does
_UNEXPLAINED = (14, 40)  # of 255: below the first, a difference is the generator's own flicker
_PIXELS_AT_ONCE = 1 << 20


class Look(NamedTuple):
    """Float pictures [h, w, channels] in 0..255, of an edit up to one of its layers."""

    posed: np.ndarray  # with the photo's own appearance, so that optical flow can follow it
    whole: np.ndarray


class Change(NamedTuple):
    """On the generator's own grid."""

    flow: np.ndarray  # [h, w, 2]: where each pixel comes from, in those pixels
    colour: np.ndarray  # [h, w, channels]


def change_between(fitted: np.ndarray, looks: Sequence[Look]) -> Change:
    """Each of `looks` counts only where it differs from the one before, so nothing moves outside a mask."""
    change, below = Change(np.zeros((*fitted.shape[:2], 2), np.float32), np.zeros_like(fitted)), Look(fitted, fitted)
    flow = change.flow
    for look in looks:
        moved, differs = ((new != old).any(2, keepdims=True) for new, old in zip(look, below, strict=True))
        if moved.any():
            flow = np.where(moved, _flow_back(look.posed, fitted), flow)
        colour = look.whole - look.posed + _unexplained(look.posed, _warped(fitted, flow))
        change, below = Change(flow, np.where(moved | differs, colour, change.colour)), look
    return change


def pasted(pixels: np.ndarray, frame: Frame, change: Change, *, hurried: bool = False) -> np.ndarray:
    """A copy of a photo's pixels, changed in and around the frame."""
    result = pixels.copy()
    if not (change.flow.any() or change.colour.any()):
        return result
    height, width = pixels.shape[:2]
    cells = np.array(change.flow.shape[1::-1])
    cell, rim = frame.extent / cells, np.ceil(MARGIN * cells).astype(int)
    colour = change.colour * _feather(frame, cells, (width, height))[..., None]
    flow, colour = _extended((change.flow * cell).astype(np.float32), rim), _padded(colour, rim)
    corner = frame.corner - rim * cell
    left, top = np.floor(corner).clip(min=0).astype(int).tolist()
    right, bottom = np.minimum(np.ceil(corner + (cells + 2 * rim) * cell), (width, height)).astype(int).tolist()
    coarse, fine = (cv2.INTER_LINEAR,) * 2 if hurried else (cv2.INTER_CUBIC, cv2.INTER_LANCZOS4)
    band = max(1, _PIXELS_AT_ONCE // (right - left))
    for start in range(top, bottom, band):
        end = min(start + band, bottom)
        to_cells = np.column_stack([np.diag(1 / cell), (np.array([left, start]) + 0.5 - corner) / cell - 0.5])
        sources, added = (
            cv2.warpAffine(field, to_cells, (right - left, end - start), flags=coarse | cv2.WARP_INVERSE_MAP)
            for field in (flow, colour)
        )
        sources[..., 0] += np.arange(left, right, dtype=np.float32)
        sources[..., 1] += np.arange(start, end, dtype=np.float32)[:, None]
        carried = cv2.remap(pixels, sources, None, fine, borderMode=cv2.BORDER_REFLECT)
        result[start:end, left:right] = cv2.add(carried, added, dtype=cv2.CV_8U)
    return result


def _flow_back(posed: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    first, second = (Image.fromarray(each.mean(2).clip(0, 255).astype(np.uint8)) for each in (posed, fitted))
    tracker, side = PointTracker(first), max(posed.shape[:2])
    tracker.follow(second)  # finds the bulk of the motion, which the second look then undoes
    flow = cv2.resize(tracker.follow(second), first.size) * side
    # Detail would ripple along a noisy flow. At the rim, where things come into view, it is noisiest.
    fine, coarse = (_smoothed(flow, share * side) for share in (0.015, 0.08))
    return coarse + _ramp(first.size, 0.15)[..., None] * (fine - coarse)


def _smoothed(flow: np.ndarray, deviation: float) -> np.ndarray:
    return cv2.GaussianBlur(flow, (0, 0), deviation, borderType=cv2.BORDER_REPLICATE)


def _warped(picture: np.ndarray, flow: np.ndarray) -> np.ndarray:
    places = np.indices(flow.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
    return cv2.remap(picture, flow + places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT).reshape(
        picture.shape
    )


def _unexplained(posed: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """What a pose adds or takes away, such as an opening mouth. Small differences would only smudge the photo."""
    difference, side = posed - carried, max(posed.shape[:2])
    strength = cv2.GaussianBlur(
        np.abs(_smoothed(difference, side / 80).reshape(posed.shape)).mean(2), (0, 0), side / 50
    )
    weights = _smoothstep((strength - _UNEXPLAINED[0]) / (_UNEXPLAINED[1] - _UNEXPLAINED[0]))
    return difference * (weights * _ramp(posed.shape[1::-1], 0.15))[..., None]


def _smoothstep(x: np.ndarray) -> np.ndarray:
    x = x.clip(0, 1)
    return (x * x * (3 - 2 * x)).astype(np.float32)


def _ramp(size: Sequence[int], share: float) -> np.ndarray:
    """[h, w]: 0 at the edge, and 1 from this share of a side inwards."""
    across, down = (_smoothstep((0.5 - np.abs((np.arange(side) + 0.5) / side - 0.5)) / share) for side in size)
    return np.outer(down, across)


def _feather(frame: Frame, cells: np.ndarray, photo: tuple[int, int]) -> np.ndarray:
    """[h, w]: it falls to 0 at each edge of the frame beyond which the photo goes on."""
    lines = []
    for count, start, end, side in zip(cells, frame[:2], frame[2:], photo, strict=True):
        rising = _smoothstep((np.arange(count) + 0.5) / count / _FEATHER)
        lines.append(np.ones_like(rising) * (rising if start > 0.5 else 1) * (rising[::-1] if end < side - 0.5 else 1))
    return np.outer(lines[1], lines[0])


def _extended(flow: np.ndarray, rim: np.ndarray) -> np.ndarray:
    across, down = rim.tolist()
    wider = cv2.copyMakeBorder(flow, down, down, across, across, cv2.BORDER_REPLICATE)
    return wider * _ramp(wider.shape[1::-1], MARGIN / (1 + 2 * MARGIN))[..., None]


def _padded(colour: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Three channels. Two cells of the edge go on, for interpolation at the photo's own edge."""
    colour = np.pad(np.broadcast_to(colour, (*colour.shape[:2], 3)), ((2, 2), (2, 2), (0, 0)), "edge")
    across, down = (rim - 2).clip(min=0).tolist()
    return np.pad(colour, ((down, down), (across, across), (0, 0))).astype(np.float32)
