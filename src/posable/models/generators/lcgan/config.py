"""The sizes of an LC-GAN, as stored in its model file."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from posable.models.sizes import Side, Width

MappingWidths = Annotated[tuple[Width, ...], Field(min_length=2, max_length=33)]


class LCGANConfig(BaseModel, frozen=True, extra="forbid", populate_by_name=True, serialize_by_alias=True):
    # "paper": residual blocks, each with a flow field. "compact": lighter blocks, with flow fields up to 32 px.
    blocks: Literal["paper", "compact"]
    # Feature channels of the constant, then after each doubling.
    widths: Annotated[tuple[Width, ...], Field(min_length=2, max_length=10)]
    # The width of z's part, then of each linear layer's output.
    geometry_mapping: MappingWidths
    appearance_mapping: MappingWidths
    # The learning-rate multiplier of those layers. Files store it under its alias.
    mapping_lr_multiplier: Annotated[
        float, Field(gt=0, le=1, validation_alias="mapping_rate", serialization_alias="mapping_rate")
    ]
    # The most that one block's feature-driven flow moves a pixel, where the picture spans -1..1.
    max_flow: Annotated[float, Field(ge=0, le=2)]
    channels: Literal[1, 3] = 3
    pose_size: Literal[32, 64] = 32  # of the features that a compact generator's pose field moves
    # In a compact generator's blocks up to this size, geometry also scales the channels. With 0 it only warps.
    gated_size: Literal[0, 8, 16, 32] = 0
    constant: tuple[Side, Side] = (4, 4)  # height, width
    # The authors' code samples on a grid that is off by up to half a pixel, and their weights expect it.
    corner_grid: bool = False
    # Truncate towards stored averages instead of the mappings' exact means, as their code does.
    stored_centre: bool = False

    @property
    def resolution(self) -> int:
        return max(self.constant) << len(self.widths) - 1
