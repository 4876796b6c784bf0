"""The interface of a latent transformer (Endo, 2022), which answers a drag in one forward pass."""

from abc import ABC, abstractmethod

from pydantic import BaseModel
from torch import Tensor, nn

# While the i or o key is held, the logarithm of the zoom grows by this much for a drag across the whole picture.
KEY_ZOOM_RATE = 2.0


class Transformer(nn.Module, ABC):
    config: BaseModel
    feature_size: int  # of the generator's feature map that it reads
    is_calibrated: bool  # a drag moves about as far as the pointer, so it can make the first step of the solver

    @property
    @abstractmethod
    def drag_gain(self) -> float:
        """How many times as far `propose` goes as the likeliest change would, which stops short of the pointer."""

    @abstractmethod
    def propose(self, rows: Tensor, features: Tensor, points: Tensor, moves: Tensor, zoom: float) -> Tensor:
        """Predict the change [slots, width] of a latent's geometry rows that carries out a drag.

        `features` [C, h, w] are that latent's. `points` [K, 2] and `moves` [D, 2] are normalised by the picture's
        longer side. The first D points move, and their surroundings grow by the factor `zoom`. The rest are anchors.
        """
