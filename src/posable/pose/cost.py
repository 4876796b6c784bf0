"""What a laptop's processor can afford with a generator. Work is in multiply-adds, so every machine chooses alike."""

from posable.core.generator import Generator

COARSE_SIZE = 32  # of the features that show where the parts of a subject are
FINE_SIZE = 64  # of the features that tell neighbouring parts apart

_LARGE_WORK = 3e9
_LARGE_RESOLUTION = 512
_CHEAP_WORK = 1e9


def work_up_to(generator: Generator, size: int) -> int:
    """Return the multiply-adds that one feature map of this size takes."""
    return sum(stage.work for stage in generator.stages[: generator.stage_at(size) + 1])


def is_large(generator: Generator) -> bool:
    """Return whether whole pictures are too slow to follow a pointer."""
    return generator.work >= _LARGE_WORK or generator.resolution >= _LARGE_RESOLUTION


def is_cheap(generator: Generator, size: int) -> bool:
    """Return whether hundreds of feature maps of this size take no more than seconds."""
    return size <= 128 and work_up_to(generator, size) < _CHEAP_WORK


def coarse_size(generator: Generator) -> int:
    """Return the size of the features in which motion is seen: the first that show all the geometry, if cheap."""
    last_column = generator.slots_of("geometry")[-1].columns.stop
    whole = next(stage.size for stage in generator.stages if stage.reads >= last_column)
    return max(whole, COARSE_SIZE) if is_cheap(generator, whole) else COARSE_SIZE


def fine_size(generator: Generator) -> int:
    """Return the size of the features in which parts are followed."""
    return max(coarse_size(generator), FINE_SIZE)


def field_size(generator: Generator) -> int:
    """Return the size of the features that a pose field warps. On coarser ones it would damage small parts."""
    return max(fine_size(generator), generator.resolution // 8)


def sketch_size(generator: Generator) -> int:
    """Return the size of the features that sketches are read from: the fine ones, if they can follow a pointer."""
    return max(coarse_size(generator), FINE_SIZE if work_up_to(generator, FINE_SIZE) < _LARGE_WORK else 0)
