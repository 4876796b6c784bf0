"""Bounds on the sizes that a model's configuration may state."""

from typing import Annotated

from pydantic import Field

Width = Annotated[int, Field(ge=1, le=8192)]  # channels, or the length of a vector
Side = Annotated[int, Field(ge=1, le=8192)]  # pixels

MAX_MAP_VALUES = 1 << 29  # in one feature map
