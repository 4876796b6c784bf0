"""Drawing the pictures of a fit on a large generator, most of them from its early features alone."""

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.core.pictures import without_alpha
from posable.pose.cost import COARSE_SIZE, sketch_size
from posable.pose.sketch import Sketcher

COARSE_STEPS = 20  # they find the pose, at a quarter of the cost
_FULL_PICTURE_EVERY = 8  # steps


class QuickDrawing:
    """Stands in for the generator during a descent.

    Every few steps it draws in full. In between it adds the change of the early features to the last full picture.
    """

    _sketcher: Sketcher  # fitted to the last full picture
    _detail: Tensor  # what that picture has beyond its sketch

    def __init__(self, generator: Generator) -> None:
        self._generator = generator
        self._step = -COARSE_STEPS

    def __call__(self, latent: Tensor) -> Tensor:
        step, self._step = self._step, self._step + 1
        size = COARSE_SIZE if step < 0 else sketch_size(self._generator)
        if step == -COARSE_STEPS or step % _FULL_PICTURE_EVERY == 0:
            with torch.set_grad_enabled(step >= 0):  # the colours come later
                picture = self._drawn_in_full(latent, size)
            if step >= 0:
                return picture
        return self._sketcher(self._generator.features(latent, size)) + self._detail

    def _drawn_in_full(self, latent: Tensor, size: int) -> Tensor:
        generator = self._generator
        states = list(generator.run(latent))
        assert states[-1].picture is not None
        features = generator.aligned(generator.stage_at(size), states[generator.stage_at(size)]).detach()
        picture = Sketcher.reduced(without_alpha(states[-1].picture), features)
        self._sketcher = Sketcher(picture.detach(), features)
        self._detail = picture.detach() - self._sketcher(features)
        return picture
