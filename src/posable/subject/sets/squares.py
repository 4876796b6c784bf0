"""Upright square regions of pictures, and finding the one that holds most of a heat map."""

import numpy as np

from posable.subject.crop import Crop
from posable.subject.description import Region
from posable.subject.frame import Frame


def square(picture: np.ndarray, centre: np.ndarray, side: float) -> Region:
    return Region(picture, Crop(Frame.around(centre, np.full(2, side))))


def whole(picture: np.ndarray) -> Region:
    """Return the largest square in the middle of a picture."""
    return square(picture, np.divide(picture.shape[1::-1], 2), min(picture.shape[:2]))


def share_of(region: Region) -> float:
    """Return a square's side, as a fraction of its picture's shorter side."""
    return float(region.crop.frame.extent.max()) / min(region.pixels.shape[:2])


def hottest_square(heat: np.ndarray, cost: float) -> tuple[float, float, int]:
    """Return the centre's x and y and the side of the square whose sum, less `cost` for each pixel in it, is largest.

    It may overhang the map, and pays for that area too. The sums come from a summed-area table.
    """
    margin = max(heat.shape) // 4
    table = np.pad(np.pad(heat, margin).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    candidates = []
    for side in range(2, min(table.shape)):
        sums = table[side:, side:] - table[:-side, side:] - table[side:, :-side] + table[:-side, :-side]
        top, left = np.argwhere(sums >= sums.max() - 1e-6 * abs(sums.max())).mean(0)  # the middle of a plateau
        place = float(left + side / 2 - margin), float(top + side / 2 - margin), side
        candidates.append((sums.max() - cost * side**2, place))
    return max(candidates)[1]
