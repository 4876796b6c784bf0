"""Measure the distance to real cats, and how well geometry and appearance are disentangled, with no truncation."""

import judge
import numpy as np
import torch
from harness import dataset, parser

import posable
from posable.core.pictures import to_images
from posable.evaluate.report import Estimate, Report, jackknife, mean_of

SAMPLES = 500


def quality(model, cats_zip, pairs):
    """Return a row with the Fréchet distance, the change of layout under a new look, and of colour under a new pose.

    Each change is divided by the same change between unrelated pictures, so 0 means fully disentangled.
    """

    def pictures(z):
        return to_images(model.generate(z, truncation=1))

    row = {"cat_distance": round(judge.frechet_distance(pictures(model.z_for(range(SAMPLES))), cats_zip))}
    if not pairs:
        return row
    ours, others = model.z_for(range(2 * pairs)).chunk(2)
    is_geometry = torch.arange(model.z_dim) < model.geometry_dim
    originals = pictures(ours)
    strangers = pictures(others)
    for name, measure, change, z in (
        ("layout", judge.layout_change, "new_look", torch.where(is_geometry, ours, others)),
        ("colour", judge.colour_change, "new_pose", torch.where(is_geometry, others, ours)),
    ):
        changed, unrelated = (np.array([*map(measure, originals, group)]) for group in (pictures(z), strangers))
        row |= {f"{name}_{change}": ratio(changed, unrelated), f"{name}_random": mean_of(unrelated)}
    return row


def ratio(above, below) -> Estimate:
    """Return the ratio of two paired samples' means, with a jackknife standard error."""
    return jackknife(above.sum() / below.sum(), (above.sum() - above) / (below.sum() - below))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--pairs", type=int, default=100)
    options = arguments.parse_args()
    row = quality(posable.load(options.model), dataset(options.datasets, "cats-256.zip"), options.pairs)
    print(Report([row], None).text())
