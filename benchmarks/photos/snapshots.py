"""Turn, nod, smile and close the eyes of the people in everyday photos, and score each face, cut out upright."""

import json
import time
import warnings
from collections import defaultdict

import cv2
import numpy as np
from PIL import Image

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import face_judge
from benchmarks.options import DATASETS, MODEL, SHEETS, Option

SIDE = 384  # of a face that is cut out, which spans 2.8 times the distance across its eyes
LEAST_EYE_SPAN = 30  # pixels
TURN = 15  # degrees
NOD = 10

OPTIONS = [
    MODEL,
    DATASETS,
    SHEETS,
    Option("--set", default="snapshots/people", help="a folder of photos, whose faces.json has a box for each face"),
]


class Cutout:
    """One face of a photo, upright and at one size."""

    def __init__(self, photo, box):
        points = face_judge.find(photo.crop(box)).points[:, :2] + box[:2]
        across, down = np.diff(points[face_judge.EYE_CORNERS], axis=0)[0]
        self.eye_span = np.hypot(across, down)
        self._linear = 2.8 / SIDE * np.array([[across, -down], [down, across]])
        self.centre = points.mean(0)

    def in_photo(self, point):
        return tuple(self.centre + self._linear @ np.subtract(point, SIDE / 2))

    def of(self, photo, spread=1):
        """Cut the face out. `spread` takes in that many times as much."""
        linear = spread * self._linear
        matrix = np.c_[linear, self.centre - linear.sum(1) * SIDE / 2]
        return photo.convert("RGB").transform((SIDE, SIDE), Image.AFFINE, matrix.ravel(), Image.BICUBIC)

    def surroundings(self, before, after):
        """Return the mean change, of 255, in a ring outside the oval that holds most heads."""
        pixels = np.dstack(np.meshgrid(np.arange(before.width), np.arange(before.height)))
        places = (pixels - self.centre) @ np.linalg.inv(self._linear).T / SIDE
        radii = np.linalg.norm((places - (0, -0.12)) / (0.42, 0.52), axis=2)
        change = cv2.absdiff(*(np.asarray(each.convert("RGB")) for each in (before, after)))
        return change[(radii > 1) & (radii < 1.5)].mean()


def run(options):
    model = posable.load(options.model)
    folder = dataset(options.datasets, options.set)
    scores = defaultdict(list)
    tiles = defaultdict(list)
    for name, record in json.loads((folder / "faces.json").read_text()).items():
        photo = posable.read_image(folder / name)
        cutouts = [each for box in record["faces"] if (each := Cutout(photo, box)).eye_span >= LEAST_EYE_SPAN]
        editor = posable.Editor(model, photo=photo) if cutouts else None
        for cutout in cutouts:
            editor.select(tuple(cutout.centre))
            for edit, row, after in edits(editor, cutout):
                scores[edit].append(row)
                tiles[edit].append(np.vstack([cutout.of(each, 1.2) for each in (photo, after)]))
    if options.sheets:
        options.sheets.mkdir(parents=True, exist_ok=True)
        for edit, pairs in tiles.items():
            pairs += [0 * pairs[0]] * (-len(pairs) % 5)
            rows = [np.hstack(pairs[start : start + 5]) for start in range(0, len(pairs), 5)]
            Image.fromarray(np.vstack(rows)).save(options.sheets / f"snapshots-{edit}.png")
    return table(
        {"edit": edit, "faces": len(rows)} | {key: np.mean([row[key] for row in rows]) for key in rows[0]}
        for edit, rows in scores.items()
    )


def edits(editor, cutout):
    """Yield the name, the scores and the result of each edit. A head turns towards the front."""
    before = editor.image
    face = face_judge.find(cutout.of(before))
    gestures = face_judge.gestures(face, SIDE)

    def drag(name):
        moves = [tuple(map(cutout.in_photo, move)) for move in gestures[name].moves]
        editor.drag(moves, [*map(cutout.in_photo, gestures[name].pins)])

    actions = {
        "turn": lambda: editor.rotate(yaw=-np.copysign(TURN, face.yaw)),
        "nod": lambda: editor.rotate(pitch=NOD),
        "smile": lambda: drag("smile"),
        "blink": lambda: drag("blink"),
        "shut": lambda: editor.set_slider("Blink", 1),
    }
    for name, action in actions.items():
        if name == "smile" and name not in gestures:
            continue
        began = time.process_time()
        with warnings.catch_warnings(record=True) as said:
            action()
        after = editor.image
        row = {"seconds": time.process_time() - began, "stopped_short": len(said)}
        editor.undo()
        score = face_judge.score(cutout.of(before), cutout.of(after), gestures.get(name, gestures["blink"]))
        particular = {
            "turn": {"degrees": score["yaw"], "off_by": abs(score["yaw"] - TURN)},
            "nod": {"degrees": score["pitch"], "off_by": abs(score["pitch"] - NOD)},
            "smile": {"landed": score["landed"]},
        }.get(name, {"eyes_open": (score["left_eye"] + score["right_eye"]) / 2})
        common = {"identity": score["identity"], "surroundings": cutout.surroundings(before, after)}
        yield name, particular | common | row, after
