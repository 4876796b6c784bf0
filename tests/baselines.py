"""Small models for the baselines' rows."""

import torch

from posable.core.card import Card
from posable.core.model import Model
from posable.models.eigengan import EigenGAN, EigenGANConfig


def tiny_eigengan(levels=4):
    torch.manual_seed(0)
    config = EigenGANConfig(widths=(8,) * levels, axes=3, noise_rows=2)
    return Model(EigenGAN(config).requires_grad_(False), Card())
