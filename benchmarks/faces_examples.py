"""Make a slider from neutral and smiling London photos on a generator of faces, and judge it on generated faces."""

import zipfile
from itertools import count

import face_judge
import numpy as np
from harness import dataset, machine, parser
from PIL import Image

import posable
from posable.edit.examples import fit_slider


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--examples", type=int, default=20, help="people")
    arguments.add_argument("--first-person", type=int, default=20)
    arguments.add_argument("--cases", type=int, default=12, help="the first seeds from 10 that do not smile yet")
    options = arguments.parse_args()
    model = posable.load(options.model)
    with zipfile.ZipFile(dataset(options.datasets, "heads-256.zip")) as heads:
        views = (sorted(n for n in heads.namelist() if n.startswith(f"{k}_front/")) for k in ("neutral", "smiling"))
        chosen = (names[options.first_person :][: options.examples] for names in views)
        *_, last = fit_slider(model, "Smile", *([Image.open(heads.open(n)) for n in names] for names in chosen))
    kind = last.finished.kind
    direction = last.finished.direction
    editor = posable.Editor(model)
    rows = []
    for seed in count(10):
        editor.new_picture(seed)
        start = editor.latent
        if (face := face_judge.find(editor.image)) is None or face.mouth_width >= 0.62:
            continue
        identity = face_judge.identity(editor.image, face)
        for units in (1, 2):
            editor.open_latent(start + units * direction)
            after = face_judge.find(editor.image)
            distance = np.linalg.norm(face_judge.identity(editor.image, after) - identity)
            rows.append((after.mouth_width - face.mouth_width, distance))
        if len(rows) == 2 * options.cases:
            break
    print(f"{machine()}. A {kind} slider.\n")
    print("| units | mouth wider by | identity | faces at 0.05 and 0.35 or better |\n" + "| --- " * 4 + "|")
    for units in (1, 2):
        wider, distances = np.array(rows[units - 1 :: 2]).T
        good = ((wider >= 0.05) & (distances <= 0.35)).sum()
        print(f"| {units} | {wider.mean():.3f} | {distances.mean():.2f} | {good} of {options.cases} |")


if __name__ == "__main__":
    main()
