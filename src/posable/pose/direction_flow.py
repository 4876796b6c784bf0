"""The optical flow that each of several latent directions causes in a generator's picture."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posable.core.model import Model
from posable.core.pictures import to_images, without_alpha
from posable.perception.flow import dis_flow

_FLOW_SIZE = 64


class DirectionFlows(NamedTuple):
    pictures: Tensor  # [1 + K, C, H, W] in -1..1, on the CPU: the latent's picture, then one for each direction
    flows: Tensor  # [K, h, w, 2] in normalised coordinates, from the first picture to each of the others


@torch.no_grad()
def direction_flows(model: Model, latent: Tensor, moves: Tensor) -> DirectionFlows:
    """Add each of `moves` [K, latent_dim] to `latent` [1, latent_dim], and measure the motion by DIS optical flow.

    All 1 + K pictures are synthesised as one batch, and any transparency is laid on white.
    """
    pictures = without_alpha(model.synthesize(torch.cat([latent, latent + moves])).clamp(-1, 1)).cpu()
    first, *others = to_images(pictures)
    flows = np.stack([dis_flow(first, other, _FLOW_SIZE) for other in others])
    return DirectionFlows(pictures, torch.from_numpy(flows))
