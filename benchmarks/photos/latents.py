"""Compare drags on photos when the transformer is given the average latent, and when it is given the inverted one.

These are the transformer paper's Figures 10 and 11. Either way the predicted change is added to the inverted latent,
with no limits and no solver, and the result is judged on the model's pictures.
"""

import numpy as np
import torch

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import judge
from benchmarks.options import DATASETS, MODEL, SHEET
from benchmarks.photos.cases import photos_in
from posable.core.pictures import to_images
from posable.evaluate import figures
from posable.evaluate.drag import follow_flow, one_point
from posable.evaluate.report import Report, mean_of, means_of

DRAGS_PER_PHOTO = 4
SHOWN = 10


@torch.no_grad()
def predicted_change(model, given, case):
    """Return the change of latent that the transformer predicts for a drag, when it is shown the latent `given`."""
    generator = model.generator
    transformer = model.transformer
    points, targets = (given.new_tensor(places / model.resolution) for places in (case.points, case.targets))
    features = generator.features(given, transformer.feature_size)[0]
    rows = transformer.propose(generator.geometry_rows(given)[0], features, points, targets - points, 1.0)
    return generator.geometry_change(rows[None])


def compare(model, photos):
    found = {"average": [], "inverted": []}
    tiles = {"fitted": [], "average": [], "inverted": []}
    for index, photo in enumerate(photos):
        fitted = posable.Editor(model, photo=photo).latent
        (before,) = to_images(model.synthesize(fitted))
        cases = [one_point(model, DRAGS_PER_PHOTO * index + drag, follow_flow) for drag in range(DRAGS_PER_PHOTO)]
        tiles["fitted"].append(figures.Tile(before, cases[0].points, cases[0].targets))
        for name, given in (("average", model.generator.mean_latent()), ("inverted", fitted)):
            changes = torch.cat([predicted_change(model, given, case) for case in cases])
            afters = to_images(model.synthesize(fitted + changes))
            found[name].append(judged(before, afters, cases))
            tiles[name].append(figures.Tile(afters[0]))
    gains = [{key: ours[key] - theirs[key] for key in ours} for ours, theirs in zip(*found.values(), strict=True)]
    rows = [{"given": name, **means_of(each)} for name, each in (found | {"average - inverted": gains}).items()]
    sheet = figures.Sheet("The first drags", [(name, row[:SHOWN]) for name, row in tiles.items()])

    def draw():
        figure, (axes,) = figures.page(1, [sheet])
        figures.histograms(axes, "removed", {name: [one["removed"] for one in each] for name, each in found.items()})
        return figure

    return Report(rows, draw)


def judged(before, afters, cases):
    """Average the measures over one photo's drags. They are not independent, so a photo counts as one sample."""
    left = [
        np.linalg.norm(judge.track(before, after, case.points) - case.targets)
        / np.linalg.norm(case.points - case.targets)
        for after, case in zip(afters, cases, strict=True)
    ]
    first, *others = (row / np.linalg.norm(row) for row in judge.embed([before, *afters]))
    return {
        "removed": 1 - mean_of(left).value,
        "dinov2_distance": mean_of(np.linalg.norm(other - first) for other in others).value,
    }


OPTIONS = [MODEL, DATASETS, SHEET]


def run(options):
    report = compare(posable.load(options.model), photos_in(dataset(options.datasets, "cat-photos")))
    if options.sheet:
        figures.write_figure(report.draw(), options.sheet)
    return table(report.rows)
