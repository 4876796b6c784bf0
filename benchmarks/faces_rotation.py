"""Rotate faces by given degrees, and measure by the face mesh how far they really turn."""

import face_judge
import numpy as np
from faces import TILE, sheet
from harness import parser
from PIL import Image

import posable

ASKED = {"yaw": 20, "pitch": 10, "roll": 15}


def angles_of(face):
    return np.array([face.yaw, -face.pitch, face.roll])


def main():
    arguments = parser(__doc__, datasets=False)
    arguments.add_argument("--cases", type=int, default=20)
    arguments.add_argument("--first-seed", type=int, default=0)
    arguments.add_argument("--sheet", help="draw the results in this PNG file, beneath their starts")
    options = arguments.parse_args()
    model = posable.load(options.model)
    rows = {name: [] for name in ASKED}
    tiles = []
    for seed in range(options.first_seed, options.first_seed + options.cases):
        editor = posable.Editor(model, seed)
        before = editor.image
        old = face_judge.find(before)
        who = face_judge.identity(before, old)
        for axis, (name, degrees) in enumerate(ASKED.items()):
            side = -1 if editor.angles[axis] > 0 else 1  # towards the front, and past it
            editor.rotate(**{name: side * degrees})
            after = editor.image
            editor.undo()
            new = face_judge.find(after)
            change = side * (angles_of(new) - angles_of(old))
            elsewhere = np.abs(np.delete(change, axis)).max()
            distance = np.linalg.norm(face_judge.identity(after, new) - who)
            rows[name].append([change[axis], abs(change[axis] - degrees), elsewhere, distance])
            tiles.append([each.resize((TILE, TILE), Image.LANCZOS) for each in (before, after)])
    print("| asked | turned | off by | on the other axes | identity |\n" + "| --- " * 5 + "|")
    for name, results in rows.items():
        print(f"| {name} {ASKED[name]} |", " | ".join(f"{mean:.2f}" for mean in np.mean(results, axis=0)), "|")
    if options.sheet:
        sheet(tiles, across=9).save(options.sheet)


if __name__ == "__main__":
    main()
