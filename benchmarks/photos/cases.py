"""Reads the benchmarks' photos, and places them off-centre in larger frames."""

from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import posable
from benchmarks.harness import dataset
from posable.data.reading import decode
from posable.data.sources import open_source

SURROUNDINGS = ("plain", "blurred", "noisy", "cluttered")


def photos_in(folder: Path) -> list[Image.Image]:
    return [posable.read_image(file) for file in sorted(folder.iterdir())]


def clutter_from(datasets: Path) -> list[Image.Image]:
    """Return the hands and human faces with which `off_centre` tiles its cluttered frames."""
    with closing(open_source(dataset(datasets, "hands-100.zip"))) as hands:
        clutter = [decode(hands.open(index), hands.names[index]) for index in range(5, len(hands.names), 300)]
    return clutter + [posable.read_image(file) for file in sorted(dataset(datasets, "faces").glob("*.jpg"))]


def off_centre(photo: Image.Image, seed: int, clutter: list[Image.Image]) -> tuple[Image.Image, np.ndarray]:
    """Paste a photo at random into a frame of 1.25 to 3 times its sides. Return the frame and the photo's box."""
    random = np.random.default_rng(seed)
    width, height = (photo.width * random.uniform(1.25, 3, 2)).astype(int).tolist()
    kind = SURROUNDINGS[seed % len(SURROUNDINGS)]
    if kind == "plain":
        frame = Image.new("RGB", (width, height), tuple(random.integers(0, 256, 3).tolist()))
    elif kind == "blurred":
        frame = photo.resize((width, height)).filter(ImageFilter.GaussianBlur(width / 30))
    elif kind == "noisy":
        frame = Image.fromarray(random.integers(0, 256, (height // 16, width // 16, 3), np.uint8))
        frame = frame.resize((width, height))
    else:
        frame = Image.new("RGB", (width, height))
        for left in range(0, width, 400):
            for top in range(0, height, 400):
                frame.paste(clutter[random.integers(len(clutter))].resize((400, 400)), (left, top))
    left, top = (int(random.integers(room + 1)) for room in (width - photo.width, height - photo.height))
    frame.paste(photo, (left, top))
    return frame, np.array([left, top, left + photo.width, top + photo.height])
