"""Train the baselines and both papers' ablations, and measure them. It takes hours on two cores.

Runs, figures and tables are kept in --out. Running it again resumes the runs and measures them again.
"""

import json
import shlex
import subprocess
import sys

import posable
from benchmarks.harness import dataset, table
from benchmarks.models.lcgan_ablation import ablation
from benchmarks.models.lcgan_tables import tables
from benchmarks.options import DATASETS, OUT, Option
from benchmarks.photos import latents as photo_latents
from benchmarks.photos.cases import photos_in
from posable.core.pictures import sheet, write_png
from posable.evaluate.figures import write_figure

FULL = "--steps 2000 --resolution 128"
ABLATIONS = {"-plain": "--without contrast --without spectral", "-contrast": "--without spectral", "": ""}
ON_FACES = {
    "lcgan": FULL,
    "stylegan2": f"{FULL} --preset quick-stylegan2",
    "eigengan": f"{FULL} --preset quick-eigengan",
    **{f"scratch{suffix}": f"--preset scratch {words}" for suffix, words in ABLATIONS.items()},
}
PAIRS = 150
TRANSFORMER = "train-transformer cats@2 --steps 600"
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
        self._datasets = options.datasets
        self._finished = set()
        self.tables = []
        self._out.mkdir(parents=True, exist_ok=True)

    def baselines(self):
        """Compare LC-GAN with SeFa and EigenGAN on faces, as in its paper's Tables 1 to 3."""
        names = ours, sefa, eigengan = [*map(self._on_faces, ("lcgan", "stylegan2", "eigengan"))]
        faces = dataset(self._datasets, "sampled-faces")
        self._eval("quality", f"{ours} --sefa {sefa} --eigengan {eigengan} --samples 300", "--data", faces)
        self._keep_with_sheet("baselines", *tables([*map(self._load, names)], PAIRS), columns=12)

    def scratch(self):
        """Ablate LC-GAN's losses (its Figure 9) under the paper's own objective, on a narrow network."""
        models = {f"scratch{suffix}": self._load(self._on_faces(f"scratch{suffix}")) for suffix in ABLATIONS}
        self._keep_with_sheet("scratch", *ablation(models, PAIRS), columns=10)

    def transformers(self):
        """Repeat the transformer paper's Table 1 and Figures 5 to 9 on the bundled cats."""
        runs = (self._trained(name, f"{TRANSFORMER} {words}") for name, words in TRANSFORMERS.items())
        methods = "--method transformer-1 --method transformer-32 --method sefa-greedy"
        self._eval("transformer", f"{' --compare '.join(runs)} {methods} --samples 50")

    def latents(self):
        """Repeat the transformer paper's Figures 10 and 11 on the bundled cats."""
        report = photo_latents.compare(posable.load("cats@2"), photos_in(dataset(self._datasets, "cat-photos")))
        write_figure(report.draw(), self._out / "latents.png")
        self._keep("latents", report.rows)

    def _on_faces(self, name):
        faces = dataset(self._datasets, "sampled-faces")
        return self._trained(name, f"train --mirror --only-generator {ON_FACES[name]}", faces)

    def _trained(self, name, words, *paths):
        if name not in self._finished:
            self._run(f"-m posable {words}", *paths, "--out", name)
            self._finished.add(name)
        return name

    def _eval(self, command, words, *paths):
        (self._out / f"{command}.png").unlink(missing_ok=True)
        words = f"-m posable eval {command} --json --figure {command}.png {words}"
        self._keep(command, json.loads(self._run(words, *paths, stdout=subprocess.PIPE)))

    def _run(self, words, *paths, stdout=sys.__stderr__):
        command = [sys.executable, *shlex.split(words), *map(str, paths)]
        print("$", shlex.join(command), file=sys.stderr)
        return subprocess.run(command, cwd=self._out, stdout=stdout, text=True, check=True).stdout

    def _load(self, name):
        return posable.load(self._out / name)

    def _keep_with_sheet(self, title, report, pictures, columns):
        write_png(sheet(pictures, columns), self._out / f"{title}.png")
        self._keep(title, report.rows)

    def _keep(self, title, rows):
        self.tables.append(f"### {title}\n\n{table(rows)}")
        (self._out / f"{title}.md").write_text(self.tables[-1], encoding="utf-8")


NAMES = [name for name in vars(Experiments) if not name.startswith("_")]
OPTIONS = [DATASETS, OUT, Option("--only", nargs="+", choices=NAMES, default=NAMES)]


def run(options):
    experiments = Experiments(options)
    for name in options.only:
        getattr(experiments, name)()
    return "\n\n".join(experiments.tables)
