"""Make each standard gesture on a generator of faces, and score the results with the face judge."""

import time
from collections import defaultdict
from itertools import count

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import table
from benchmarks.judges import face_judge
from benchmarks.options import CASES, FIRST_SEED, MODEL, SHEETS, Option
from posable.core.pictures import to_images
from posable.evaluate.draggan import DragGAN
from posable.pose.space import pose_space

GESTURES = ("turn", "nod", "smile", "open", "blink", "lid", "brow", "chin", "jaw", "tilt", "shift", "zoom")
COLUMNS = ("landed", "removed", "identity", "yaw", "mouth_open", "left_eye", "right_eye", "elsewhere", "seconds")
TILE = 192


OPTIONS = [
    MODEL,
    CASES,
    FIRST_SEED,
    SHEETS,
    Option("--gestures", nargs="+", choices=GESTURES, default=GESTURES),
    Option("--methods", nargs="+", choices=("auto", "solver", "transformer", "draggan"), default=["auto"]),
    Option("--draggan-lr", type=float, default=0.005),
    Option("--draggan-features", type=int, default=64),
    Option("--draggan-steps", type=int, default=100),
]


def run(options):
    model = posable.load(options.model)
    pose_space(model.generator)  # so that no drag's time includes measuring it
    draggan = DragGAN(options.draggan_lr, options.draggan_features, options.draggan_steps)
    scores = defaultdict(list)
    tiles = defaultdict(list)
    for editor, name, gesture in cases(model, options.gestures, options.first_seed, options.cases):
        before = editor.image
        for method in options.methods:
            began = time.process_time()
            after = by_draggan(editor, gesture, draggan) if method == "draggan" else by_editor(editor, gesture, method)
            seconds = time.process_time() - began
            scores[name, method].append(face_judge.score(before, after, gesture) | {"seconds": seconds})
            tiles[name, method].append([image.resize((TILE, TILE), Image.LANCZOS) for image in (before, after)])
    if options.sheets:
        options.sheets.mkdir(parents=True, exist_ok=True)
        for (name, method), pairs in tiles.items():
            sheet(pairs).save(options.sheets / f"{name}-{method}.png")
    in_order = {key: scores[key] for key in sorted(scores, key=lambda key: GESTURES.index(key[0]))}
    return f"Seconds are processor time, the full picture included.\n\n{table(mean_scores(in_order))}"


def cases(model, names, first_seed, wanted):
    """Yield an editor, a gesture's name and the gesture, for the first `wanted` seeds that allow each gesture."""
    left = dict.fromkeys(names, wanted)
    for seed in count(first_seed):
        if not any(left.values()):
            return
        editor = posable.Editor(model, seed)
        face = face_judge.find(editor.image)
        for name, gesture in (face_judge.gestures(face, model.size[0]) if face else {}).items():
            if left.get(name):
                left[name] -= 1
                yield editor, name, gesture


def by_editor(editor, gesture, method):
    editor.drag(np.clip(gesture.moves, 0, editor.size), gesture.pins, method)  # a chin can be at the very edge
    after = editor.image
    editor.undo()
    return after


def by_draggan(editor, gesture, draggan):
    """Return DragGAN's picture. A pin is a point whose target is its own place."""
    pairs = np.array([*gesture.moves, *((pin, pin) for pin in gesture.pins)]) / max(editor.size)
    latent, _ = draggan.drag(editor.model.generator, editor.latent, pairs[:, 0], pairs[:, 1])
    return to_images(editor.model.synthesize(latent))[0]


def mean_scores(scores):
    """Return a row for each (gesture, method), with the mean of each column."""
    return [
        {"gesture": name, "method": method, "cases": len(rows)}
        | {column: np.mean([row[column] for row in rows]) for column in COLUMNS}
        for (name, method), rows in scores.items()
    ]


def sheet(pairs, across=10):
    result = Image.new("RGB", (TILE * min(across, len(pairs)), 2 * TILE * -(-len(pairs) // across)))
    for index, pair in enumerate(pairs):
        row, column = divmod(index, across)
        for half, tile in enumerate(pair):
            result.paste(tile, (column * TILE, (2 * row + half) * TILE))
    return result
