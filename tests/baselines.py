"""Small models for the baselines' rows, and a quick feature network."""

import numpy as np
import torch

from posable.core.card import Card
from posable.core.model import Model
from posable.models.generators.eigengan import EigenGAN, EigenGANConfig


def tiny_eigengan(levels=4):
    torch.manual_seed(0)
    config = EigenGANConfig(widths=(8,) * levels, axes=3, noise_rows=2)
    return Model(EigenGAN(config).requires_grad_(False), Card())


class Thumbnails:
    """In DINOv2's place, where a test needs hundreds of pictures. It counts those that it sees."""

    name = "dinov2"
    seen = 0

    def __call__(self, images):
        self.seen += len(images)
        return torch.from_numpy(np.array([image.convert("RGB").resize((2, 2)) for image in images])).flatten(1) / 32
