"""Making a generator's one-time measurements ahead of the first gesture."""

from collections.abc import Iterator

from posable.analysis.drag_space import drag_space
from posable.analysis.pose_space import has_pose_space, measure_pose_space
from posable.core.generator import Generator


def prepare(generator: Generator) -> Iterator[float]:
    """Measure what drags and pose sliders need. Slow work yields the fraction that is done after each small piece."""
    if has_pose_space(generator):
        yield from measure_pose_space(generator)
    else:
        drag_space(generator)
