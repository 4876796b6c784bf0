"""Paste-back: doing to the photo itself, at its own size, what an edit does to the generator's picture.

The photo's pixels are carried along the edit's motion, and whatever the motion does not explain is added as colour.
"""

import cv2
import numpy as np

from posable.edit.photo.change import Change, ramp, smoothstep
from posable.edit.photo.frame import Frame
from posable.edit.photo.raster import add_srgb_change

MARGIN = 0.35  # of the frame's sides: beyond its edge, motion fades out over this distance
_FEATHER = 0.2  # and within its edge, colour does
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


def _feather(frame: Frame, cells: np.ndarray, photo: tuple[int, int]) -> np.ndarray:
    """Return weights [h, w] that fall to 0 at each edge of the frame beyond which the photo goes on."""
    lines = []
    for count, start, end, side in zip(cells, frame[:2], frame[2:], photo, strict=True):
        rising = smoothstep((np.arange(count) + 0.5) / count / _FEATHER)
        lines.append(np.ones_like(rising) * (rising if start > 0.5 else 1) * (rising[::-1] if end < side - 0.5 else 1))
    return np.outer(lines[1], lines[0])


def _extended(flow: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Continue a flow over a rim of cells around the frame, across which it fades out."""
    across, down = rim.tolist()
    wider = cv2.copyMakeBorder(flow, down, down, across, across, cv2.BORDER_REPLICATE)
    return wider * ramp(wider.shape[1::-1], MARGIN / (1 + 2 * MARGIN))[..., None]


def _padded(colour: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Pad a colour change with a rim of zeros, in three channels.

    Its edge is first repeated twice, so that it does not fade where the frame meets the photo's own edge.
    """
    colour = np.pad(np.broadcast_to(colour, (*colour.shape[:2], 3)), ((2, 2), (2, 2), (0, 0)), "edge")
    across, down = (rim - 2).clip(min=0).tolist()
    return np.pad(colour, ((down, down), (across, across), (0, 0))).astype(np.float32)
