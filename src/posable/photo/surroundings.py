"""Continuing a change beyond the frame, and keeping it off the photo's background and edges."""

import cv2
import numpy as np

from posable.core.sizes import Size
from posable.perception.flow import warped
from posable.photo.change import Change, ramp, smoothstep
from posable.subject.fields import Field
from posable.subject.frame import Frame

MARGIN = 0.35  # of the frame's sides: beyond its edge, motion fades out over this distance
_FEATHER = 0.2  # and within its edge, colour does
_FRINGE = 0.02  # of the frame: so much background moves with the subject, for the sake of stray hairs
_BEND = (0.03, 0.8)  # beyond that, motion fades out over this part of the frame plus this multiple of itself
_WAKE = 1.2  # a further multiple behind the subject, where the background must stretch to fill what it left
_MOST_TAKEN = 0.75  # of a pixel's distance from the photo's edge: how far towards that edge its source may lie


def extended(change: Change, frame: Frame, photo: Size) -> Change:
    """Return the change with a rim around the frame, across which its motion fades out."""
    cells = np.array(change.flow.shape[1::-1])
    rim = np.ceil(MARGIN * cells).astype(int)
    colour = _padded(change.colour * _feather(frame, cells, photo)[..., None], rim)
    return Change(_extended(change.flow, rim), colour, (int(rim[0]), int(rim[1])))


def distances_from(subject: Field, change: Change) -> np.ndarray:
    """Return how far each cell of an extended change lies from the subject, in normalised units."""
    distances = cv2.distanceTransform((subject.values < 128).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    grid = Field.around(change.flow, change.rim)
    return Field(distances / np.float32(subject.density), subject.box).on(grid.box, grid.size)


def confined(change: Change, distances: np.ndarray) -> Change:
    """Return an extended change that fades out close to the subject's new outline.

    Each cell depends on its own motion alone, so a masked edit still changes nothing outside its mask.
    """
    lengths = cv2.magnitude(*cv2.split(change.flow)) / np.float32(Field.around(change.flow, change.rim).density)
    moved = warped(distances, change.flow)
    widths = _BEND[0] + _BEND[1] * lengths + _WAKE * (moved - distances).clip(min=0)
    freedom = smoothstep(1 - (moved - _FRINGE) / widths)[..., None]
    return change._replace(flow=change.flow * freedom, colour=change.colour * np.square(np.square(freedom)))


def held_at_edges(change: Change, frame: Frame, photo: Size) -> Change:
    """Return an extended change that takes no pixel from beyond the photo, but stretches what lies near its edge."""
    flow = change.flow.copy()
    for axis, (rim, count) in enumerate(zip(change.rim, flow.shape[1::-1], strict=True)):
        cell = frame.extent[axis] / (count - 2 * rim)
        places = np.expand_dims(frame.corner[axis] / cell + np.arange(count) + 0.5 - rim, axis)
        before, after = ((_MOST_TAKEN * each).astype(np.float32) for each in (places, photo[axis] / cell - places))
        moves = flow[..., axis]
        excess = np.square(np.square(moves / np.where(moves < 0, before, after).clip(min=1e-3)))
        moves /= np.sqrt(np.sqrt(1 + excess))  # a soft minimum of the move and the room for it
    return change._replace(flow=flow)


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
    return wider.astype(np.float32) * ramp(wider.shape[1::-1], MARGIN / (1 + 2 * MARGIN))[..., None]


def _padded(colour: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Pad a colour change with a rim of zeros, in three channels.

    Its edge is first repeated twice, so that it does not fade where the frame meets the photo's own edge.
    """
    colour = np.pad(np.broadcast_to(colour, (*colour.shape[:2], 3)), ((2, 2), (2, 2), (0, 0)), "edge")
    across, down = (rim - 2).clip(min=0).tolist()
    return np.pad(colour, ((down, down), (across, across), (0, 0))).astype(np.float32)
