"""Count the pictures of several kinds for which the editor warns of a poor fit, with their automatic crops."""

import io
import zipfile

import numpy as np
from PIL import Image

import posable
from benchmarks.harness import dataset, table
from benchmarks.options import DATASETS, MODEL
from posable.photo.finding import POOR_MISMATCH, find_subjects
from posable.photo.source import open_photo

COUNT = 16  # of each kind but the cats


def from_zip(path, prefix=""):
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.startswith(prefix) and not name.endswith("/"))
        return [Image.open(io.BytesIO(archive.read(name))) for name in names[1 :: len(names) // COUNT][:COUNT]]


def backdrops():
    """Yield walls of one colour, and skies with clouds."""
    random = np.random.default_rng(1)
    for _ in range(COUNT // 2):
        yield Image.new("RGB", (256, 256), tuple(random.integers(0, 256, 3)))
        clouds = Image.fromarray(random.integers(0, 256, (8, 8), np.uint8)).resize((256, 256))
        yield Image.composite(Image.new("RGB", (256, 256), "white"), Image.new("RGB", (256, 256), "#58d"), clouds)


OPTIONS = [MODEL, DATASETS]


def run(options):
    generator = posable.load(options.model).generator
    kinds = {
        "cats": sorted(dataset(options.datasets, "cat-photos").iterdir()),
        "faces": from_zip(dataset(options.datasets, "heads-256.zip"), "smiling_front"),
        "hands": from_zip(dataset(options.datasets, "hands-100.zip")),
        "walls and skies": backdrops(),
    }
    rows = []
    for kind, pictures in kinds.items():
        photos = map(open_photo, pictures)
        scores = POOR_MISMATCH * (
            1 - np.array([find_subjects(generator, photo, guess=True)[0].score for photo in photos])
        )
        warned = (scores > POOR_MISMATCH).sum()
        rows.append(
            {
                "pictures": kind,
                "warned of": f"{warned} of {len(scores)}",
                "least mismatch": scores.min(),
                "most": scores.max(),
            }
        )
    return table(rows)
