"""Move each of the first pose sliders of a generator of faces, and measure what it does with the face judge."""

import face_judge
import numpy as np
from harness import machine, parser

import posable

MEASURES = ("yaw", "pitch", "mouth_width")


def main():
    arguments = parser(__doc__, datasets=False)
    arguments.add_argument("--cases", type=int, default=12, help="seeds")
    arguments.add_argument("--sliders", type=int, default=8)
    arguments.add_argument("--units", type=float, default=1.5)
    options = arguments.parse_args()
    model = posable.load(options.model)
    changes = np.array([seed_changes(model, seed, options.sliders, options.units) for seed in range(options.cases)])
    print(f"{machine()}. The mean change over {options.units} units, centred on each seed's own value.\n")
    print("| slider |", " | ".join(MEASURES), "| identity |\n" + "| --- " * (2 + len(MEASURES)) + "|")
    for index, row in enumerate(changes.mean(0)):
        print(f"| pose {index} |", " | ".join(f"{value:.3f}" for value in row), "|")


def seed_changes(model, seed, count, units):
    """Return, for each slider, the change of each measure between two settings, and their identity distance."""
    editor = posable.Editor(model, seed)
    rows = []
    for slider in editor.sliders[:count]:
        value = editor.slider_values[slider.name]
        ends = []
        for setting in (value - units / 2, value + units / 2):
            editor.set_slider(slider.name, setting)
            face = face_judge.find(image := editor.image)
            ends.append((np.array([getattr(face, name) for name in MEASURES]), face_judge.identity(image, face)))
            editor.undo()
        (low, low_identity), (high, high_identity) = ends
        rows.append([*(high - low), np.linalg.norm(high_identity - low_identity)])
    return rows


if __name__ == "__main__":
    main()
