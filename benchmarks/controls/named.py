"""Set each named control of a generator of faces to the ends of its range, and score the results with the face judge.

Sizes are in spans of the eyes, and each eye is a fraction of how open it was. The head's angles are absolute changes.
"""

import time
from collections import defaultdict

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import face_judge
from benchmarks.options import CASES, DATASETS, FIRST_SEED, MODEL, SHEET, Option

OPTIONS = [MODEL, CASES, FIRST_SEED, SHEET, DATASETS, Option("--portraits", action="store_true", help="pose photos")]
DEGREES = {"yaw": 20, "pitch": 10, "roll": 15}
TILE = 160


def run(options):
    model = posable.load(options.model)
    controls = posable.Editor(model).session.controls
    began = time.process_time()
    for control in controls:
        _ = control.direction
    solving = time.process_time() - began
    scores = defaultdict(list)
    rows = []
    for editor in editors(model, options):
        before = editor.image
        pictures = dict(posed(editor, controls))
        first = measured(before)
        for name, picture in pictures.items():
            scores[name].append(changes(first, measured(picture)))
        box = np.percentile(first[0].points[:, :2], [0, 100], axis=0)
        box = (box.mean(0) + np.outer([-0.55, 0.55], [1, 1]) * np.ptp(box, axis=0).max()).ravel().tolist()
        rows.append([each.crop(box).resize((TILE, TILE), Image.LANCZOS) for each in (before, *pictures.values())])
    if options.sheet:
        Image.fromarray(np.vstack([np.hstack(row) for row in rows])).save(options.sheet)
    means = [
        {"control": name} | {key: np.mean([case[key] for case in cases]) for key in cases[0]}
        for name, cases in scores.items()
    ]
    return f"Solving the controls, unless they were cached, took {solving:.0f} s of processor time.\n\n{table(means)}"


def editors(model, options):
    cases = slice(options.first_seed, options.first_seed + options.cases)
    if options.portraits:
        return (
            posable.Editor(model, photo=path)
            for path in sorted(dataset(options.datasets, "portraits").iterdir())[cases]
        )
    return (posable.Editor(model, seed) for seed in range(cases.start, cases.stop))


def posed(editor, controls):
    """Yield a name and a picture for each end of each control, and for each angle, turned towards the other side."""
    for control in controls:
        for end in filter(None, control.ends[::-1]):
            editor.set_slider(control.name, end)
            yield f"{control.name} {end:g}", editor.image
            editor.undo()
    for angle, degrees in DEGREES.items():
        editor.rotate(**{angle: -np.copysign(degrees, getattr(editor.angles, angle))})
        yield f"{angle} {degrees}", editor.image
        editor.undo()


def measured(picture):
    face = face_judge.find(picture)
    return face, face_judge.identity(picture, face)


def changes(before, after):
    (old, old_identity), (new, new_identity) = before, after
    left_eye, right_eye = new.each_eye_open / old.each_eye_open
    return {
        "identity": np.linalg.norm(new_identity - old_identity),
        "mouth_open": new.mouth_open - old.mouth_open,
        "mouth_width": new.mouth_width - old.mouth_width,
        "left_eye": left_eye,
        "right_eye": right_eye,
        "yaw": abs(new.yaw - old.yaw),
        "pitch": abs(new.pitch - old.pitch),
    }
