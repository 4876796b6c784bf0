"""How fitting and framing see pictures."""

import torch
from torch import Tensor

from posable.analysis.cache import once_per_generator
from posable.analysis.cost import is_large
from posable.core.devices import Placement
from posable.core.generator import Generator
from posable.perception.resnet import ResNetFeatures


@once_per_generator
def resnet_for(generator: Generator) -> ResNetFeatures:
    return ResNetFeatures(Placement(generator.device, generator.compute_dtype))


def typical_latents(generator: Generator) -> Tensor:
    """A fixed sample, of as many as can be drawn in a moment."""
    return generator.sample_latents(12 if is_large(generator) else 48, torch.Generator().manual_seed(0))
