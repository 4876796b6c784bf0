"""The activation functions that a StyleGAN may have been built with."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.models.layers import RELU_GAIN, leaky

Activation = Literal["linear", "relu", "lrelu", "tanh", "sigmoid", "elu", "selu", "softplus", "swish"]


class Scaled(NamedTuple):
    """An activation computes function(gain * x). A rectifier's gain comes first, as it is free in the layer before."""

    function: Callable[[Tensor], Tensor]
    gain: float = 1.0


def _identity(x: Tensor) -> Tensor:
    return x


def _swish(x: Tensor) -> Tensor:
    return RELU_GAIN * F.silu(x)


ACTIVATIONS: dict[Activation, Scaled] = {
    "linear": Scaled(_identity),
    "relu": Scaled(F.relu, RELU_GAIN),
    "lrelu": Scaled(leaky, RELU_GAIN),
    "tanh": Scaled(torch.tanh),
    "sigmoid": Scaled(torch.sigmoid),
    "elu": Scaled(F.elu),
    "selu": Scaled(F.selu),
    "softplus": Scaled(F.softplus),
    "swish": Scaled(_swish),
}
