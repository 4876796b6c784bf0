"""What fitting a photo needs from a ReStyle encoder (Alaluf, Patashnik and Cohen-Or, ICCV 2021)."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from pydantic import BaseModel
from torch import Tensor, nn


class View(NamedTuple):
    pictures: Tensor  # [N, 3, size, size]
    features: list[Tensor]  # layers 1 to 3 of the frozen ResNet-18


class Encoder(nn.Module, ABC):
    """It starts from the average latent, and corrects that `passes` times."""

    config: BaseModel
    size: int  # of the views that it takes
    passes: int

    @abstractmethod
    def forward(self, wanted: View, current: View) -> Tensor:
        """The change [N, latent_dim] that takes the current pictures' latents towards the wanted pictures."""
