"""Finding what is worn over a subject's face, such as the frame of glasses, which takes no part in an expression."""

import cv2
import numpy as np

from posable.photo.maps import closed, grown, smoothed, smoothstep

REACH = 0.014  # of the crop: the photo's own eye or lip may lie this far from the fitted one

_LINE = 0.018  # of the crop: half the greatest width of a line that is worn, and its least length
_LONG = 0.33
_STRAIGHT = 0.11  # of the crop: further than an eye's own lines run straight
_DARKEST = 0.5  # of the darkest spot of the average subject
_DARKER = 0.4  # as a logarithm: by how much such a line stands out
_DIRECTIONS = 12


def worn_lines(seen: np.ndarray, fitted: np.ndarray, usual: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return weights for the long dark lines that lie across a photo and not its fit.

    The pictures are logarithms of luma, and `usual` is the average subject's.
    """
    side = max(seen.shape)
    theirs, ours, spots = (closed(each, _LINE * side) - each for each in (seen, fitted, usual))
    spots = smoothed(spots * trust, REACH * side / 2)
    clear = trust * (grown(spots, REACH * side / 2) < _DARKEST * spots.max())  # every subject has eyes there
    lines = (theirs - grown(ours, REACH * side / 2) > _DARKER) & (clear > 0.1)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(grown(lines.astype(np.uint8), REACH * side))
    is_long = boxes[:, 2:4].max(1) > _LONG * side
    near = grown((lines & is_long[labels]).astype(np.float32), REACH * side) * (clear > 0)
    # A fit takes a frame that crosses an eye or a brow for that part. It goes on there if it runs straight.
    onward = (_straight(theirs, _STRAIGHT * side) > _DARKER / 2) & (trust > 0.1)
    for _ in range(round(_STRAIGHT * side / 2)):
        near = np.maximum(near, grown(near, 1) * onward)
    return smoothed(grown(near * smoothstep(2 * theirs / _DARKER - 1), 1), 0.7)


def _straight(values: np.ndarray, length: float) -> np.ndarray:
    """Return the greatest value that holds all along a straight line of this length through each cell."""
    half = round(length / 2)
    openings = []
    for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
        x, y = round(half * np.cos(angle)), round(half * np.sin(angle))
        line = cv2.line(np.zeros((2 * half + 1,) * 2, np.uint8), (half - x, half - y), (half + x, half + y), 1)
        openings.append(cv2.morphologyEx(values, cv2.MORPH_OPEN, line))
    return np.max(openings, axis=0)
