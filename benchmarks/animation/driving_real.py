"""Drive a generated face from real footage: London people's views from three sides, or a video."""

import io
import zipfile

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import face_judge
from benchmarks.options import DATASETS, MODEL, SHEET, Option
from posable.animate.driving.animation import DrivenAnimation
from posable.animate.driving.footage import open_footage
from posable.animate.timing import FRAME_RATE, MAX_SECONDS

VIEWS = "neutral_front", "neutral_left_3quarter", "neutral_front", "neutral_right_3quarter"
FRAMES_PER_VIEW = 5


OPTIONS = [
    MODEL,
    DATASETS,
    SHEET,
    Option("--people", type=int, default=3),
    Option("--first-person", type=int, default=30),
    Option("--video", help="follow this instead"),
    Option("--box", type=int, nargs=4, help="around the video's face, for the judge alone"),
    Option("--seed", type=int, default=2, help="of the driven face"),
]


def run(options):
    editor = posable.Editor(posable.load(options.model), options.seed)
    scores = []
    rows = []
    for footage in all_footage(options):
        animation = DrivenAnimation(editor.model, editor.session.edit, footage)
        for _ in animation.track():
            pass
        driven = [frame.reduce(4) for frame in animation.frames()]
        driver = [Image.fromarray(photo.pixels).crop(options.box) for photo in footage.frames()]
        moments = (footage.times * FRAME_RATE).round().astype(int)
        scores.append(judged(driver, [driven[moment] for moment in moments], animation.warnings))
        shown = np.linspace(0, len(driver) - 1, 4).round().astype(int)
        pictures = [*(driver[each] for each in shown), *(driven[moments[each]] for each in shown)]
        rows.append(np.hstack([picture.resize((160, 160)) for picture in pictures]))
    if options.sheet:
        Image.fromarray(np.vstack(rows)).save(options.sheet)
    return table(scores)


def all_footage(options):
    if options.video:
        yield open_footage(options.video, None, MAX_SECONDS)
        return
    with zipfile.ZipFile(dataset(options.datasets, "heads-256.zip")) as heads:
        people = sorted({name.partition("/")[2] for name in heads.namelist()} - {""})
        for person in people[options.first_person :][: options.people]:
            views = [Image.open(io.BytesIO(heads.read(f"{view}/{person}"))) for view in VIEWS]
            yield open_footage(views, (FRAMES_PER_VIEW * (len(views) - 1) + 1) / FRAME_RATE, MAX_SECONDS)


def judged(driver, driven, warnings):
    faces = [[face_judge.find(picture) for picture in pictures] for pictures in (driver, driven)]
    pairs = [pair for pair in zip(*faces, strict=True) if all(pair)]
    row = {"frames judged": f"{len(pairs)} of {len(driver)}"}
    for angle in ("yaw", "pitch"):
        theirs, ours = np.array([[getattr(face, angle) for face in pair] for pair in pairs]).T
        row[f"{angle}'s correlation"] = np.corrcoef(theirs, ours)[0, 1]
        row[f"{angle}'s spans"] = f"{np.ptp(theirs):.0f} and {np.ptp(ours):.0f}"
    return row | {"warnings": " ".join(warnings)}
