"""Turn one generated face by a drag, film it with a shaking camera, and drive another face or a photo from the film."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

import posable
from benchmarks.harness import table
from benchmarks.judges import face_judge
from benchmarks.options import MODEL, SHEET, Option

FRAMES = 16
SCENE = (480, 360)
SIDE = 288  # of the face's picture in the scene


OPTIONS = [
    MODEL,
    SHEET,
    Option("--driver", type=int, default=1, help="seed"),
    Option("--seed", type=int, default=2, help="of the driven face"),
    Option("--photo", type=Path, help="drive this portrait instead"),
]


def run(options):
    model = posable.load(options.model)
    turn = turning(posable.Editor(model, options.driver))
    film = filmed(turn)
    editor = posable.Editor(model, options.seed, photo=options.photo)
    with tempfile.TemporaryDirectory() as folder:
        editor.save_animation(path := Path(folder, "driven.webp"), drive=film)
        with Image.open(path) as animation:
            driven = [frame.convert("RGB") for frame in ImageSequence.Iterator(animation)]
    theirs, ours = (np.array([face_judge.find(each).yaw for each in frames]) for frames in (turn, driven))
    ends = (face_judge.identity(each, face_judge.find(each)) for each in (driven[0], driven[-1]))
    if options.sheet:
        rows = (np.hstack([each.resize((240, 240)) for each in frames[::5]]) for frames in (film, driven))
        Image.fromarray(np.vstack([*rows])).save(options.sheet)
    turns = [
        {"face": name, "turns": yaws[-1] - yaws[0], "jitter": np.diff(yaws, 2).std()}
        for name, yaws in (("driver", theirs), ("driven", ours))
    ]
    turns[1] |= {"correlation": np.corrcoef(theirs, ours)[0, 1], "identity": np.linalg.norm(np.subtract(*ends))}
    return f"Jitter is the deviation of yaw's second difference, in degrees.\n\n{table(turns)}"


def turning(editor):
    """Return the frames of a turn of about 30 degrees, which a drag of the nose makes."""
    start = editor.latent
    face = face_judge.find(editor.image)
    editor.drag(face_judge.gestures(face, editor.size[0])["turn"].moves)
    change = (editor.latent - start) * 30 / abs(face_judge.find(editor.image).yaw - face.yaw)
    frames = []
    for part in (1 - np.cos(np.linspace(0, np.pi, FRAMES))) / 2:
        editor.open_latent(start + part * change)
        frames.append(editor.image.resize((SIDE, SIDE), reducing_gap=2))
    return frames


def filmed(frames):
    """Place the frames in a larger scene, with drift, shake and noise."""
    random = np.random.default_rng(0)
    film = []
    for number, frame in enumerate(frames):
        scene = Image.new("RGB", SCENE, (90, 100, 110))
        scene.paste(frame, tuple(random.integers(-2, 3, 2) + np.array([110 - 2 * number, 36])))
        noisy = np.asarray(scene) + random.normal(0, 4, (*SCENE[::-1], 3))
        film.append(Image.fromarray(noisy.clip(0, 255).astype(np.uint8)))
    return film
