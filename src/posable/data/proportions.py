"""The proportions of training pictures. A model's shorter side is one to four quarters of its longer side."""

import math
from collections.abc import Sequence
from statistics import median

from posable.data.entries import READ_ERRORS
from posable.data.reading import decode
from posable.data.sources import Source

Size = tuple[int, int]  # width, height

LEAST_SIDE = 32  # pixels; the discriminator's deepest head needs as many

_SAMPLE = 20
_NEARLY_SQUARE = 0.8
_WHOLE_SET = 0.9  # the fraction of the pictures that must be tall, or wide, for the model to be
_MUCH_CUT_OFF = 0.3


def sample_sizes(source: Source) -> list[Size]:
    """Return the sizes of about twenty pictures from all over a source. A large JPEG's may be reduced."""
    sizes = []
    for index in range(0, len(source.names), max(1, len(source.names) // _SAMPLE)):
        try:
            with source.open(index) as file:
                sizes.append(decode(file, source.names[index], at_least=1024).size)
        except READ_ERRORS:
            continue  # the survey reports it
    return sizes


def common_quarters(sizes: Sequence[Size]) -> Size:
    """Return the width and height, in quarters of the longer side, that suit these pictures. A mixed set is square."""
    for is_tall in (True, False):
        ratios = [width / height if is_tall else height / width for width, height in sizes]
        if ratios and sum(ratio <= _NEARLY_SQUARE for ratio in ratios) >= _WHOLE_SET * len(ratios):
            shorter = min((1, 2, 3), key=lambda quarters: abs(math.log(4 * median(ratios) / quarters)))
            return (shorter, 4) if is_tall else (4, shorter)
    return 4, 4


def size_at(quarters: Size, longer_side: int) -> Size:
    """Return the size of a model with these proportions, whose shorter side is raised to `LEAST_SIDE` if need be."""
    width, height = (max(LEAST_SIDE, longer_side * each // 4) for each in quarters)
    return width, height


def typical_side(sizes: Sequence[Size], quarters: Size, *, is_padded: bool) -> float:
    """Estimate the pictures' native resolution: the median longer side that they have in these proportions."""
    fit = max if is_padded else min
    return median([4 * fit(width / quarters[0], height / quarters[1]) for width, height in sizes] or [1024])


def crop_warning(sizes: Sequence[Size], size: Size) -> str | None:
    """Return a warning if cropping these pictures to the proportions of `size` cuts much off."""
    ratios = [width / height * size[1] / size[0] for width, height in sizes]
    cut_off = sum(1 - min(ratio, 1 / ratio) for ratio in ratios) / max(1, len(ratios))
    if cut_off < _MUCH_CUT_OFF:
        return None
    return (
        f"Cropping to {size[0]}x{size[1]} cuts off {cut_off:.0%} of a picture, on average.\n"
        "--fit pad keeps each picture whole, and --fit subject crops to what matters."
    )
