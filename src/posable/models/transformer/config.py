"""The sizes of a latent transformer, as stored in its model file."""

from typing import Annotated

from pydantic import BaseModel, Field

from posable.core.generator import Generator
from posable.models.sizes import Side, Width

Depth = Annotated[int, Field(ge=1, le=32)]


class Architecture(BaseModel, frozen=True, extra="forbid"):
    """The sizes of a latent transformer that do not depend on the generator. The defaults are the paper's."""

    width: Width = 512
    input_width: Width = 256  # of the motion's embedding, and of the features'
    heads: Annotated[int, Field(ge=1, le=64)] = 8
    head_width: Width = 64
    hidden_width: Width = 512
    encoder_depth: Depth = 6
    decoder_depth: Depth = 6
    feature_size: Side = 64
    # The two ablations of section 4.4.
    features: bool = True
    position_embeddings: bool = True
    # Also tell it where each point is. A small generator's features say little about that.
    coordinates: bool = False
    # If not 0, it corrects a ridge regression on this many modes of motion, and does not start from nothing.
    modes: Annotated[int, Field(ge=0, le=256)] = 0
    # No preset sets the last two, but model files do.
    # If not 0, it also gets each motion vector spread over the nearest cells of a grid with this many along a side.
    motion_grid: Annotated[int, Field(ge=0, le=64)] = 0
    reads_rows: bool = True  # the decoder starts from the latent's rows


class TransformerConfig(Architecture, frozen=True):
    """An architecture, together with the sizes that its generator decides."""

    rows: Annotated[int, Field(ge=1, le=64)]
    row_width: Width
    feature_channels: Width
    calibrated: bool = True  # beta was measured, and is not the constant of the author's demo
    # The motion vector of a wheel step. Its z is also the largest that any input gets.
    wheel: tuple[Annotated[float, Field(ge=0, le=1)], Annotated[float, Field(ge=1, le=1000)]] = (0.0, 1.0)


def sizes_for(generator: Generator, feature_size: int) -> dict[str, int]:
    """Return the fields of a `TransformerConfig` that the generator decides."""
    geometry = [slot for slot in generator.slots if slot.kind == "geometry"]
    channels = generator.stages[generator.stage_at(feature_size)].channels
    return {"rows": len(geometry), "row_width": geometry[0].width, "feature_channels": channels}
