"""The judge's distance to real cats, and how well geometry and appearance are kept apart. No truncation."""

import numpy as np
import torch
from harness import load_judge, parser

import posable
from posable.core.pictures import to_images
from posable.evaluate.report import Estimate, Report, jackknife, mean_of


def quality(judge, model, pairs):
    """A change under a new look or pose is given over that of random pairs."""

    def pictures(z):
        return to_images(model.generate(z, truncation=1))

    row = {"cat_distance": round(judge.cat_distance(pictures(model.z_for(range(500)))))}
    if not pairs:
        return row
    ours, others = model.z_for(range(2 * pairs)).chunk(2)
    is_geometry = torch.arange(model.z_dim) < model.geometry_dim
    originals, strangers = pictures(ours), pictures(others)
    for name, measure, change, z in (
        ("layout", judge.layout_change, "new_look", torch.where(is_geometry, ours, others)),
        ("colour", judge.colour_change, "new_pose", torch.where(is_geometry, others, ours)),
    ):
        changed, unrelated = (np.array([*map(measure, originals, group)]) for group in (pictures(z), strangers))
        row |= {f"{name}_{change}": ratio(changed, unrelated), f"{name}_random": mean_of(unrelated)}
    return row


def ratio(above, below) -> Estimate:
    return jackknife(above.sum() / below.sum(), (above.sum() - above) / (below.sum() - below))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--pairs", type=int, default=100)
    options = arguments.parse_args()
    print(Report([quality(load_judge(options.judge), posable.load(options.model), options.pairs)], None).text())
