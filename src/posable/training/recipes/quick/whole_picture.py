"""The paper's discriminator, made small, which judges a picture as a whole.

The projected discriminator judges patches, so it accepts a face whose eyes, nose and mouth do not fit together.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.models.discriminators.lcgan import Discriminator
from posable.training.objective import Step
from posable.training.recipes import lcgan_equations as equations
from posable.training.recipes.soap import adversarial_soap

_WIDTHS = (64, 64, 64, 32, 16)  # at 4, 8, ... px
_SIZE = 2 << len(_WIDTHS)  # it sees pictures of every size at this one
_LR = 0.015
_DENSE_LR_MULTIPLIER = 100.0
_R1_WEIGHT = 16.0
_R1_EVERY = 8


class WholePictureCritic:
    """Holds that discriminator and its optimiser, and computes their losses."""

    def __init__(self, placement: Placement) -> None:
        self.discriminator = placement.take(Discriminator(_WIDTHS, embedding_width=1))
        del self.discriminator.projections  # equation 6 uses the projected discriminator's heads
        self.optimizer = adversarial_soap(self.discriminator, _LR, _DENSE_LR_MULTIPLIER)
        self._dtype = placement.dtype

    def losses(self, real: Tensor, fake: Tensor, step: Step) -> tuple[Tensor, Tensor]:
        """Return equation 5, and equation 3 with lazy R1. The fake pictures are a whole multiple of the real ones."""
        with_r1 = step.number % _R1_EVERY == 1
        real = _at_size(real).detach().requires_grad_(with_r1)
        real_logits, fake_logits = (self._logits(pictures, len(real)) for pictures in (real, _at_size(fake)))
        own = equations.discriminator_loss(real_logits, fake_logits)
        if with_r1:
            own = own + _R1_WEIGHT / 2 * equations.r1_penalty(real_logits, real)
        return equations.generator_loss(fake_logits), own

    def _logits(self, pictures: Tensor, group: int) -> Tensor:
        trunk = self.discriminator.trunk(pictures.to(self._dtype, memory_format=torch.channels_last))
        return self.discriminator.logits(trunk, group)


def _at_size(pictures: Tensor) -> Tensor:
    side = pictures.shape[-1]
    return F.avg_pool2d(pictures, side // _SIZE) if side >= _SIZE else F.interpolate(pictures, _SIZE, mode="bilinear")
