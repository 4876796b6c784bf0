"""The judge's distance to real cats, and how well geometry and appearance are kept apart. No truncation."""

import numpy as np
import torch
from harness import load_judge, parser

import posable
from posable.core.pictures import to_images


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--pairs", type=int, default=100)
    options = arguments.parse_args()
    judge, model = load_judge(options.judge), posable.load(options.model)

    def pictures(z):
        return to_images(model.generate(z, truncation=1))

    print(f"cat_distance of seeds 0-499: {judge.cat_distance(pictures(model.z_for(range(500)))):.0f}")
    if not options.pairs:
        return
    ours, others = model.z_for(range(2 * options.pairs)).chunk(2)
    is_geometry = torch.arange(model.z_dim) < model.geometry_dim
    originals, strangers = pictures(ours), pictures(others)
    for measure, change, z in (
        (judge.layout_change, "a new look", torch.where(is_geometry, ours, others)),
        (judge.colour_change, "a new pose", torch.where(is_geometry, others, ours)),
    ):
        changed, unrelated = (np.mean([*map(measure, originals, group)]) for group in (pictures(z), strangers))
        print(f"{measure.__name__} under {change}: {changed / unrelated:.2f} of random pairs' {unrelated:.3f}")


if __name__ == "__main__":
    main()
