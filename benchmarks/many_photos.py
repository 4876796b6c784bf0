"""Run `posable apply` on 10 photos and on 100, and compare the peak memory and the time.

Each photo is a different picture of the model's, enlarged and laid on a grainy ground.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import machine, parser
from PIL import Image

import posable

SIZE = 2000, 1500
WITH_SHORTER_FITS = """
from posable.cli.app import main
from posable.photo import inversion
inversion._LATENT_STEPS = {}
main()
"""


def write_photos(model, folder, count):
    folder.mkdir()
    ground = np.random.default_rng(0).normal(120, 6, (*SIZE[::-1], 3)).astype(np.uint8)
    for seed in range(count):
        photo = Image.fromarray(ground)
        photo.paste(posable.Editor(model, seed).image.resize((1000, 1000)), (300 + 4 * (seed % 100), 250))
        photo.save(folder / f"{seed:03d}.jpg")


def measure(fit_steps, *arguments):
    """Run a command, and return its seconds, its seconds of processor time, and its peak memory in MB, on Linux."""
    began = time.perf_counter()
    program = ("-c", WITH_SHORTER_FITS.format(fit_steps)) if fit_steps else ("-m", "posable")
    process = subprocess.Popen([sys.executable, *program, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The command failed.")
    return np.array([time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024])


def main():
    arguments = parser(__doc__, datasets=False)
    arguments.add_argument("--counts", type=int, nargs=2, default=(10, 100))
    arguments.add_argument("--fit-steps", type=int, help="shorten each photo's fit to this, for a quicker run")
    options = arguments.parse_args()
    model = posable.load(options.model)
    editor = posable.Editor(model, seed=7)
    editor.set_slider(editor.sliders[0].name, editor.slider_values[editor.sliders[0].name] + 1.5)
    print(machine())
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        editor.save_session(session := folder / "edit.posable")
        for count in options.counts:
            write_photos(model, photos := folder / f"photos-{count}", count)
            command = "apply", session, photos, "--model", model.source, "--out", folder / f"out-{count}"
            rows.append(measure(options.fit_steps, *command))
            print("{} photos: {:.1f} s, {:.1f} s of processor time, {:.0f} MB".format(count, *rows[-1]), flush=True)
    print("ratios: time {:.2f}, processor time {:.2f}, memory {:.2f}".format(*rows[1] / rows[0]))


if __name__ == "__main__":
    main()
