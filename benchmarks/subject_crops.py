"""Measures `--fit subject` on photos that lie off-centre in larger frames, and the estimate that recommends it."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from harness import DATASETS, dataset, machine
from photo_cases import SURROUNDINGS, clutter_from, off_centre, photos_in

from posable.core.pictures import sheet
from posable.data.sources import open_source
from posable.data.subject.crops import find_crops, small_subject_warning, subject_coverage
from posable.data.subject.sample import quick_sample
from posable.data.survey import CENTRE, read_fitted
from posable.perception.resnet import search_features
from posable.subject.frame import Frame


def write_scenes(photos, clutter, count, folder):
    """Write the scenes of photos.py as JPEG files, and return the size of each and its photo's box."""
    truths = []
    for seed in range(count):
        scene, box = off_centre(photos[seed % len(photos)], seed + seed // len(photos), clutter)
        scene.save(folder / f"{seed:04d}.jpg", quality=92)
        truths.append((scene.size, box, SURROUNDINGS[(seed + seed // len(photos)) % len(SURROUNDINGS)]))
    return truths


def print_coverage(name, source, network):
    began = time.process_time()
    sample = quick_sample(source)
    coverage = subject_coverage(sample, network, "crop") if sample else None
    verdict = "warned" if small_subject_warning(coverage) else "not warned"
    print(f"{name}: coverage {coverage}, {verdict}, in {time.process_time() - began:.1f} core-seconds")


def print_overlaps(source, truths, network, sheet_file):
    began = time.process_time()
    crops = find_crops(source, network)
    print(f"{len(crops)} crops in {time.process_time() - began:.0f} core-seconds")
    kinds = np.array([kind for *_, kind in truths])
    for method, found in (("subject", crops), ("crop", {})):
        boxes = [found.get(index, CENTRE).box(size) for index, (size, *_) in enumerate(truths)]
        overlaps = np.array([Frame(*box).overlap(Frame(*truth[1])) for box, truth in zip(boxes, truths, strict=True)])
        by_kind = ", ".join(f"{kind} {np.mean(overlaps[kinds == kind] >= 0.7):.0%}" for kind in SURROUNDINGS)
        print(f"--fit {method}: {np.mean(overlaps >= 0.7):.0%} overlap by 0.7 ({by_kind}); mean {overlaps.mean():.2f}")
    if sheet_file:
        sheet([each.image for each in read_fitted(source, range(len(truths)), (96, 96), crops)], 12).save(sheet_file)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--datasets", type=Path, default=DATASETS, help="default: datasets/ in this checkout")
    arguments.add_argument("--photos", type=Path, help="a folder of framed photos; default: the cat photos")
    arguments.add_argument("--scenes", type=int, default=96)
    arguments.add_argument("--sheet", type=Path, help="a PNG file that shows the crops")
    arguments.add_argument("--sets", nargs="*", default=[], help="data sets whose subject's size is estimated too")
    options = arguments.parse_args()
    network = search_features(torch.device("cpu"))
    print(machine())
    photos = photos_in(options.photos or dataset(options.datasets, "cat-photos"))
    with tempfile.TemporaryDirectory() as folder:
        truths = write_scenes(photos, clutter_from(options.datasets), options.scenes, Path(folder))
        with closing(open_source(folder)) as source:
            print_overlaps(source, truths, network, options.sheet)
            print_coverage("the scenes", source, network)
    for name in options.sets:
        with closing(open_source(dataset(options.datasets, name))) as source:
            print_coverage(name, source, network)


if __name__ == "__main__":
    main()
