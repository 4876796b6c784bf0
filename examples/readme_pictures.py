"""Draws the README's pictures with the bundled model: python examples/readme_pictures.py docs/images"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import posable

SHOWN = 256
PER_STROKE = 14


def in_a_grid(rows):
    return Image.fromarray(np.vstack([np.hstack(row) for row in rows]))


def poses_by_looks(model):
    """Draw a grid in which each row has one pose and each column one look."""
    rows = []
    for pose, turn in enumerate((-1.8, 0, 1.8)):
        editors = [posable.Editor(model, seed=look) for look in range(8)]
        for editor in editors:
            editor.new_pose(seed=pose)
            editor.set_slider("Turn right", turn)
        rows.append([editor.image.reduce(2) for editor in editors])
    return in_a_grid(rows)


def drag_frames(model, seed, point, swing, pins=()):
    """Yield the frames of a drag that swings a point to both sides. All places are fractions of the width."""
    editor = posable.Editor(model, seed=seed)
    editor.set_slider("Turn right", 0)
    size = model.resolution
    drag = editor.begin_drag([np.multiply(point, size)], [np.multiply(pin, size) for pin in pins])
    for phase in np.linspace(0, 2 * np.pi, 2 * PER_STROKE, endpoint=False):
        target = point + np.sin(phase) * np.array(swing)
        drag.aim([target * size])
        while not drag.settled:
            drag.step()
        frame = editor.image.resize((SHOWN, SHOWN), Image.Resampling.BICUBIC)
        for place, colour in [*((pin, "#e5484d") for pin in pins), (target, "#2f5fd8")]:
            ImageDraw.Draw(frame).circle(tuple(np.multiply(place, SHOWN)), 5, colour, "white", 1)
        yield frame


if __name__ == "__main__":
    out = Path(sys.argv[1])
    cats = posable.load()
    poses_by_looks(cats).save(out / "cats.jpg", quality=92)
    drags = (
        drag_frames(cats, 0, (0.5, 0.71), (0.1, 0)),
        drag_frames(cats, 7, (0.5, 0.71), (0, 0.07)),
        drag_frames(cats, 3, (0.22, 0.18), (0.06, -0.03), pins=[(0.36, 0.53), (0.64, 0.53), (0.5, 0.71)]),
    )
    first, *rest = (in_a_grid([frames]) for frames in zip(*drags, strict=True))
    first.save(out / "drag.webp", save_all=True, append_images=rest, duration=70, loop=0, quality=80)
