"""Paste-back: doing to the photo itself, at its own size, what an edit does to the generator's picture.

The photo's pixels are carried along the edit's motion, and whatever the motion does not explain is added as colour.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from posable.edit.photo.frame import Frame
from posable.edit.photo.raster import add_srgb_change
from posable.perception.flow import PointTracker

MARGIN = 0.35  # of the frame's sides: beyond its edge, motion fades out over this distance
_FEATHER = 0.2  # and within its edge, colour does
_UNEXPLAINED = (14, 40)  # of 255: below the first, a difference is the generator's own flicker
_PIXELS_AT_ONCE = 1 << 20


class LayerPictures(NamedTuple):
    """An edit up to one of its layers, drawn twice as float pictures [h, w, channels] in 0..255."""

    posed: np.ndarray  # with the photo's own appearance, so that optical flow can follow it
    whole: np.ndarray


class Change(NamedTuple):
    """What an edit does to the fitted picture, on the generator's own grid of pixels."""

    flow: np.ndarray  # [h, w, 2]: where each pixel comes from, in those pixels
    colour: np.ndarray  # [h, w, channels]: what is added after that

    @property
    def is_nothing(self) -> bool:
        return not (self.flow.any() or self.colour.any())


def change_between(fitted: np.ndarray, looks: Sequence[LayerPictures]) -> Change:
    """Split the difference between the fitted picture and an edit into optical flow and added colour.

    Each of `looks` counts only where it differs from the one before, so nothing moves outside a mask.
    """
    change = Change(np.zeros((*fitted.shape[:2], 2), np.float32), np.zeros_like(fitted))
    below = LayerPictures(fitted, fitted)
    flow = change.flow
    for look in looks:
        moved, differs = ((new != old).any(2, keepdims=True) for new, old in zip(look, below, strict=True))
        if moved.any():
            flow = np.where(moved, _flow_back(look.posed, fitted), flow)
        colour = look.whole - look.posed + _unexplained(look.posed, _warped(fitted, flow))
        change = Change(flow, np.where(moved | differs, colour, change.colour))
        below = look
    return change


def composite(
    pixels: np.ndarray, frame: Frame, change: Change, *, profile: bytes | None = None, fast: bool = False
) -> np.ndarray:
    """Return a copy of a photo's RGB or RGBA pixels, of 8 or 16 bits, changed in and around the frame.

    `profile` is that of the pixels. `fast` interpolates linearly, which is enough for a preview.
    """
    result = pixels.copy()
    if change.is_nothing:
        return result
    height, width = pixels.shape[:2]
    cells = np.array(change.flow.shape[1::-1])
    cell = frame.extent / cells
    rim = np.ceil(MARGIN * cells).astype(int)
    flow = _extended((change.flow * cell).astype(np.float32), rim)
    colour = _padded(change.colour * _feather(frame, cells, (width, height))[..., None], rim)
    corner = frame.corner - rim * cell
    left, top = np.floor(corner).clip(min=0).astype(int).tolist()
    right, bottom = np.minimum(np.ceil(corner + (cells + 2 * rim) * cell), (width, height)).astype(int).tolist()
    coarse = cv2.INTER_LINEAR if fast else cv2.INTER_CUBIC
    fine = cv2.INTER_LINEAR if fast else cv2.INTER_LANCZOS4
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
        carried = _remap(pixels, sources, fine) if pixels.shape[2] == 3 else _remap_with_alpha(pixels, sources, fine)
        carried[..., :3] = add_srgb_change(np.ascontiguousarray(carried[..., :3]), added, profile)
        result[start:end, left:right] = carried
    return result


def _remap(pixels: np.ndarray, sources: np.ndarray, interpolation: int) -> np.ndarray:
    # The second map must be None: OpenCV 5 reads an empty array as if it held data.
    return cv2.remap(pixels, sources, None, interpolation, borderMode=cv2.BORDER_REFLECT)


