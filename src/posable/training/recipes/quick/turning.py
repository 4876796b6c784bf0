"""Decides whether a set's subjects turn enough to need a gated generator, which costs picture quality on other sets."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from posable.core.devices import Placement
from posable.core.pictures import to_tensor
from posable.models.encoder.layout import PoseCoordinates, describe_layout
from posable.models.encoder.warm_start import ENCODER_SIZE
from posable.perception.resnet import ResNetFeatures
from posable.training.recipes.spec import Conditions

_LEAST_PICTURES = 64  # in fewer, chance alone can look like a turn
_MOST_PICTURES = 256
_LEAST_TURN = 0.45  # between aligned cat faces and aligned portraits; docs/lc-gan.md has their values
_BATCH = 32


def subjects_turn(conditions: Conditions) -> bool:
    """Return whether a turn from left to right is what changes the training pictures' layout most."""
    pictures = conditions.some_pictures(_MOST_PICTURES, ENCODER_SIZE)
    return len(pictures) >= _LEAST_PICTURES and turn_strength(pictures, conditions.placement) >= _LEAST_TURN


@torch.no_grad()
def turn_strength(pictures: Sequence[Image.Image], placement: Placement) -> float:
    """Return how much the main curve of these squares' layouts is a turn, as `PoseCoordinates.fit_curve` defines it."""
    resnet = ResNetFeatures(placement)
    pixels = to_tensor(torch.from_numpy(np.array(pictures)), placement.device)
    layouts, mirrored = (
        torch.cat([describe_layout(resnet(batch)).cpu() for batch in each.split(_BATCH)])
        for each in (pixels, pixels.flip(3))
    )
    with torch.random.fork_rng(devices=[]):  # the PCA is randomised, and a set must always get the same answer
        torch.default_generator.manual_seed(0)
        return PoseCoordinates(layouts.shape[1], 0, 0, coordinates=1).fit_curve(layouts, mirrored)
