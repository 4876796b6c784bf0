"""The callback that writes `report.html`: a run's warnings, sheets, spectrum and curves on one page, with no script."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from html import escape

from posable.core.generator import KINDS, Generator
from posable.training.callbacks.charts import Curve, line_chart
from posable.training.callbacks.events import Event, Saved
from posable.training.callbacks.metrics import MetricsLog, Row
from posable.training.callbacks.progress import describe_save
from posable.training.run_folder import REPORT_NAME, RunFolder
from posable.training.verdict import pose_verdict

_SHEET_CAPTIONS = {
    "samples.png": "Samples. Geometry changes from row to row, and appearance from column to column.",
    "nearest.png": "Each row: a sample, then the training pictures nearest to it. A twin means that it was copied.",
    "drags.png": "The transformer. From the top: pictures, each after a random drag, and after a zoom.",
    "encodings.png": "The encoder: generated pictures above, and what is drawn for its answers below.",
}
_MEANINGS = {
    "distance": "from real ones; lower is better",
    "variety": "1 is that of the training pictures",
    "pose_motion": "1: a new pose moves things as far as a new picture",
    "look_motion": "lower is better",
    "held_out_error": "lower is better",
    "real_sign": "near 1: pictures learned by heart",
    "augmentation": "the probability of each change",
}
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 80rem; margin: 2rem auto; padding: 0 1rem }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); gap: 1rem }
figure { margin: 0 0 1rem } img { display: block; width: 100% } small { opacity: .7 }
li { white-space: pre-line; border-left: 4px solid #f59e0b; padding-left: .6rem; margin: .5rem 0; list-style: none }
"""


class ReportWriter:
    """Rewrites the report after each save, from the log of all stages and the generator that is being saved."""

    def __init__(self, folder: RunFolder, log: MetricsLog, generator: Callable[[], Generator]) -> None:
        self._folder = folder
        self._log = log
        self._generator = generator

    def __call__(self, event: Event) -> None:
        if isinstance(event, Saved):
            page = self._page(f"The {event.stage}: {describe_save(event)}")
            self._folder.ledger.write(self._folder.path / REPORT_NAME, page.encode(errors="replace"))

    def _page(self, status: str) -> str:
        rows = self._log.rows
        first_rows = {(row["stage"], row["note"]): row for row in reversed(rows) if "note" in row}  # each warning once
        shown = (row for row in rows if first_rows.get((row["stage"], row.get("note"))) is row)
        notes = [escape(f"{row['stage']}, step {row['step']}: {row['note']}") for row in shown]
        verdict = next(filter(None, map(pose_verdict, reversed(rows))), None)
        title = escape(self._folder.path.resolve().name)
        parts = [
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
            f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1><p>{escape(status)}</p>",
            f"<p>{escape(verdict.text)}</p>" if verdict and not verdict.is_warning else "",
            f"<h2>Warnings</h2><ul>{''.join(f'<li>{note}</li>' for note in notes)}</ul>" if notes else "",
            *(
                f'<figure><img src="{name}" alt="{name}"><figcaption>{caption}</figcaption></figure>'
                for name, caption in _SHEET_CAPTIONS.items()
                if (self._folder.path / name).exists()
            ),
            _section("Spectrum: the variance along each axis, largest first", _spectrum(self._generator())),
            *(_section(f"The {stage}, by step", curves) for stage, curves in _curves(rows).items()),
        ]
        return "\n".join(parts)


def _spectrum(generator: Generator) -> dict[str, Curve]:
    """Return the eigenvalues of each kind of direction by rank, as in figure 9 of the LC-GAN paper."""
    return {kind: dict(enumerate(generator.spectrum(kind).tolist(), 1)) for kind in KINDS}


def _curves(rows: Sequence[Row]) -> Mapping[str, Mapping[str, Curve]]:
    """Return each logged figure by stage, then by name, then by step."""
    stages: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        for name in sorted(row.keys() - {"stage", "step", "seconds", "note"}):
            stages[row["stage"]][name][row["step"]] = row[name]
    return stages


def _section(heading: str, curves: Mapping[str, Curve]) -> str:
    figures = (
        f"<figure><figcaption>{escape(name)} <small>{_MEANINGS.get(name, '')}</small></figcaption>"
        f'<img alt="{escape(name)}, last {[*curves[name].values()][-1]:.3g}" src="{line_chart(curves[name])}"></figure>'
        for name in sorted(curves, key=lambda name: name not in _MEANINGS)
    )
    return f"<h2>{escape(heading)}</h2><section>{''.join(figures)}</section>"
