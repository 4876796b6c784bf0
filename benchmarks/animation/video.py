"""Apply a named control to real clips, and measure the flicker, the smile and the time.

Flicker is the mean change between frames, outside the mouth, over the same in the clip itself. It is taken over the
whole frame, and within the face's outline alone.
"""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import posable
from benchmarks.harness import table
from benchmarks.judges import face_judge
from benchmarks.options import MODEL, SHEETS, Option
from posable.animate.footage import open_clip

MOUTH = [*face_judge.MOUTH_CORNERS, face_judge.UPPER_LIP, face_judge.LOWER_LIP]
MOUTH_MARGIN = 0.15  # of the distance between the eyes' outer corners
SHOWN = 8

OPTIONS = [
    MODEL,
    SHEETS,
    Option("--clips", type=Path, nargs="+").required(),
    Option("--control", default="Smile"),
]


def run(options):
    editor = posable.Editor(posable.load(options.model), seed=2)
    editor.set_slider(options.control, 1)
    rows = []
    for clip in options.clips:
        with tempfile.TemporaryDirectory() as folder:
            began = time.process_time()
            (result,) = posable.apply(editor, clip, folder)
            seconds = time.process_time() - began
            before, after = ([shot.pixels() for shot in open_clip(path).shots()] for path in (clip, result.output))
        rows.append({"clip": clip.stem, **measures(before, after), "seconds a frame": seconds / len(after)})
        if options.sheets:
            shown = np.linspace(0, len(after) - 1, SHOWN).round().astype(int)
            lines = [np.hstack([frames[index] for index in shown]) for frames in (before, after)]
            Image.fromarray(np.vstack(lines)).save(options.sheets / f"{clip.stem}.png")
    return table(rows)


def measures(before, after):
    old, new = ([face_judge.find(Image.fromarray(frame)) for frame in frames] for frames in (before, after))
    changes = []
    for first, second in pairwise(range(len(before))):
        faces = [each[index] for each in (old, new) for index in (first, second)]
        if all(faces):
            face, mouth = areas(faces, before[0].shape[:2])
            steps = [cv2.absdiff(frames[first], frames[second]) for frames in (before, after)]
            changes.append([[step[area].mean() for area in (~mouth, face & ~mouth)] for step in steps])
    own, edited = np.mean(changes, 0)
    widening = np.mean([b.mouth_width / a.mouth_width - 1 for a, b in zip(old, new, strict=True) if a and b])
    flicker = dict(zip(("flicker", "flicker in the face"), edited / own, strict=True))
    return {"frames": len(after), **flicker, "mouth wider by": f"{widening:.0%}"}


def areas(faces, shape):
    """Return where any of these faces is, and where its mouth is."""

    def hull(landmarks):
        points = np.vstack([face.points[landmarks, :2] for face in faces]).astype(np.int32)
        return cv2.fillConvexPoly(np.zeros(shape, np.uint8), cv2.convexHull(points), 1)

    margin = MOUTH_MARGIN * np.linalg.norm(np.subtract(*faces[0].points[face_judge.EYE_CORNERS]))
    return hull(slice(None)) > 0, cv2.distanceTransform(1 - hull(MOUTH), cv2.DIST_L2, 3) <= margin
