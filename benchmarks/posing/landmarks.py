"""DragGAN's Table 1: drag a face's landmarks to those of another seed, with the pose field and without it."""

import time

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import table
from benchmarks.judges import face_judge
from benchmarks.options import CASES, FIRST_SEED, MODEL, SHEET
from benchmarks.posing.faces import TILE, sheet
from posable.core.pictures import to_images
from posable.edit.drag.goal import Goal
from posable.pose.solver import solve
from posable.pose.space import pose_space

# Of dlib's 68: the nose's tip; that with the outer corners of the eyes and the mouth's corners; and all.
LANDMARKS = {1: [30], 5: [30, 36, 45, 48, 54], 68: list(range(68))}
OTHER_SEEDS = 1_000_000


def landmarks_of(picture):
    face = face_judge.find(picture)
    return face and face_judge.dlib_landmarks(picture, face).clip(0, picture.size)


def dragged(editor, points, targets, field):
    """Return the picture after a drag. The editor has no switch for the field, so this calls its solver."""
    renderer = editor.display.renderer
    goal = Goal(points / max(editor.size), targets / max(editor.size), np.empty((0, 2)))
    start = editor.session.edit.pose_in(None)
    pose, _ = solve(pose_space(editor.model.generator), renderer, start, goal.constraints, field=field)
    return to_images(renderer.picture(pose.latent, pose.field))[0]


OPTIONS = [MODEL, CASES, FIRST_SEED, SHEET]


def run(options):
    model = posable.load(options.model)
    pose_space(model.generator)
    rows = {(count, field): [] for count in LANDMARKS for field in (True, False)}
    tiles = []
    for seed in range(options.first_seed, options.first_seed + options.cases):
        editor = posable.Editor(model, seed)
        points, targets = map(landmarks_of, (editor.image, posable.Editor(model, seed + OTHER_SEEDS).image))
        for (count, field), results in rows.items():
            chosen = LANDMARKS[count]
            began = time.process_time()
            after = dragged(editor, points[chosen], targets[chosen], field)
            seconds = time.process_time() - began
            reached = points if (found := landmarks_of(after)) is None else found
            distances = (np.linalg.norm((each - targets)[chosen], axis=1).mean() for each in (points, reached))
            results.append([*distances, seconds])
            if count == 68 and field:
                tiles.append([each.resize((TILE, TILE), Image.LANCZOS) for each in (editor.image, after)])
    means = []
    for (count, field), results in rows.items():
        before, after, seconds = np.mean(results, axis=0)
        means.append({"points": count, "field": field, "removed": 1 - after / before, "processor seconds": seconds})
    if options.sheet:
        sheet(tiles).save(options.sheet)
    return table(means)
