"""Measure which code of a generator of hands holds the sign, by a linear classifier on DINOv2's class tokens."""

import zipfile
from pathlib import PurePosixPath

import numpy as np
import torch
from PIL import Image

import posable
from benchmarks.harness import dataset, table
from benchmarks.judges import judge
from benchmarks.options import DATASETS, MODEL, PAIRS
from posable.core.pictures import to_images
from posable.evaluate.report import mean_of

TRAINING_PICTURES = 600
TEST_PICTURES = 100
RIDGE = 100


def sign_classifier(hands_zip, side):
    """Fit ridge regression to the zip's folders. Returns a function from pictures to signs, and its test accuracy."""
    with zipfile.ZipFile(hands_zip) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = np.random.default_rng(0).permutation(names)[: TRAINING_PICTURES + TEST_PICTURES]
        pictures = [Image.open(archive.open(name)).convert("RGB").resize((side, side)) for name in names]
    folders, signs = np.unique([PurePosixPath(name).parent.name for name in names], return_inverse=True)
    tokens = judge.embed(pictures[:TRAINING_PICTURES])
    centre = tokens.mean(0)
    known = tokens - centre
    targets = np.eye(len(folders))[signs[:TRAINING_PICTURES]]
    weights = np.linalg.solve(known.T @ known + RIDGE * np.eye(len(centre)), known.T @ targets)

    def classify(pictures):
        return ((judge.embed(pictures) - centre) @ weights).argmax(1)

    return classify, mean_of(1.0 * (classify(pictures[TRAINING_PICTURES:]) == signs[TRAINING_PICTURES:]))


OPTIONS = [MODEL, DATASETS, PAIRS]


def run(options):
    model = posable.load(options.model)
    classify, accuracy = sign_classifier(dataset(options.datasets, "hands-100.zip"), model.resolution)
    ours, others = model.z_for(range(2 * options.pairs)).chunk(2)
    is_geometry = torch.arange(model.z_dim) < model.geometry_dim
    codes = (ours, torch.where(is_geometry, ours, others), others)
    original, new_look, unrelated = (classify(to_images(model.generate(z, truncation=1))) for z in codes)
    # A picture with a new look is also the unrelated picture in a new pose.
    pairs = {"new_look": (original, new_look), "new_pose": (unrelated, new_look), "unrelated": (original, unrelated)}
    row = {f"same_sign_{name}": mean_of(1.0 * (first == second)) for name, (first, second) in pairs.items()}
    return table([{"real_accuracy": accuracy, **row}])
