"""The sizes of an LC-GAN, as stored in its model file."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

Width = Annotated[int, Field(ge=1, le=8192)]
MappingWidths = Annotated[tuple[Width, ...], Field(min_length=2, max_length=33)]


class LCGANConfig(BaseModel, frozen=True, extra="forbid"):
    # "paper": residual blocks, each with a flow field. "compact": lighter blocks, with flow fields up to 32 px.
    blocks: Literal["paper", "compact"]
    # Feature channels at 4, 8, 16, ... px; the last is the picture's size.
    widths: Annotated[tuple[Width, ...], Field(min_length=2, max_length=10)]
    # The width of z's part, then of each linear layer's output.
    geometry_mapping: MappingWidths
    appearance_mapping: MappingWidths
    # The learning-rate multiplier of those layers.
    mapping_rate: Annotated[float, Field(gt=0, le=1)]
    # The most that one block's feature-driven flow moves a pixel, where the picture spans -1..1.
    max_flow: Annotated[float, Field(ge=0, le=2)]
    channels: Literal[1, 3] = 3

    @property
    def resolution(self) -> int:
        return 2 << len(self.widths)
