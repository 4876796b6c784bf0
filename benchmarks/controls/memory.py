"""Render a short and a long sweep of a slider in each format, and compare the peaks of their memory."""

import tempfile
from pathlib import Path

import posable
from benchmarks.harness import growth, measure_posable, table
from benchmarks.options import MODEL, Option

OPTIONS = [MODEL, Option("--formats", nargs="+", default=["mp4", "webp", "gif"])]
SECONDS = 6, 60


def run(options):
    editor = posable.Editor(posable.load(options.model))
    slider = editor.sliders[0].name
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        editor.save_session(session := Path(folder, "sweep.posable"))
        command = ["render", session, "--of", slider, *(["--model", options.model] if options.model else [])]
        for suffix in options.formats:
            out = session.with_suffix(f".{suffix}")
            usages = {each: measure_posable(*command, "--out", out, "--seconds", each) for each in SECONDS}
            rows += [{"format": suffix} | row for row in growth("length", usages)]
    return table(rows)
