"""Doing to the photo itself, at its own size, what an edit does to the generator's picture.

The photo's pixels are carried along the edit's motion. Whatever the motion does not explain is added as colour, and
then the subject takes its new look.
"""

import cv2
import numpy as np

from posable.perception.flow import remapped
from posable.photo.change import Change
from posable.photo.raster import add_srgb_change, srgb_values
from posable.photo.recolouring import colour_change
from posable.subject.fields import resampled
from posable.subject.frame import Frame

_PIXELS_AT_ONCE = 1 << 20


def composite(
    pixels: np.ndarray, frame: Frame, change: Change, *, profile: bytes | None = None, fast: bool = False
) -> np.ndarray:
    """Return a copy of a photo's RGB or RGBA pixels, of 8 or 16 bits, changed in and around the frame.

    `profile` is that of the pixels. `fast` interpolates linearly, which is enough for a preview.
    """
    result = pixels.copy()
    if change.is_nothing:
        return result
    cell = frame.extent / (change.flow.shape[1::-1] - 2 * np.array(change.rim))
    box = Frame.around(frame.centre, cell * change.flow.shape[1::-1])
    flow = (change.flow * cell).astype(np.float32)
    colour = np.ascontiguousarray(np.broadcast_to(change.colour, (*flow.shape[:2], 3)))
    has_motion = flow.any()
    left, top = np.floor(box[:2]).clip(min=0).astype(int).tolist()
    right, bottom = np.minimum(np.ceil(box[2:]), pixels.shape[1::-1]).astype(int).tolist()
    coarse = cv2.INTER_LINEAR if fast else cv2.INTER_CUBIC
    fine = cv2.INTER_LINEAR if fast else cv2.INTER_LANCZOS4
    rows = max(1, _PIXELS_AT_ONCE // (right - left))
    for start in range(top, bottom, rows):
        end = min(start + rows, bottom)
        band = Frame(left, start, right, end)
        size = right - left, end - start
        carried = result[start:end, left:right]
        if has_motion:
            sources = resampled(flow, box, band, size, coarse)
            sources[..., 0] += np.arange(left, right, dtype=np.float32)
            sources[..., 1] += np.arange(start, end, dtype=np.float32)[:, None]
            carried = (remapped if pixels.shape[2] == 3 else _remap_with_alpha)(pixels, sources, fine)
        colours = np.ascontiguousarray(carried[..., :3])
        added = resampled(colour, box, band, size, coarse)
        if look := change.recolouring:
            coefficients = resampled(look.values, look.box_in(frame), band, size)
            added = added + colour_change(srgb_values(colours, profile) + added, coefficients)
        carried[..., :3] = add_srgb_change(colours, added, profile)
        result[start:end, left:right] = carried
    return result


def _remap_with_alpha(pixels: np.ndarray, sources: np.ndarray, interpolation: int) -> np.ndarray:
    """Interpolate with premultiplied alpha, so that the colour hidden in transparent pixels leaves no fringe."""
    carried = remapped(pixels, sources, interpolation)
    # Only the part that is read is converted. It has room for the filter.
    size = np.array(pixels.shape[1::-1])
    lowest = sources.min((0, 1))
    highest = sources.max((0, 1))
    left, top = (lowest - 6).clip(0, size - 1).astype(int)
    right, bottom = (highest + 6).clip(1, size).astype(int)
    part = pixels[top:bottom, left:right].astype(np.float32)
    part[..., :3] *= part[..., 3:]
    moved = remapped(part, sources - np.array([left, top], np.float32), interpolation)
    colours = (moved[..., :3] / moved[..., 3:].clip(min=0.5)).round().clip(0, np.iinfo(pixels.dtype).max)
    np.copyto(carried[..., :3], colours, casting="unsafe", where=carried[..., 3:] > 0)
    return carried
