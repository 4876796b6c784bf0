"""Measure the peak memory of `eval quality` on 5,000 and on 50,000 samples, against 5,000 real pictures.

A 16 px generator and a random projection of DINOv2's width stand in for the networks, whose memory does not depend on
the count, and which would take hours.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.harness import growth, measure_python, table
from posable.core.card import Card
from posable.core.model import Model
from posable.data.sources import open_source
from posable.evaluate.quality import quality
from posable.evaluate.sampling import candidates
from posable.models.generators.eigengan import EigenGAN, EigenGANConfig


class Projection:
    """Stands in for DINOv2: a fixed random projection of the pixels."""

    name = "dinov2"
    weights = torch.randn(16 * 16 * 3, 384, generator=torch.Generator().manual_seed(0)) / 2000

    def __call__(self, images):
        return torch.from_numpy(np.array(images)).flatten(1).float() @ self.weights


def evaluate(pictures, samples):
    model = Model(EigenGAN(EigenGANConfig(widths=(4, 4, 4))).requires_grad_(False), Card())
    quality(candidates(model), [Projection()], open_source(pictures), samples=samples, seed=0)


OPTIONS = []


def run(options):
    usages = {}
    with tempfile.TemporaryDirectory() as scratch:
        (pictures := Path(scratch, "pictures")).mkdir()
        for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(5000, 16, 16, 3), dtype=np.uint8)):
            Image.fromarray(pixels).save(pictures / f"{index}.png")
        for samples in (5_000, 50_000):
            # The stand-in's features must never reach the real cache.
            environment = os.environ | {"HF_ASSETS_CACHE": str(Path(scratch, str(samples)))}
            usages[samples] = measure_python("-m", __name__, pictures, samples, env=environment)
    return table(growth("samples", usages))


if __name__ == "__main__":
    evaluate(sys.argv[1], int(sys.argv[2]))
