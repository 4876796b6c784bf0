"""Turns the page's brush strokes into pictures."""

from PIL import Image, ImageDraw

from posable.edit.points import checked
from posable.web.protocol import commands


def draw_stroke(area: Image.Image, stroke: commands.Paint, ink: int) -> Image.Image:
    """Draw a stroke with round ends on a grey picture of the editor's size, and return that picture."""
    points = [(x, y) for x, y in (checked(stroke.points, "point", area.size) - 0.5).tolist()]
    radius = stroke.radius * max(area.size)
    pen = ImageDraw.Draw(area)
    pen.line(points, ink, round(2 * radius))
    for point in points:
        pen.circle(point, radius, ink)
    return area
