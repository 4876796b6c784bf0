"""Rigs: named drags on a model's average picture, read from TOML files. See docs/animation.md for the format."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError
from torch import Tensor
from torch.nn import functional as F

from posable.core.card import MAX_TITLE
from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.core.pictures import to_images, without_alpha
from posable.core.sizes import Point
from posable.pose.cache import once_per_generator
from posable.pose.disk_cache import cached_on_disk
from posable.pose.plan import Constraints

MAX_FILE_BYTES = 1 << 20

_BUNDLED = Path(__file__).parents[1] / "bundled" / "rigs"
_MOST_CONTROLS = 32
_MOST_POINTS = 64
_USUAL_REACH = 0.1  # of the picture
_THUMBNAIL = 48, 48  # fine enough to tell whether parts lie where a rig expects them
_LEAST_LIKENESS = 0.7  # a correlation of edges


class Control(NamedTuple):
    """One named drag. Points and lengths are fractions of the picture's longer side."""

    name: str
    moves: tuple[tuple[Point, Point], ...]  # each point and its target
    pins: tuple[Point, ...]
    reach: float  # how far from the moving points the picture may change
    ends: tuple[float, float]
    slides: bool  # whether the part moves as it is, where otherwise the model redraws it
    strength: float = 1.0  # multiplies the change that was found
    one_way: bool = False  # whether values below 0 only reverse that change, where otherwise they are fitted too

    def constraints(self, amount: float) -> Constraints:
        """Return the drag that makes some amount of the gesture."""
        points, targets = torch.tensor([*self.moves, *zip(self.pins, self.pins, strict=True)]).unbind(1)
        return Constraints(points, amount * (targets - points), torch.ones(len(points)))


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Move(_Record):
    start: Point = Field(alias="from")
    to: Point


class _Control(_Record):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TITLE)]
    moves: Annotated[list[_Move], Field(min_length=1, max_length=_MOST_POINTS)]
    pins: Annotated[list[Point], Field(max_length=_MOST_POINTS)] = []
    reach: Annotated[float, Field(gt=0)] | None = None
    range: tuple[Annotated[float, Field(ge=-3, le=0)], Annotated[float, Field(gt=0, le=3)]] = (0, 1)
    slides: bool = False
    one_way: bool = False
    strength: Annotated[float, Field(gt=0, le=10)] = 1.0


class _Rig(_Record):
    size: Annotated[float, Field(gt=0)] | None = None
    control: Annotated[list[_Control], Field(min_length=1, max_length=_MOST_CONTROLS)]


def read_rig(file: str | os.PathLike[str], generator: Generator, name: str | None = None) -> tuple[Control, ...]:
    """Return the controls of a rig's file. Errors call it `name`."""
    name = name or str(file)
    rig = _parsed(Path(file).expanduser(), name)
    size = rig.size or generator.resolution
    width, height = (size * side / generator.resolution for side in generator.shape[::-1])
    names = [each.name for each in rig.control]
    controls = []
    for each in rig.control:
        if names.count(each.name) > 1:
            raise PosableError(f"{name} has two controls named {each.name!r}. Rename one.")
        if all(move.start == move.to for move in each.moves):
            raise PosableError(f"In {name}, {each.name!r} moves nothing. Give a point another place to go to.")
        for x, y in (*each.pins, *(end for move in each.moves for end in (move.start, move.to))):
            if not (0 <= x <= width and 0 <= y <= height):
                raise PosableError(
                    f"In {name}, {each.name!r} has the point ({x:g}, {y:g}), which is not on a picture of {width:g} by "
                    f"{height:g} px.\nIf you read the points from a larger one, give its longer side as size."
                )
        moves = tuple((_divided(move.start, size), _divided(move.to, size)) for move in each.moves)
        pins = tuple(_divided(pin, size) for pin in each.pins)
        reach = each.reach / size if each.reach else _USUAL_REACH
        controls.append(Control(each.name, moves, pins, reach, each.range, each.slides, each.strength, each.one_way))
    return tuple(controls)


@once_per_generator
def rig_for(generator: Generator) -> tuple[Control, ...]:
    """Return the bundled rig whose picture is like this generator's average one, or no controls if there is none."""
    if generator.runs_users_code or generator.shape[0] != generator.shape[1]:
        return ()

    def measure() -> tuple[Tensor]:
        return (_edges(to_images(without_alpha(generator.synthesize(generator.mean_latent())))[0]),)

    edges = cached_on_disk(generator, "average-edges", 1, measure)[0].cpu()
    likeness, file = max((float(edges @ known), file) for file, known in _bundled_edges().items())
    return read_rig(file, generator) if likeness > _LEAST_LIKENESS else ()


@cache
def _bundled_edges() -> dict[Path, Tensor]:
    return {file: _edges(Image.open(file.with_suffix(".png"))) for file in _BUNDLED.glob("*.toml")}


def _edges(picture: Image.Image) -> Tensor:
    """Return the slopes in the middle of a picture, where its subject is, as a unit vector."""
    grey = torch.from_numpy(np.array(picture.convert("L").resize(_THUMBNAIL, Image.Resampling.BOX), np.float32))
    rim = _THUMBNAIL[0] // 4
    return F.normalize(torch.stack(torch.gradient(grey))[:, rim:-rim, rim:-rim].flatten(), dim=0)


def _parsed(path: Path, name: str) -> _Rig:
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise PosableError(f"{name} is not a rig, which is a TOML file of at most {MAX_FILE_BYTES >> 20} MB.")
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise PosableError(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeError as error:
        raise PosableError(f"{name} is not text in UTF-8. Save it in that encoding.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PosableError(f"{name} is not valid TOML: {error}.") from error
    try:
        return _Rig.model_validate(content)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")  # a typing slip comes first
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
        reason = "a rig has no such setting" if problem["type"] == "extra_forbidden" else problem["msg"].lower()
        raise PosableError(f"In {name}, at {place}: {reason}. See docs/animation.md, Rigs.") from error


def _divided(point: Point, size: float) -> Point:
    return point[0] / size, point[1] / size
