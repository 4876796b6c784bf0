"""Measure the distance to real pictures, and how well geometry and appearance are disentangled, with no truncation."""

import numpy as np
import torch

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import judge
from benchmarks.options import DATASETS, MODEL, PAIRS, Option
from posable.core.pictures import to_images
from posable.evaluate.report import Estimate, jackknife, mean_of

SAMPLES = 500
CATS = "cats-256.zip"


def quality(model, real_zip, pairs):
    """Return a row with the Fréchet distance, and the changes of layout and of colour under a new look or pose.

    Each change is divided by the same change between unrelated pictures, so 0 means none.
    """

    def pictures(z):
        return to_images(model.generate(z, truncation=1))

    name = "cat_distance" if real_zip.name == CATS else "distance"
    row = {name: round(judge.frechet_distance(pictures(model.z_for(range(SAMPLES))), real_zip))}
    if not pairs:
        return row
    ours, others = model.z_for(range(2 * pairs)).chunk(2)
    is_geometry = torch.arange(model.z_dim) < model.geometry_dim
    originals = pictures(ours)
    strangers = pictures(others)
    changed = {
        "new_look": pictures(torch.where(is_geometry, ours, others)),
        "new_pose": pictures(torch.where(is_geometry, others, ours)),
    }
    for name, measure, changes in (
        ("layout", judge.layout_change, changed),
        ("colour", judge.colour_change, ["new_pose"]),
    ):
        unrelated = np.array([*map(measure, originals, strangers)])
        for change in changes:
            row[f"{name}_{change}"] = ratio(np.array([*map(measure, originals, changed[change])]), unrelated)
        row[f"{name}_random"] = mean_of(unrelated)
    return row


def ratio(above, below) -> Estimate:
    """Return the ratio of two paired samples' means, with a jackknife standard error."""
    return jackknife(above.sum() / below.sum(), (above.sum() - above) / (below.sum() - below))


OPTIONS = [MODEL, DATASETS, PAIRS, Option("--data", default=CATS, help="the zip of real pictures, in --datasets")]


def run(options):
    row = quality(posable.load(options.model), dataset(options.datasets, options.data), options.pairs)
    return table([row])
