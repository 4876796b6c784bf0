"""The sizes of an encoder, as stored in its model file."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from posable.models.sizes import Width

Passes = Annotated[int, Field(ge=1, le=20)]


class CompactConfig(BaseModel, frozen=True, extra="forbid"):
    kind: Literal["compact"] = "compact"
    size: Literal[32, 64, 128] = 128
    width: Width = 96
    hidden_width: Width = 256
    passes: Passes = 4
    axes: Width = 128  # the most that it reads along, for each kind of slot


class PublishedConfig(BaseModel, frozen=True, extra="forbid"):
    kind: Literal["ir-se", "resnet-34"]
    widths: tuple[Width, Width, Width, Width]  # of the four groups of units
    gate_widths: tuple[Width, Width, Width, Width] = (1, 1, 1, 1)  # IR-SE's
    head_width: Width
    progressive: bool  # e4e: every row is an offset from the first
    letterboxed: bool = False  # the cars' encoders see only the middle three quarters of the height
    passes: Passes = 5


EncoderConfig = Annotated[CompactConfig | PublishedConfig, Field(discriminator="kind")]

parse_config = TypeAdapter[CompactConfig | PublishedConfig](EncoderConfig).validate_python
