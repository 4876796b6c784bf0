"""What a laptop's processor can afford with a generator. Work is in multiply-adds, so every machine chooses alike."""

from posable.core.generator import Generator

_LARGE_WORK = 3e9
_LARGE_RESOLUTION = 512
_CHEAP_WORK = 1e9
_LEAST_MOTION_SIZE = 32


def is_large(generator: Generator) -> bool:
    """Whether whole pictures are too slow to follow a pointer."""
    return generator.work >= _LARGE_WORK or generator.resolution >= _LARGE_RESOLUTION


def is_cheap(generator: Generator, size: int) -> bool:
    """Whether hundreds of feature maps of this size take no more than seconds."""
    stages = generator.stages[: generator.stage_at(size) + 1]
    return size <= 128 and sum(stage.work for stage in stages) < _CHEAP_WORK


def motion_size(generator: Generator) -> int:
    """Of the features in which motion is seen: the first that show all of the geometry, if those are cheap."""
    last_column = max(slot.columns.stop for slot in generator.slots if slot.kind == "geometry")
    whole = next(stage.size for stage in generator.stages if stage.reads >= last_column)
    return max(whole, _LEAST_MOTION_SIZE) if is_cheap(generator, whole) else _LEAST_MOTION_SIZE
