"""Turns the page's brush strokes into pictures."""

from PIL import Image, ImageDraw

from posable.core.errors import PosableError
from posable.core.sizes import Point
from posable.edit.points import checked
from posable.web.protocol import commands

_MAX_POINTS = 50_000


class Strokes:
    """Joins the messages of a long stroke, so that it is one change for Undo."""

    def __init__(self) -> None:
        self._points: list[Point] = []

    def joined(self, part: commands.Paint) -> commands.Paint | None:
        """Return the whole stroke if this is its last part."""
        points = (self._points + part.points)[: _MAX_POINTS + 1]
        self._points = points if part.goes_on else []
        if part.goes_on:
            return None
        if len(points) > _MAX_POINTS:
            raise PosableError("That stroke is too long. Paint it in several.")
        return part.model_copy(update={"points": points})


def draw_stroke(area: Image.Image, stroke: commands.Paint, ink: int) -> Image.Image:
    """Draw a stroke with round ends on a grey picture of the editor's size, and return that picture."""
    points = [(x, y) for x, y in (checked(stroke.points, "point", area.size) - 0.5).tolist()]
    radius = stroke.radius * max(area.size)
    pen = ImageDraw.Draw(area)
    pen.line(points, ink, round(2 * radius))
    for point in points:
        pen.circle(point, radius, ink)
    return area
