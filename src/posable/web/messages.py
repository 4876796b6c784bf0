"""What the page may send. Points are in pixels of the picture. static/connection.js has the replies' types."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from posable.edit.animation import DEFAULT_SECONDS
from posable.edit.drag.gesture import Method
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


class Entitle(BaseModel):
    type: Literal["entitle"]
    name: str
    title: str


class Redraw(BaseModel):
    type: Literal["new_pose", "new_look", "new_picture"]
    seed: int | None = None


class Reseed(BaseModel):
    type: Literal["reseed"]
    truncation: Annotated[float, Field(ge=0, le=2)]
    label: int | None


class UsePhoto(BaseModel):
    """Of the photo that was uploaded last or, to crop again, of the one that is open."""

    type: Literal["photo"]
    use: Literal["open", "crop", "geometry", "appearance"]
    crop: tuple[float, float, float, float] | None = None
    tune: bool = False


class Choose(BaseModel):
    type: Literal["go_to", "go_to_keyframe", "remove_keyframe"]
    index: int


class Export(BaseModel):
    type: Literal["export"]
    suffix: Literal[".png", ".jpg", ".gif", ".webp", ".mp4", ".posable"]
    of: str | None = None
    seconds: float = DEFAULT_SECONDS


class Command(BaseModel):
    # "release" ends a drag or a slide.
    type: Literal["release", "cancel", "undo", "redo", "clear_mask", "add_keyframe"]


Message = Grab | Move | Transform | Paint | Slide | Entitle | Redraw | Reseed | UsePhoto | Choose | Export | Command

parse = TypeAdapter[Message](Annotated[Message, Field(discriminator="type")]).validate_json


def supersedes(new: Message, old: Message) -> bool:
    """Whether `old`, still waiting, has become pointless."""
    if isinstance(new, Slide) and isinstance(old, Slide):
        return new.name == old.name
    return isinstance(new, Move | Reseed) and new.type == old.type
