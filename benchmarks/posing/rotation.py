"""Rotate faces by given degrees, and measure by the face mesh how far they really turn."""

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import table
from benchmarks.judges import face_judge
from benchmarks.options import CASES, FIRST_SEED, MODEL, SHEET
from benchmarks.posing.faces import TILE, sheet

ASKED = {"yaw": 20, "pitch": 10, "roll": 15}


def angles_of(face):
    return np.array([face.yaw, -face.pitch, face.roll])


OPTIONS = [MODEL, CASES, FIRST_SEED, SHEET]


def run(options):
    model = posable.load(options.model)
    rows = {name: [] for name in ASKED}
    tiles = []
    for seed in range(options.first_seed, options.first_seed + options.cases):
        editor = posable.Editor(model, seed)
        before = editor.image
        old = face_judge.find(before)
        who = face_judge.identity(before, old)
        for axis, (name, degrees) in enumerate(ASKED.items()):
            side = -1 if editor.angles[axis] > 0 else 1  # towards the front, and past it
            editor.rotate(**{name: side * degrees})
            after = editor.image
            editor.undo()
            new = face_judge.find(after)
            change = side * (angles_of(new) - angles_of(old))
            elsewhere = np.abs(np.delete(change, axis)).max()
            distance = np.linalg.norm(face_judge.identity(after, new) - who)
            rows[name].append([change[axis], abs(change[axis] - degrees), elsewhere, distance])
            tiles.append([each.resize((TILE, TILE), Image.LANCZOS) for each in (before, after)])
    if options.sheet:
        sheet(tiles, across=9).save(options.sheet)
    columns = "turned", "off by", "on the other axes", "identity"
    return table(
        {"asked": f"{name} {ASKED[name]}"} | dict(zip(columns, np.mean(results, axis=0), strict=True))
        for name, results in rows.items()
    )
