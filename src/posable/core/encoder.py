"""The interface of a ReStyle encoder (Alaluf, Patashnik and Cohen-Or, ICCV 2021), which inverts photos."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from pydantic import BaseModel
from torch import Tensor, nn


class View(NamedTuple):
    """A view is an encoder's input: pictures at its size, and their features."""

    pictures: Tensor  # [N, 3, size, size]
    features: list[Tensor]  # layers 1 to 3 of the frozen ResNet-18


class Encoder(nn.Module, ABC):
    """An encoder inverts a picture by starting from the average latent, and correcting it `passes` times."""

    config: BaseModel
    size: int  # of the views that it takes
    passes: int

    @abstractmethod
    def forward(self, wanted: View, current: View) -> Tensor:
        """Predict the change [N, latent_dim] that takes the current pictures' latents towards the wanted pictures."""
