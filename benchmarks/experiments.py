"""Train the baselines and both papers' ablations on the cats, and print their tables. It takes hours on two cores.

Runs, figures and tables are kept in --out. Running it again resumes the runs and measures them again.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import photo_latents
from harness import DATASETS, dataset
from photo_cases import photos_in
from quality import quality

import posable
from posable.core.pictures import sheet, to_images, write_png
from posable.evaluate.figures import write_figure
from posable.evaluate.report import Report
from posable.evaluate.spectrum import spectrum

QUICK = "--steps 1600 --resolution 64"
GENERATORS = {
    "plain": f"{QUICK} --without contrast --without spectral --without alignment --without color-histogram",
    "contrast": f"{QUICK} --without spectral --without alignment --without color-histogram",
    "whole": f"{QUICK} --without alignment --without color-histogram",
    "quick": QUICK,
    "stylegan2": f"{QUICK} --preset quick-stylegan2",
    "eigengan": f"{QUICK} --preset quick-eigengan",
    "scratch": "--preset scratch",
}
TRANSFORMERS = {
    "subsets": "",
    "no-features": "--no-features",
    "no-positions": "--no-position-embeddings",
    "grid": "--inputs grid",
}


class Experiments:
    """Each public method is one experiment, and trains what it needs."""

    def __init__(self, options):
        self._out = options.out.resolve()
        self._data = dataset(options.datasets, "cats-256.zip")
        self._photos = dataset(options.datasets, "cat-photos")
        self._finished = set()
        self._out.mkdir(parents=True, exist_ok=True)

    def losses(self):
        """Ablate LC-GAN's losses (section 4.3 of its paper) within the quick recipe."""
        self._compare("losses", ["plain", "contrast", "whole", "quick"])

    def scratch(self):
        """Train with the LC-GAN paper's own objective, on a narrow network."""
        self._compare("scratch", ["scratch"])

    def baselines(self):
        """Compare LC-GAN with SeFa and EigenGAN, as in its paper's Tables 1 to 3."""
        ours, sefa, eigengan = map(self._generator, ("quick", "stylegan2", "eigengan"))
        subjects = f"{ours} --sefa {sefa} --eigengan {eigengan}"
        self._eval("quality", f"{subjects} --samples 500", "--data", self._data)
        self._eval("identity", f"{subjects} --samples 100")
        self._eval("layout", f"{subjects} --samples 100")

    def transformers(self):
        """Repeat the transformer paper's Table 1 and Figures 5 to 9 on the LC-GAN."""
        whole, *others = (self._transformer("quick", name) for name in TRANSFORMERS)
        self._eval("transformer", " --compare ".join([whole, *others]) + " --samples 24")

    def latents(self):
        """Repeat the transformer paper's Figures 10 and 11 on the first bundled cats."""
        report = photo_latents.compare(posable.load("cats@1"), photos_in(self._photos))
        write_figure(report.draw(), self._out / "latents.png")
        self._keep("latents", report.text())

    def _compare(self, title, names):
        rows = []
        spectra = []
        pictures = []
        for name in names:
            model = self._load(self._generator(name))
            rows.append({"run": name, **quality(model, self._data, pairs=100)})
            report = spectrum(model, samples=8, seed=0)
            write_figure(report.draw(), self._out / f"spectrum-{name}.png")
            spectra += [{"run": name, **row} for row in report.rows if "effective" in row]
            z = model.z_for(range(12))
            split = model.geometry_dim
            z[5:8, :split] = z[4, :split]
            z[9:, split:] = z[8, split:]
            pictures += to_images(model.generate(z, truncation=1))
        write_png(sheet(pictures, 12), self._out / f"{title}.png")  # four at random, four of a pose, four of a look
        self._keep(title, Report(rows + spectra, None).text())

    def _generator(self, name):
        return self._trained(name, f"train --mirror --only-generator {GENERATORS[name]}", self._data)

    def _transformer(self, generator, name):
        words = f"train-transformer {self._generator(generator)} --steps 300 {TRANSFORMERS[name]}"
        return self._trained(f"{generator}-{name}", words)

    def _trained(self, name, words, *paths):
        if name not in self._finished:
            self._run(f"-m posable {words}", *paths, "--out", name)
            self._finished.add(name)
        return name

    def _eval(self, command, words, *paths):
        (self._out / f"{command}.png").unlink(missing_ok=True)
        words = f"-m posable eval {command} --figure {command}.png {words}"
        self._keep(command, self._run(words, *paths, stdout=subprocess.PIPE))

    def _run(self, words, *paths, stdout=None):
        command = [sys.executable, *shlex.split(words), *map(str, paths)]
        print("$", shlex.join(command), flush=True)
        return subprocess.run(command, cwd=self._out, stdout=stdout, text=True, check=True).stdout

    def _load(self, name):
        return posable.load(self._out / name)

    def _keep(self, title, table):
        print(table, flush=True)
        (self._out / f"{title}.txt").write_text(table, encoding="utf-8")


def main():
    names = [name for name in vars(Experiments) if not name.startswith("_")]
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--out", type=Path, required=True)
    arguments.add_argument("--only", nargs="+", choices=names, default=names)
    arguments.add_argument("--datasets", type=Path, default=DATASETS, help="default: datasets/ in this checkout")
    options = arguments.parse_args()
    experiments = Experiments(options)
    for name in options.only:
        getattr(experiments, name)()


if __name__ == "__main__":
    main()