def _remap_with_alpha(pixels: np.ndarray, sources: np.ndarray, interpolation: int) -> np.ndarray:
    """Interpolate with premultiplied alpha, so that the colour hidden in transparent pixels leaves no fringe."""
    carried = _remap(pixels, sources, interpolation)
    # Only the part that is read is converted. It has room for the filter, and for what the border reflects.
    size = np.array(pixels.shape[1::-1])
    lowest = sources.min((0, 1))
    highest = sources.max((0, 1))
    left, top = (np.minimum(lowest, 2 * size - highest) - 6).clip(0, size - 1).astype(int)
    right, bottom = (np.maximum(highest, -lowest) + 6).clip(1, size).astype(int)
    part = pixels[top:bottom, left:right].astype(np.float32)
    part[..., :3] *= part[..., 3:]
    moved = _remap(part, sources - np.array([left, top], np.float32), interpolation)
    colours = (moved[..., :3] / moved[..., 3:].clip(min=0.5)).round().clip(0, np.iinfo(pixels.dtype).max)
    np.copyto(carried[..., :3], colours, casting="unsafe", where=carried[..., 3:] > 0)
    return carried


def _flow_back(posed: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return the smoothed optical flow [h, w, 2] from the posed picture to the fitted one, in pixels."""
    first, second = (Image.fromarray(each.mean(2).clip(0, 255).astype(np.uint8)) for each in (posed, fitted))
    tracker = PointTracker(first)
    side = max(posed.shape[:2])
    tracker.follow(second)  # finds the bulk of the motion, which the second look then undoes
    flow = cv2.resize(tracker.follow(second), first.size) * side
    # Detail would ripple along a noisy flow. At the rim, where things come into view, it is noisiest.
    fine, coarse = (_smoothed(flow, share * side) for share in (0.015, 0.08))
    return coarse + _ramp(first.size, 0.15)[..., None] * (fine - coarse)


def _smoothed(flow: np.ndarray, deviation: float) -> np.ndarray:
    return cv2.GaussianBlur(flow, (0, 0), deviation, borderType=cv2.BORDER_REPLICATE)


def _warped(picture: np.ndarray, flow: np.ndarray) -> np.ndarray:
    places = np.indices(flow.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
    return _remap(picture, flow + places, cv2.INTER_CUBIC).reshape(picture.shape)


def _unexplained(posed: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """Return what motion does not explain, such as an opening mouth. Small differences would only smudge the photo."""
    difference = posed - carried
    side = max(posed.shape[:2])
    strength = cv2.GaussianBlur(
        np.abs(_smoothed(difference, side / 80).reshape(posed.shape)).mean(2), (0, 0), side / 50
    )
    weights = _smoothstep((strength - _UNEXPLAINED[0]) / (_UNEXPLAINED[1] - _UNEXPLAINED[0]))
    return difference * (weights * _ramp(posed.shape[1::-1], 0.15))[..., None]


def _smoothstep(x: np.ndarray) -> np.ndarray:
    x = x.clip(0, 1)
    return (x * x * (3 - 2 * x)).astype(np.float32)


def _ramp(size: Sequence[int], share: float) -> np.ndarray:
    """Return weights [h, w] that are 0 at the edge, and 1 from this fraction of a side inwards."""
    across, down = (_smoothstep((0.5 - np.abs((np.arange(side) + 0.5) / side - 0.5)) / share) for side in size)
    return np.outer(down, across)


def _feather(frame: Frame, cells: np.ndarray, photo: tuple[int, int]) -> np.ndarray:
    """Return weights [h, w] that fall to 0 at each edge of the frame beyond which the photo goes on."""
    lines = []
    for count, start, end, side in zip(cells, frame[:2], frame[2:], photo, strict=True):
        rising = _smoothstep((np.arange(count) + 0.5) / count / _FEATHER)
        lines.append(np.ones_like(rising) * (rising if start > 0.5 else 1) * (rising[::-1] if end < side - 0.5 else 1))
    return np.outer(lines[1], lines[0])


def _extended(flow: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Continue a flow over a rim of cells around the frame, across which it fades out."""
    across, down = rim.tolist()
    wider = cv2.copyMakeBorder(flow, down, down, across, across, cv2.BORDER_REPLICATE)
    return wider * _ramp(wider.shape[1::-1], MARGIN / (1 + 2 * MARGIN))[..., None]


def _padded(colour: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Pad a colour change with a rim of zeros, in three channels.

    Its edge is first repeated twice, so that it does not fade where the frame meets the photo's own edge.
    """
    colour = np.pad(np.broadcast_to(colour, (*colour.shape[:2], 3)), ((2, 2), (2, 2), (0, 0)), "edge")
    across, down = (rim - 2).clip(min=0).tolist()
    return np.pad(colour, ((down, down), (across, across), (0, 0))).astype(np.float32)
