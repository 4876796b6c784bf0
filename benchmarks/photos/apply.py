"""Run `posable apply` on 10 photos and on 100, and compare the peak memory and the time.

Each photo is a different picture of the model's, enlarged and laid on a grainy ground.
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import growth, measure_python, table
from benchmarks.options import MODEL, Option

SIZE = 2000, 1500
WITH_SHORTER_FITS = """
from posable.cli.app import main
from posable.photo import inversion
inversion._STEPS = {}
main()
"""


def write_photos(model, folder, count):
    folder.mkdir()
    ground = np.random.default_rng(0).normal(120, 6, (*SIZE[::-1], 3)).astype(np.uint8)
    for seed in range(count):
        photo = Image.fromarray(ground)
        photo.paste(posable.Editor(model, seed).image.resize((1000, 1000)), (300 + 4 * (seed % 100), 250))
        photo.save(folder / f"{seed:03d}.jpg")


OPTIONS = [
    MODEL,
    Option("--counts", type=int, nargs=2, default=(10, 100)),
    Option("--fit-steps", type=int, help="shorten each photo's fit to this, for a quicker run"),
]


def run(options):
    model = posable.load(options.model)
    editor = posable.Editor(model, seed=7)
    editor.set_slider(editor.sliders[0].name, editor.slider_values[editor.sliders[0].name] + 1.5)
    program = ("-c", WITH_SHORTER_FITS.format(options.fit_steps)) if options.fit_steps else ("-m", "posable")
    usages = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        editor.save_session(session := folder / "edit.posable")
        for count in options.counts:
            write_photos(model, photos := folder / f"photos-{count}", count)
            command = "apply", session, photos, "--model", model.source, "--out", folder / f"out-{count}"
            usages[count] = measure_python(*program, *command)
    return table(growth("photos", usages))
