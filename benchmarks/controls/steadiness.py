"""Animate a turn of generated faces with and without steadying, and measure what changes outside the face."""

import time

import numpy as np

import posable
from benchmarks.harness import table
from benchmarks.judges import face_judge
from benchmarks.options import CASES, FIRST_SEED, MODEL, Option
from posable.animate.timeline import drawn_frames

OPTIONS = [MODEL, CASES.default(10), FIRST_SEED, Option("--degrees", type=float, default=18)]


def run(options):
    model = posable.load(options.model)
    scores = {False: [], True: []}
    for seed in range(options.first_seed, options.first_seed + options.cases):
        editor = posable.Editor(model, seed)
        before = editor.image
        nose = face_judge.gestures(face_judge.find(before), before.width)["turn"]
        editor.rotate(yaw=-np.copysign(options.degrees, editor.angles.yaw))
        for steady, rows in scores.items():
            frames = drawn_frames(model.generator, editor.session.history.steps, steady=steady)
            next(frames)
            began = time.process_time()
            after = next(frames)
            rows.append({"seconds": time.process_time() - began} | face_judge.score(before, after, nose))
    names = "yaw", "identity", "elsewhere", "seconds"
    return table(
        [
            {"steady": steady} | {name: np.mean([row[name] for row in rows]) for name in names}
            for steady, rows in scores.items()
        ]
    )
