"""Drive generated faces, or a photo, from real clips, and compare what the face judge reads in the two.

Each cell is the correlation with the driver, and then the driven size: the ratio of the standard deviations. posable
reads the clips with the judge's own mesh, so the mouth and the eyes are judged by dlib's landmarks as well.
"""

import time
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import table
from benchmarks.judges import face_judge
from benchmarks.options import FIRST_SEED, MODEL, SHEETS, Option
from posable.animate.driving.animation import DrivenAnimation
from posable.animate.footage import open_footage
from posable.animate.timeline import drawn_frames
from posable.animate.timing import FRAME_RATE

MEASURES = "yaw", "pitch", "roll", "mouth_open", "eyes_open", "dlib mouth", "dlib eyes"
SHOWN = 12

OPTIONS = [
    MODEL,
    FIRST_SEED,
    SHEETS,
    Option("--clips", type=Path, nargs="+").required(),
    Option("--seconds", type=float, help="of each clip; by default all"),
    Option("--frames", type=int, default=40, help="how many of each clip are drawn and judged, at even steps"),
    Option("--photo", type=Path, help="drive this, and not one seed for each clip"),
]


def run(options):
    model = posable.load(options.model)
    portrait = options.photo and posable.Editor(model, photo=options.photo)
    rows, costs = [], []
    for seed, clip in enumerate(options.clips, options.first_seed):
        editor = portrait or posable.Editor(model, seed)
        footage = open_footage(clip, options.seconds)
        animation = DrivenAnimation(editor.session, footage)
        step = max(1, animation.count // options.frames)
        driven, cost = timed_frames(editor, animation, step)
        wanted = np.arange(len(driven)) * step / FRAME_RATE * float(footage.frame_rate)
        numbers = wanted.round().astype(int).clip(max=footage.count - 1).tolist()
        shots = {number: shot.pixels() for number, shot in enumerate(footage.shots()) if number in numbers}
        box = around_face(Image.fromarray(shots[0]))
        driver = [reduced(Image.fromarray(shots[number]).crop(box)) for number in numbers]
        theirs, ours = (np.array([*map(readings, pictures)]) for pictures in (driver, driven))
        judged = np.isfinite(theirs + ours).all(1)
        rows.append(
            [
                (np.corrcoef(a, b)[0, 1], b.std() / a.std())
                for a, b in zip(*(each[judged].T for each in (theirs, ours)), strict=True)
            ]
        )
        spread = {"driver's yaw, pitch (sd)": "{:.1f}, {:.1f}".format(*theirs[judged, :2].std(0))}
        costs.append({"clip": clip.stem, "frames judged": f"{judged.sum()} of {len(judged)}"} | spread | cost)
        if options.sheets:
            shown = np.linspace(0, len(driven) - 1, SHOWN).round().astype(int)
            lines = [
                np.hstack([pictures[index].resize((192, 192)) for index in shown]) for pictures in (driver, driven)
            ]
            Image.fromarray(np.vstack(lines)).save(options.sheets / f"{clip.stem}.png")
    names = [*(clip.stem for clip in options.clips), "mean"]
    cells = (["{:.2f} at {:.2f}".format(*each) for each in row] for row in [*rows, np.mean(rows, 0)])
    figures = [{"clip": name, **dict(zip(MEASURES, row, strict=True))} for name, row in zip(names, cells, strict=True)]
    return table(figures, costs)


def timed_frames(editor, animation, step):
    """Return every so many driven frames, and the processor's time for them. The others are tracked too."""
    began = time.process_time()
    next(animation.frames())
    first = time.process_time()
    edits = [*animation.edits()]
    tracking = (time.process_time() - first) / len(edits)
    drawn = drawn_frames(editor.model.generator, islice(edits, 0, None, step), steady=True)
    frames, ours, plain = [], [], []
    for number in range(0, len(edits), step):
        ours.append(timed(lambda: frames.append(next(drawn))))
        if number // step % 8 == 0:
            plain.append(timed(lambda seed=number: posable.Editor(editor.model, seed).image))
    ratio = (tracking + np.mean(ours)) / np.median(plain)
    costs = {"first frame, s": first - began, "tracking, s": tracking, "picture, s": np.median(plain)}
    return [*map(reduced, frames)], costs | {"frame over picture": ratio}


def timed(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def around_face(frame):
    """Return a square of twice the face's size. The judge does not settle on a face that is small in its picture."""
    box = np.array([0, 0, *frame.size])
    for _ in range(2):
        points = face_judge.find(frame.crop(box.tolist())).points[:, :2] + box[:2]
        middle, side = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0).max()
        box = np.concatenate([middle - side, middle + side]).round().astype(int)
    return box.tolist()


def reduced(picture):
    picture = picture.copy()
    picture.thumbnail((384, 384))
    return picture


def readings(picture):
    if (face := face_judge.find(picture)) is None:
        return np.full(len(MEASURES), np.nan)
    points = face_judge.dlib_landmarks(picture, face)

    def gap(upper, lower):
        return np.linalg.norm(points[upper] - points[lower], axis=1).mean() / np.linalg.norm(points[45] - points[36])

    by_dlib = gap([61, 62, 63], [67, 66, 65]), gap([37, 38, 43, 44], [41, 40, 47, 46])
    return [face.yaw, face.pitch, face.roll, face.mouth_open, face.eyes_open, *by_dlib]
