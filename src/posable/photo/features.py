"""Preparing a photo and a generator's pictures for comparison, by pixels and by ResNet features."""

import numpy as np
import torch
from torch import Tensor

from posable.core.devices import Placement
from posable.core.generator import Generator
from posable.core.pictures import to_tensor, without_alpha
from posable.perception.resnet import ResNetFeatures
from posable.pose.cache import once_per_generator


@once_per_generator
def resnet_for(generator: Generator) -> ResNetFeatures:
    """Return the frozen ResNet-18, on the generator's device and in its precision."""
    return ResNetFeatures(Placement(generator.device, generator.compute_dtype))


def to_picture(pixels: np.ndarray, channels: int, device: torch.device) -> Tensor:
    """Convert a photo's sRGB pixels to a picture [1, C, H, W] on white, which is grey for a one-channel generator."""
    picture = without_alpha(to_tensor(pixels[None], device))
    return picture.mean(1, keepdim=True) if channels == 1 else picture
