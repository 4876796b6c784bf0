"""Measures `--fit subject` on photos that lie off-centre in larger frames, and the estimate that recommends it."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import dataset, table
from benchmarks.options import DATASETS, SHEET, Option
from benchmarks.photos.cases import SURROUNDINGS, clutter_from, off_centre, photos_in
from posable.core.pictures import sheet
from posable.data.sources import open_source
from posable.data.survey import CENTRE, read_fitted
from posable.perception.resnet import search_features
from posable.subject.frame import Frame
from posable.subject.sets.crops import find_crops, small_subject_warning, subject_coverage
from posable.subject.sets.sample import quick_sample


def write_scenes(photos, clutter, count, folder):
    """Write the scenes of photos.editing as JPEG files, and return the size of each and its photo's box."""
    truths = []
    for seed in range(count):
        scene, box = off_centre(photos[seed % len(photos)], seed + seed // len(photos), clutter)
        scene.save(folder / f"{seed:04d}.jpg", quality=92)
        truths.append((scene.size, box, SURROUNDINGS[(seed + seed // len(photos)) % len(SURROUNDINGS)]))
    return truths


def coverage_row(name, source, network):
    began = time.process_time()
    sample = quick_sample(source)
    coverage = subject_coverage(sample, network, "crop") if sample else None
    is_warned = bool(small_subject_warning(coverage))
    return {"set": name, "coverage": coverage, "warned": is_warned, "core-seconds": time.process_time() - began}


def overlap_rows(source, truths, network, sheet_file):
    began = time.process_time()
    crops = find_crops(source, network)
    seconds = {"subject": time.process_time() - began, "crop": 0}
    kinds = np.array([kind for *_, kind in truths])
    for method, found in (("subject", crops), ("crop", {})):
        boxes = [found.get(index, CENTRE).box(size) for index, (size, *_) in enumerate(truths)]
        overlaps = np.array([Frame(*box).overlap(Frame(*truth[1])) for box, truth in zip(boxes, truths, strict=True)])
        by_kind = {kind: np.mean(overlaps[kinds == kind] >= 0.7) for kind in SURROUNDINGS}
        overall = {"--fit": method, "mean overlap": overlaps.mean(), "overlap by 0.7": np.mean(overlaps >= 0.7)}
        yield overall | by_kind | {"core-seconds": seconds[method]}
    if sheet_file:
        sheet([each.image for each in read_fitted(source, range(len(truths)), (96, 96), crops)], 12).save(sheet_file)


OPTIONS = [
    DATASETS,
    SHEET,
    Option("--photos", type=Path, help="a folder of framed photos; default: the cat photos"),
    Option("--scenes", type=int, default=96),
    Option("--sets", nargs="*", default=[], help="data sets whose subject's size is estimated too"),
]


def run(options):
    network = search_features(torch.device("cpu"))
    photos = photos_in(options.photos or dataset(options.datasets, "cat-photos"))
    with tempfile.TemporaryDirectory() as folder:
        truths = write_scenes(photos, clutter_from(options.datasets), options.scenes, Path(folder))
        with closing(open_source(folder)) as source:
            overlaps = [*overlap_rows(source, truths, network, options.sheet)]
            coverages = [coverage_row("the scenes", source, network)]
    for name in options.sets:
        with closing(open_source(dataset(options.datasets, name))) as source:
            coverages.append(coverage_row(name, source, network))
    return table(overlaps, coverages)
