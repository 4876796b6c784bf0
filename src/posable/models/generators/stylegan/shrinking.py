"""Fits the last toRGB layer of a StyleGAN that has lost its last blocks, so that it draws the same picture, smaller."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.models.layers import Dense

_PICTURES = 16
_RIDGE = 1e-3  # as a fraction of the mean of the Gram matrix's diagonal


@torch.no_grad()
def silence(to_rgb: nn.Module, style: Dense) -> None:
    """Make a toRGB layer draw nothing, and give it a style of 1 for every latent."""
    for weight in to_rgb.parameters():
        weight.zero_()
    style.bias.fill_(1)


@torch.no_grad()
def regress_missing_picture(smaller: Generator, origin: Generator) -> tuple[Tensor, Tensor]:
    """Regress what `smaller` lacks of `origin`'s reduced pictures on the features of its last block.

    Returns a weight [outputs, features] and a bias. If the picture is larger than the features, the outputs are a
    cell's pixels, in the order of `pixel_unshuffle`.
    """
    last = len(smaller.stages) - 1
    grams = []
    products = []
    for z in torch.randn(_PICTURES, 1, origin.z_dim, generator=torch.Generator().manual_seed(0)):
        states = list(origin.run(origin.map(z.to(origin.device))))
        features = states[last].features.float().cpu()
        picture = states[-1].picture
        assert picture is not None
        reduced = F.avg_pool2d(picture, origin.resolution // smaller.resolution).cpu()
        missing = reduced - smaller(z.to(smaller.device)).cpu()
        outputs = F.pixel_unshuffle(missing, smaller.resolution // max(features.shape[2:]))[0].flatten(1)
        inputs = F.pad(features[0].flatten(1), (0, 0, 0, 1), value=1.0)
        grams.append((inputs @ inputs.T).double())
        products.append((inputs @ outputs.T).double())
    gram = torch.stack(grams).sum(0)
    ridge = _RIDGE * gram.diagonal().mean() * torch.eye(len(gram))
    solution = torch.linalg.solve(gram + ridge, torch.stack(products).sum(0)).float()
    return solution[:-1].T, solution[-1]
