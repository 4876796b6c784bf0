"""Move each of the first pose sliders of a generator of faces, and measure what it does with the face judge."""

import numpy as np

import posable
from benchmarks.harness import table
from benchmarks.judges import face_judge
from benchmarks.options import CASES, MODEL, Option

MEASURES = ("yaw", "pitch", "mouth_width")


OPTIONS = [
    MODEL,
    CASES.default(12),
    Option("--sliders", type=int, default=8),
    Option("--units", type=float, default=1.5),
]


def run(options):
    model = posable.load(options.model)
    changes = np.array([seed_changes(model, seed, options.sliders, options.units) for seed in range(options.cases)])
    rows = [
        {"slider": f"pose {index}"} | dict(zip((*MEASURES, "identity"), row, strict=True))
        for index, row in enumerate(changes.mean(0))
    ]
    return f"The mean change over {options.units} units, centred on each seed's own value.\n\n{table(rows)}"


def seed_changes(model, seed, count, units):
    """Return, for each slider, the change of each measure between two settings, and their identity distance."""
    editor = posable.Editor(model, seed)
    rows = []
    for slider in [each for each in editor.sliders if each.ends is None][:count]:
        value = editor.slider_values[slider.name]
        ends = []
        for setting in (value - units / 2, value + units / 2):
            editor.set_slider(slider.name, setting)
            face = face_judge.find(image := editor.image)
            ends.append((np.array([getattr(face, name) for name in MEASURES]), face_judge.identity(image, face)))
            editor.undo()
        (low, low_identity), (high, high_identity) = ends
        rows.append([*(high - low), np.linalg.norm(high_identity - low_identity)])
    return rows
