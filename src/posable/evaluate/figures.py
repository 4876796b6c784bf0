"""Draws an experiment's figure with matplotlib: a row of plots above labelled grids of pictures."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from posable.core.outputs import write_output
from posable.core.pictures import on_white
from posable.data.own_pictures import SHEET_MARK
from posable.evaluate.report import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INCHES = 12
_PLOT_INCHES = 3.2
_DPI = 110
_CELL_INCHES = 1.3
_CELL_PIXELS = 192


class Tile(NamedTuple):
    """A picture, and the drags to mark on it, in its pixels. One that ends where it starts is a pin."""

    image: Image.Image
    starts: np.ndarray = np.empty((0, 2))
    ends: np.ndarray = np.empty((0, 2))


class Sheet(NamedTuple):
    """A titled grid of tiles, with labels for its rows and columns."""

    title: str
    rows: Sequence[tuple[str, Sequence[Tile]]]  # each with its label
    columns: Sequence[str] = ()


def page(plots: int, sheets: Sequence[Sheet]) -> tuple["Figure", list["Axes"]]:
    """Lay out a figure with a row of empty plots above the sheets, and return it with those plots' axes."""
    from matplotlib.figure import Figure

    heights = [_PLOT_INCHES] * bool(plots) + [0.6 + len(sheet.rows) * _cell_inches(sheet) for sheet in sheets]
    figure = Figure((_INCHES, sum(heights)), dpi=_DPI, layout="constrained")
    parts = list(figure.subfigures(len(heights), squeeze=False, height_ratios=heights).flat)
    axes = list(parts.pop(0).subplots(1, plots, squeeze=False).flat) if plots else []
    for part, sheet in zip(parts, sheets, strict=True):
        _draw_sheet(part.subplots(), sheet)
    return figure, axes


def bars(axes: "Axes", name: str, rows: Sequence[Row]) -> None:
    """Plot one column of a table as horizontal bars with standard errors, one bar for each row."""
    values, errors = column(name, rows)
    axes.barh([str(row["method"]) for row in rows], values, xerr=errors)
    axes.invert_yaxis()
    axes.set_title(name)


def curve(axes: "Axes", across: Sequence[float], name: str, rows: Sequence[Row], label: str) -> None:
    """Plot one column of a table against `across`, with standard errors."""
    values, errors = column(name, rows)
    axes.errorbar(across, values, errors, fmt=".-", label=plain(label))


def column(name: str, rows: Sequence[Row]) -> np.ndarray:
    """Return a column of estimates as [2, rows]: the values, then the standard errors."""
    return np.array([row[name] for row in rows], float).T


def histograms(axes: "Axes", title: str, groups: Mapping[str, Iterable[float]]) -> None:
    known = {name: [value for value in values if math.isfinite(value)] for name, values in groups.items()}
    edges = np.histogram_bin_edges([0, *(value for values in known.values() for value in values)], 30).tolist()
    for name, values in known.items():
        axes.hist(values, edges, alpha=0.55, label=name)
    axes.set(xlabel=title, ylabel="pairs")
    axes.legend()


def plain(text: str) -> str:
    """Escape a user's text, so that matplotlib does not read it as a formula."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def write_figure(figure: "Figure", path: Path) -> None:
    """Write a figure as a PNG that training will skip. It never replaces a file that posable did not write."""
    figure.savefig(content := io.BytesIO(), format="png", metadata=SHEET_MARK)
    write_output(path, content.getvalue())


def _cell_inches(sheet: Sheet) -> float:
    return min(_CELL_INCHES, (_INCHES - 1.5) / max(len(tiles) for _, tiles in sheet.rows))


def _draw_sheet(axes: "Axes", sheet: Sheet) -> None:
    """Draw a sheet's tiles and their drags on axes in which each cell is one unit wide and high."""
    for down, (_, tiles) in enumerate(sheet.rows):
        for across, (image, starts, ends) in enumerate(tiles):
            scale = 0.98 / max(image.size)
            small = on_white(image).convert("RGB")
            small.thumbnail((_CELL_PIXELS, _CELL_PIXELS))
            axes.imshow(small, extent=(across, across + image.width * scale, down + image.height * scale, down))
            for start, end in zip(starts * scale + (across, down), ends * scale + (across, down), strict=True):
                axes.plot(*np.transpose([start, end]), color="white", linewidth=1.2)
                axes.plot(*end, "o", color="deepskyblue" if (start == end).all() else "red", markersize=2.5)
    axes.set(xlim=(0, max(len(tiles) for _, tiles in sheet.rows)), ylim=(len(sheet.rows), 0), frame_on=False)
    axes.set_title(sheet.title)
    axes.set_xticks(np.arange(len(sheet.columns)) + 0.5, [*map(plain, sheet.columns)], fontsize=8)
    axes.set_yticks(np.arange(len(sheet.rows)) + 0.5, [plain(label) for label, _ in sheet.rows], fontsize=9)
    axes.tick_params(length=0)
