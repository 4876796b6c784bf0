"""Measure the peak memory of `eval quality` on 5,000 and on 50,000 samples, against 5,000 real pictures.

A 16 px generator and a random projection of DINOv2's width stand in for the networks, whose memory does not depend on
the count, and which would take hours.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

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
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def main():
    peaks = []
    with tempfile.TemporaryDirectory() as scratch:
        (pictures := Path(scratch, "pictures")).mkdir()
        for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(5000, 16, 16, 3), dtype=np.uint8)):
            Image.fromarray(pixels).save(pictures / f"{index}.png")
        for samples in (5_000, 50_000):
            # The stand-in's features must never reach the real cache.
            environment = os.environ | {"HF_ASSETS_CACHE": str(Path(scratch, str(samples)))}
            command = [sys.executable, __file__, "--one", pictures, str(samples)]
            peaks.append(float(subprocess.check_output(command, env=environment)))
            print(f"{samples} samples: {peaks[-1]:.3f} GB")
    print(f"ten times as many: {peaks[1] / peaks[0]:.2f} of the memory")


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    one = arguments.parse_args().one
    evaluate(one[0], int(one[1])) if one else main()
