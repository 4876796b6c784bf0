"""Draws new looks on whole photos, to be judged by eye, and measures what they change beside the subject."""

import warnings
from pathlib import Path

import numpy as np

import posable
from benchmarks.harness import table
from benchmarks.options import FIRST_SEED, MODEL, SHEETS, Option
from posable.core.pictures import sheet
from posable.core.sizes import fitted_size

OPTIONS = [
    MODEL,
    FIRST_SEED,
    SHEETS,
    Option("--photos", type=Path, nargs="+", required=True),
    Option("--looks", type=int, default=3, help="for each photo"),
]


def run(options):
    model = posable.load(options.model)
    rows = []
    for number, file in enumerate(options.photos):
        with warnings.catch_warnings(action="ignore", category=posable.PoorFitWarning):
            editor = posable.Editor(model, photo=file)
        images, is_subject = [editor.image], np.asarray(editor.subject) > 127
        for look in range(options.looks):
            editor.new_look(options.first_seed + number * options.looks + look)
            images.append(editor.image)
        pixels = np.array(images, np.float32)
        changes = np.abs(pixels[1:] - pixels[0]).mean((0, 3))
        rows.append({"photo": file.name, "inside": changes[is_subject].mean(), "outside": changes[~is_subject].mean()})
        if options.sheets:
            options.sheets.mkdir(parents=True, exist_ok=True)
            shown = [image.resize(fitted_size(image.size, 640)) for image in images]
            sheet(shown, len(shown)).save(options.sheets / f"{file.stem}.png")
    return table(rows)
