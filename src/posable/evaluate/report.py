"""An experiment's result: a table of estimates with standard errors, as text or JSON, and a figure."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_COLUMNS = 9  # a wider table of a few rows is turned on its side


class Estimate(NamedTuple):
    """A measured value and its standard error. It prints with two significant digits of the error."""

    value: float
    stderr: float  # NaN where there are too few samples to tell

    def __str__(self) -> str:
        if not math.isfinite(self.value):
            return "-"
        if not self.stderr > 1e-9 * abs(self.value):
            return f"{self.value:.4g}"
        places = min(max(0, 1 - math.floor(math.log10(self.stderr))), 6)
        return f"{self.value:.{places}f} ± {self.stderr:.{places}f}"


Row = dict[str, str | int | float | Estimate]


def mean_of(values: Iterable[float]) -> Estimate:
    """Return the mean and its standard error, leaving out NaNs, which mark samples that could not be measured."""
    known = np.array([value for value in values if not math.isnan(value)], float)
    stderr = known.std(ddof=1) / math.sqrt(len(known)) if len(known) > 1 else math.nan
    return Estimate(float(known.mean()) if len(known) else math.nan, float(stderr))


def means_of(samples: Sequence[Mapping[str, float]]) -> dict[str, Estimate]:
    return {name: mean_of(sample[name] for sample in samples) for name in samples[0]}


def jackknife(value: float, without_each_group: Sequence[float]) -> Estimate:
    """Attach a jackknife standard error to a statistic, given its values with each of several equal groups left out."""
    return Estimate(value, math.sqrt((len(without_each_group) - 1) * np.var(without_each_group)))


@dataclass(frozen=True)
class Report:
    """The rows of an experiment's table, and a function that draws its figure on demand."""

    rows: list[Row]
    draw: Callable[[], "Figure"]

    def flat_rows(self) -> list[dict[str, str | int | float | None]]:
        """Return the rows for JSON: an estimate `x` becomes `x` and `x_stderr`, and NaN becomes None."""
        return [
            {name: None if isinstance(cell, float) and not math.isfinite(cell) else cell for name, cell in _flat(row)}
            for row in self.rows
        ]

    def text(self) -> str:
        """Format the rows as plain text, starting a new table wherever the columns change."""
        return "\n\n".join(_table(names, list(rows)) for names, rows in groupby(self.rows, list))


def _flat(row: Row) -> Iterator[tuple[str, str | int | float]]:
    for name, cell in row.items():
        if isinstance(cell, Estimate):
            yield from ((name, cell.value), (f"{name}_stderr", cell.stderr))
        else:
            yield name, cell


def _table(names: list[str], rows: list[Row]) -> str:
    lines = [names, *([f"{c:.4g}" if isinstance(c, float) else str(c) for c in row.values()] for row in rows)]
    if len(rows) < _MAX_COLUMNS < len(names):
        lines = [list(column) for column in zip(*lines, strict=True)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
