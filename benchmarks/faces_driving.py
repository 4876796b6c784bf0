"""Turn one generated face by a drag, film it with a shaking camera, and drive another face or a photo from the film."""

import tempfile
from pathlib import Path

import face_judge
import numpy as np
from harness import machine, parser
from PIL import Image, ImageSequence

import posable

FRAMES = 16
SCENE = (480, 360)
SIDE = 288  # of the face's picture in the scene


def main():
    arguments = parser(__doc__, datasets=False)
    arguments.add_argument("--driver", type=int, default=1, help="seed")
    arguments.add_argument("--seed", type=int, default=2, help="of the driven face")
    arguments.add_argument("--photo", type=Path, help="drive this portrait instead")
    arguments.add_argument("--sheet", type=Path, help="draw the film and the result in this file")
    options = arguments.parse_args()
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
    print(f"{machine()}. Jitter is the deviation of yaw's second difference, in degrees.")
    print(f"driver: turns {theirs[-1] - theirs[0]:.1f} degrees, jitter {np.diff(theirs, 2).std():.2f}")
    print(f"driven: turns {ours[-1] - ours[0]:.1f} degrees, jitter {np.diff(ours, 2).std():.2f}")
    print(f"correlation {np.corrcoef(theirs, ours)[0, 1]:.3f}, identity {np.linalg.norm(np.subtract(*ends)):.2f}")
    if options.sheet:
        rows = (np.hstack([each.resize((240, 240)) for each in frames[::5]]) for frames in (film, driven))
        Image.fromarray(np.vstack([*rows])).save(options.sheet)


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


if __name__ == "__main__":
    main()
