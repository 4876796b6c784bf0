"""Square regions of pictures: cutting them out, and finding the one that holds most of a heat map."""

from typing import NamedTuple

import numpy as np
from PIL import Image


class Square(NamedTuple):
    """A square in a picture, by its centre and its side in pixels. It may overhang the picture."""

    x: float
    y: float
    side: float

    @staticmethod
    def largest_in(picture: Image.Image) -> "Square":
        return Square(picture.width / 2, picture.height / 2, min(picture.size))

    def part(self, x: float, y: float, side: float) -> "Square":
        """Return the square with this offset from the centre and this side, both in units of this square's side."""
        return Square(self.x + x * self.side, self.y + y * self.side, side * self.side)


def cut(picture: Image.Image, square: Square, size: int) -> Image.Image:
    """Return a square of a picture at this size. What overhangs the picture repeats its edge."""
    zoom = size / square.side
    width, height = (max(1, round(side * zoom)) for side in picture.size)
    scaled = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
    offsets = np.arange(size) - size // 2
    rows = (offsets + round(square.y * zoom)).clip(0, height - 1)
    columns = (offsets + round(square.x * zoom)).clip(0, width - 1)
    return Image.fromarray(scaled[rows][:, columns])


def hottest_square(heat: np.ndarray, cost: float) -> Square:
    """Return the square of a heat map whose sum, less `cost` for each pixel in it, is largest.

    It may overhang the map, and pays for that area too. The sums come from a summed-area table.
    """
    margin = max(heat.shape) // 4
    table = np.pad(np.pad(heat, margin).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    candidates = []
    for side in range(2, min(table.shape)):
        sums = table[side:, side:] - table[:-side, side:] - table[side:, :-side] + table[:-side, :-side]
        top, left = np.argwhere(sums >= sums.max() - 1e-6 * abs(sums.max())).mean(0)  # the middle of a plateau
        square = Square(float(left + side / 2 - margin), float(top + side / 2 - margin), side)
        candidates.append((sums.max() - cost * side**2, square))
    return max(candidates)[1]
