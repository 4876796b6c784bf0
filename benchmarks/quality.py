"""Measure the distance to real pictures, and how well geometry and appearance are disentangled, with no truncation."""

import judge
import numpy as np
import torch
from harness import dataset, parser

import posable
from posable.core.pictures import to_images
from posable.evaluate.report import Estimate, Report, jackknife, mean_of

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


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--pairs", type=int, default=100)
    arguments.add_argument("--data", default=CATS, help="the zip of real pictures, in --datasets")
    options = arguments.parse_args()
    row = quality(posable.load(options.model), dataset(options.datasets, options.data), options.pairs)
    print(Report([row], None).text())
