"""What the page may send. Points are in pixels of the picture. static/connection.js has the replies' types."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from posable.edit.drag import Method
from posable.edit.points import Point

MAX_BYTES = 16 * 1024


class Grab(BaseModel):
    type: Literal["grab"]
    points: list[Point]
    pins: list[Point] = []
    method: Method = "auto"


class Move(BaseModel):
    type: Literal["move"]
    targets: list[Point]
    zoom: float = 1.0


class Transform(BaseModel):
    type: Literal["transform"]
    box: tuple[float, float, float, float]
    move: Point
    scale: float
    angle: float
    only: bool
    pins: list[Point] = []
    method: Method = "auto"


class Paint(BaseModel):
    """One stroke on the mask."""

    type: Literal["paint"]
    points: Annotated[list[Point], Field(min_length=1)]
    radius: Annotated[float, Field(gt=0, le=0.5)]  # as a share of the longer side
    erase: bool = False


class Slide(BaseModel):
    type: Literal["slide"]
    name: str
    value: float


class Command(BaseModel):
    # "release" ends a drag or a slide.
    type: Literal["release", "undo", "redo", "new_pose", "new_look", "new_picture", "clear_mask"]


Message = Grab | Move | Transform | Paint | Slide | Command

parse = TypeAdapter[Message](Annotated[Message, Field(discriminator="type")]).validate_json


def supersedes(new: Message, old: Message) -> bool:
    """Whether `old`, still waiting, has become pointless."""
    if isinstance(new, Slide) and isinstance(old, Slide):
        return new.name == old.name
    return isinstance(new, Move) and isinstance(old, Move)
