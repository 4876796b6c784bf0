"""`report.html`: a run's notes, sheets, spectrum and curves on one page, with no script and nothing from elsewhere."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np

from posable.core.files import replacing
from posable.core.generator import KINDS, Generator
from posable.models.generators.lcgan.generator import LCGAN
from posable.training.log import Row

REPORT_NAME = "report.html"

SHEETS = {
    "samples.png": "Samples. Geometry changes from row to row, and appearance from column to column.",
    "nearest.png": "Each row: a sample, then the training pictures nearest to it. A twin means that it was copied.",
    "drags.png": "The transformer. From the top: pictures, each after a random drag, and after a zoom.",
    "encodings.png": "The encoder: generated pictures above, and what is drawn for its answers below.",
}
_MEANINGS = {
    "distance": "from real ones; lower is better",
    "variety": "1 is that of the training pictures",
    "held_out_error": "lower is better",
    "real_sign": "near 1: pictures learned by heart",
    "augmentation": "the probability of each change",
}
_MOST_POINTS = 200
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); gap: 1rem }
figure { margin: 0 0 1rem } img { max-width: 100% } small { opacity: .7 }
text { fill: currentColor; font-size: 10px } .end { text-anchor: end }
path { fill: none; stroke: #8888 }
polyline { fill: none; stroke: #3b82f6; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round }
li { white-space: pre-line; border-left: 4px solid #f59e0b; padding-left: .6rem; margin: .5rem 0; list-style: none }
"""


def write_report(folder: Path, status: str, rows: Sequence[Row], generator: Generator) -> None:
    notes = (escape(f"{row['stage']}, step {row['step']}: {row['note']}") for row in rows if "note" in row)
    sheets = (name for name in SHEETS if (folder / name).exists())
    title = escape(folder.resolve().name)
    page = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1><p>{escape(status)}</p>",
        f"<ul>{''.join(f'<li>{note}</li>' for note in notes)}</ul>",
        *(
            f'<figure><img src="{name}" alt="{name}"><figcaption>{SHEETS[name]}</figcaption></figure>'
            for name in sheets
        ),
        _section("Spectrum: the variance along each axis, largest first", spectrum(generator)),
        *(_section(f"The {stage}, by step", curves) for stage, curves in _curves(rows).items()),
    ]
    with replacing(folder / REPORT_NAME) as file:
        file.write("\n".join(page).encode(errors="replace"))


def spectrum(generator: Generator) -> dict[str, dict[int, float]]:
    """An LC-GAN's learned eigenvalues (its paper's figure 9). For another family, those of w."""
    if isinstance(generator, LCGAN):
        lengths = dict(zip(KINDS, (generator.geometry.lengths, generator.appearance.lengths), strict=True))
    else:
        lengths = {kind: generator.latent_stats(kind).axes.norm(dim=1) for kind in KINDS}
    return {kind: dict(enumerate(sorted(each.square().tolist(), reverse=True), 1)) for kind, each in lengths.items()}


def _curves(rows: Sequence[Row]) -> dict[str, dict[str, dict[int, float]]]:
    stages: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        for name in sorted(row.keys() - {"stage", "step", "seconds", "note"}):
            stages[row["stage"]][name][row["step"]] = row[name]
    return stages


def _section(heading: str, curves: Mapping[str, Mapping[int, float]]) -> str:
    explained_first = sorted(curves, key=lambda name: name not in _MEANINGS)
    return f"<h2>{escape(heading)}</h2><section>{''.join(_chart(n, curves[n]) for n in explained_first)}</section>"


def _chart(name: str, curve: Mapping[int, float]) -> str:
    points = np.array(list(curve.items()), float)
    if len(points) > _MOST_POINTS:
        points = np.stack([run.mean(0) for run in np.array_split(points, _MOST_POINTS)])
    low, high = points.min(0), points.max(0)
    placed = (points - low) / np.maximum(high - low, 1e-12) * (260, -120) + (55, 130)
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in [placed[0], *placed])  # so that a lone point shows
    return (
        f"<figure><figcaption>{escape(name)} <small>{_MEANINGS.get(name, '')}</small></figcaption>"
        f'<svg viewBox="0 0 320 150" role="img" aria-label="{escape(name)}, last {points[-1, 1]:.3g}">'
        f'<path d="M55 10V130H315"/><polyline points="{line}"/>'
        f'<text x="50" y="14" class="end">{high[1]:.3g}</text><text x="50" y="132" class="end">{low[1]:.3g}</text>'
        f'<text x="55" y="145">{low[0]:,.0f}</text><text x="315" y="145" class="end">{high[0]:,.0f}</text>'
        "</svg></figure>"
    )
