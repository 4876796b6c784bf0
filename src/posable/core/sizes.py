"""Points, boxes and sizes in pixels, and resizing pixels."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

Point = tuple[float, float]
Box = Sequence[float]  # left, top, right, bottom
Size = tuple[int, int]  # width, height


def resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Resize 8-bit pixels with the filter that training pictures get."""
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS, reducing_gap=3))


def fitted_size(size: Size, longest: int) -> Size:
    """Scale a size down, if need be, so that its longer side is at most `longest`."""
    width, height = (max(1, round(side * min(1, longest / max(size)))) for side in size)
    return width, height
