"""The transformer paper's Figures 10 and 11: on a photo, give the transformer the average latent, or the fitted one?

Either way its answer is added to the fitted latent, with no limits and no solver, and judged on the model's pictures.
"""

from pathlib import Path

import numpy as np
import torch
from harness import SHARED, load_judge, parser
from photo_cases import photos_in

import posable
from posable.core.pictures import to_images
from posable.evaluate import figures
from posable.evaluate.drag import follow_flow, one_point
from posable.evaluate.report import Report, mean_of, means_of

DRAGS_PER_PHOTO, SHOWN = 4, 10


@torch.no_grad()
def answer(model, given, case):
    generator, transformer = model.generator, model.transformer
    points, targets = (given.new_tensor(places / model.resolution) for places in (case.points, case.targets))
    features = generator.features(given, transformer.feature_size)[0]
    rows = transformer.propose(generator.geometry_rows(given)[0], features, points, targets - points, 1.0)
    return generator.geometry_change(rows[None])


def compare(judge, model, photos):
    found, tiles = {"average": [], "inverted": []}, {"fitted": [], "average": [], "inverted": []}
    for index, photo in enumerate(photos):
        fitted = posable.Editor(model, photo=photo).latent
        (before,) = to_images(model.synthesize(fitted))
        cases = [one_point(model, DRAGS_PER_PHOTO * index + drag, follow_flow) for drag in range(DRAGS_PER_PHOTO)]
        tiles["fitted"].append(figures.Tile(before, cases[0].points, cases[0].targets))
        for name, given in (("average", model.generator.mean_latent()), ("inverted", fitted)):
            afters = to_images(model.synthesize(torch.cat([fitted + answer(model, given, case) for case in cases])))
            found[name].append(judged(judge, before, afters, cases))
            tiles[name].append(figures.Tile(afters[0]))
    gains = [{key: ours[key] - theirs[key] for key in ours} for ours, theirs in zip(*found.values(), strict=True)]
    rows = [{"given": name, **means_of(each)} for name, each in (found | {"average - inverted": gains}).items()]
    sheet = figures.Sheet("The first drags", [(name, row[:SHOWN]) for name, row in tiles.items()])

    def draw():
        figure, (axes,) = figures.page(1, [sheet])
        figures.histograms(axes, "removed", {name: [one["removed"] for one in each] for name, each in found.items()})
        return figure

    return Report(rows, draw)


def judged(judge, before, afters, cases):
    """The means of one photo's drags, which are not independent."""
    left = [
        np.linalg.norm(judge.follow([before, after], case.points) - case.targets)
        / np.linalg.norm(case.points - case.targets)
        for after, case in zip(afters, cases, strict=True)
    ]
    first, *others = (row / np.linalg.norm(row) for row in judge.embed([before, *afters]))
    return {
        "removed": 1 - mean_of(left).value,
        "dinov2_distance": mean_of(np.linalg.norm(other - first) for other in others).value,
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=Path, default=SHARED / "data/cat-photos")
    arguments.add_argument("--sheet", type=Path, help="draw the figure in this PNG file")
    options = arguments.parse_args()
    report = compare(load_judge(options.judge), posable.load(options.model), photos_in(options.photos))
    print(report.text())
    if options.sheet:
        figures.write_figure(report.draw(), options.sheet)
