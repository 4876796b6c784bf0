"""The report's line charts, drawn by matplotlib as small SVG images."""

import base64
import functools
import io
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Curve = Mapping[int, float]

_MOST_POINTS = 200
_GREY = "#808080"  # readable on a light and on a dark page
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": _GREY,
    "axes.formatter.limits": (-3, 6),
    "axes.formatter.useoffset": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "posable",  # so that the same curve gives the same bytes
    "text.usetex": False,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
}
_drawing = threading.Lock()  # matplotlib's settings and the one figure are shared by all threads


def line_chart(curve: Curve) -> str:
    """Return the chart of a curve as a data URL. A long curve is averaged down to 200 points."""
    points = np.array(list(curve.items()), float)
    if len(points) > _MOST_POINTS:
        points = np.stack([run.mean(0) for run in np.array_split(points, _MOST_POINTS)])
    return _draw(*map(tuple, points.T.tolist()))


@functools.lru_cache(maxsize=64)  # the curves of finished stages are the same at every save
def _draw(x: tuple[float, ...], y: tuple[float, ...]) -> str:
    import matplotlib

    with _drawing, matplotlib.rc_context(_STYLE):
        figure = _figure()
        (axes,) = figure.axes
        axes.lines[0].set_data(x, y)
        axes.relim()
        axes.autoscale_view()
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Creator": None, "Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


@functools.cache  # making the axes takes longer than drawing them
def _figure() -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(3.4, 1.7), frameon=False)
    axes = figure.add_axes((0.15, 0.14, 0.8, 0.76), facecolor="none")
    axes.plot([], [], color="#3b82f6", marker="o", markersize=3, markevery=[-1])  # so that a lone point shows
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    return figure
