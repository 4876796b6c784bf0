"""What the page may send. Points are in pixels of the picture. static/connection.js has the replies' types."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from posable.edit.points import Point

MAX_BYTES = 16 * 1024


class Grab(BaseModel):
    type: Literal["grab"]
    point: Point
    pins: list[Point]


class Move(BaseModel):
    type: Literal["move"]
    target: Point


class Slide(BaseModel):
    type: Literal["slide"]
    name: str
    value: float


class Command(BaseModel):
    # "release" ends a drag or a slide.
    type: Literal["release", "undo", "redo", "new_pose", "new_look", "new_picture"]


Message = Grab | Move | Slide | Command

parse = TypeAdapter[Message](Annotated[Message, Field(discriminator="type")]).validate_json


def supersedes(new: Message, old: Message) -> bool:
    """Whether `old`, still waiting, has become pointless."""
    if isinstance(new, Slide) and isinstance(old, Slide):
        return new.name == old.name
    return isinstance(new, Move) and isinstance(old, Move)
