"""Make a slider from neutral and smiling London photos on a generator of faces, and judge it on generated faces."""

import zipfile
from itertools import count

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import face_judge
from benchmarks.options import CASES, DATASETS, MODEL, Option
from posable.edit.examples import fit_slider

OPTIONS = [
    MODEL,
    DATASETS,
    CASES.default(12),
    Option("--examples", type=int, default=20, help="people"),
    Option("--first-person", type=int, default=20),
]


def run(options):
    model = posable.load(options.model)
    with zipfile.ZipFile(dataset(options.datasets, "heads-256.zip")) as heads:
        views = (sorted(n for n in heads.namelist() if n.startswith(f"{k}_front/")) for k in ("neutral", "smiling"))
        chosen = (names[options.first_person :][: options.examples] for names in views)
        *_, last = fit_slider(model, "Smile", *([Image.open(heads.open(n)) for n in names] for names in chosen))
    kind = last.finished.kind
    direction = last.finished.direction
    editor = posable.Editor(model)
    rows = []
    for seed in count(10):
        editor.new_picture(seed)
        start = editor.latent
        if (face := face_judge.find(editor.image)) is None or face.mouth_width >= 0.62:
            continue
        identity = face_judge.identity(editor.image, face)
        for units in (1, 2):
            editor.open_latent(start + units * direction)
            after = face_judge.find(editor.image)
            distance = np.linalg.norm(face_judge.identity(editor.image, after) - identity)
            rows.append((after.mouth_width - face.mouth_width, distance))
        if len(rows) == 2 * options.cases:
            break
    means = []
    for units in (1, 2):
        wider, distances = np.array(rows[units - 1 :: 2]).T
        good = ((wider >= 0.05) & (distances <= 0.35)).sum()
        means.append(
            {
                "units": units,
                "mouth wider by": wider.mean(),
                "identity": distances.mean(),
                "faces at 0.05 and 0.35 or better": f"{good} of {options.cases}",
            }
        )
    return f"A {kind} slider, on the first seeds from 10 that do not smile yet.\n\n{table(means)}"
