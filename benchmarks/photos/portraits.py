"""Open real portraits with a generator of faces, turn them and make them smile, and score them with the face judge."""

import time
from collections import defaultdict

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import face_judge
from benchmarks.options import CASES, DATASETS, MODEL, SHEETS, Option
from benchmarks.posing.faces import TILE, mean_scores, sheet
from posable.pose.space import measure_pose_space

EYE_SPAN = 0.36  # between the outer corners of a generated face's eyes, as a fraction of the picture's width


OPTIONS = [
    MODEL,
    DATASETS,
    CASES.default(12),
    SHEETS,
    Option("--first", type=int, default=0, help="skip this many portraits"),
]


def run(options):
    model = posable.load(options.model)
    list(measure_pose_space(model.generator))
    scores = defaultdict(list)
    tiles = defaultdict(list)
    fitting = []
    for path in sorted(dataset(options.datasets, "portraits").iterdir())[options.first :][: options.cases]:
        began = time.process_time()
        editor = posable.Editor(model, photo=path)
        before = editor.image
        fitting.append(time.process_time() - began)
        for name, gesture in scaled_gestures(before).items():
            began = time.process_time()
            editor.drag(gesture.moves, gesture.pins)
            after = editor.image
            seconds = time.process_time() - began
            editor.undo()
            scores[name, "auto"].append(face_judge.score(before, after, gesture) | {"seconds": seconds})
            tiles[name].append([image.resize((TILE, TILE), Image.LANCZOS) for image in (before, after)])
    if options.sheets:
        options.sheets.mkdir(parents=True, exist_ok=True)
        for name, pairs in tiles.items():
            sheet(pairs).save(options.sheets / f"portraits-{name}.png")
    opening = f"Opening took {fitting[0]:.0f} s of processor time at first, then {np.median(fitting):.0f}."
    return f"{opening}\n\n{table(mean_scores(scores))}"


def scaled_gestures(photo):
    """Return the turn and the smile, as large beside this face as they are beside a generated one."""
    face = face_judge.find(photo)
    span = np.linalg.norm(np.subtract(*face.points[face_judge.EYE_CORNERS]))
    gestures = face_judge.gestures(face, span / EYE_SPAN)
    return {name: gestures[name] for name in ("turn", "smile") if name in gestures}
