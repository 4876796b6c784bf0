"""Drawing the pictures of an inversion on a large generator, quickly, and lined up with the photo."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.pictures import antialiased, without_alpha
from posable.pose.cost import sketch_size
from posable.pose.sketch import Sketcher
from posable.pose.space import pose_space
from posable.subject.frame import Frame

_FULL_PICTURE_EVERY = 8  # steps
_LEAST_WEIGHT = 0.3  # of the background, where that of the subject is 1
_FRAME_UNITS = (0.15, 0.15, 0.3)  # of shift and log scale, such that the latent's learning rate suits them


class SketchedDrawing:
    """Stands in for the generator during a descent towards `wanted`, a picture [1, C, h, w].

    Every few steps it draws in full. In between it adds the change of the early features to the last full picture.
    The picture is shifted and scaled by `alignment`, which may be optimised too: a generator that was trained on
    aligned pictures can match a loose crop only by leaving the latents that it poses well.
    """

    _sketcher: Sketcher  # fitted to the last full picture
    _detail: Tensor  # what that picture has beyond its sketch

    @torch.inference_mode(False)
    def __init__(self, generator: Generator, wanted: Tensor) -> None:
        self._generator = generator
        self._wanted = wanted.clone()
        self._steps = 0
        self.alignment = wanted.new_zeros(3, requires_grad=True)
        steadiness = pose_space(generator).statistics.steadiness[None, None]
        weights = (1.3 * steadiness / steadiness.max().clamp(min=1e-6)).clamp(_LEAST_WEIGHT, 1)
        self._weights = F.interpolate(weights, wanted.shape[2:], mode="bilinear")

    def __call__(self, latent: Tensor) -> Tensor:
        """Return the latent's picture in the photo's frame. Away from the subject, it fades into the photo."""
        picture = antialiased(self._sketch(latent), self._wanted.shape[2:])
        shift, scale = self._similarity()
        matrix = torch.cat([torch.eye(2, device=shift.device), -2 * shift[:, None]], dim=1) / scale
        grid = F.affine_grid(matrix[None], list(picture.shape), align_corners=False)
        differences = F.grid_sample(picture, grid, padding_mode="border", align_corners=False) - self._wanted
        return self._wanted + self._weights * differences

    def aligned(self, frame: Frame) -> Frame:
        """Return the part of the photo that the picture covers, given the frame that `wanted` was cut from."""
        shift, scale = (part.detach().cpu().double().numpy() for part in self._similarity())
        return Frame.around(frame.centre + shift * frame.extent, np.asarray(scale * frame.extent))

    def _similarity(self) -> tuple[Tensor, Tensor]:
        amounts = (self.alignment * self.alignment.new_tensor(_FRAME_UNITS)).clamp(-0.3, 0.3)
        return amounts[:2], amounts[2].exp()

    def _sketch(self, latent: Tensor) -> Tensor:
        generator = self._generator
        size = sketch_size(generator)
        is_due = self._steps % _FULL_PICTURE_EVERY == 0
        self._steps += 1
        if not is_due:
            return self._sketcher(generator.features(latent, size)) + self._detail
        states = list(generator.run(latent))
        assert states[-1].picture is not None
        features = generator.aligned(generator.stage_at(size), states[generator.stage_at(size)]).detach()
        picture = Sketcher.reduced(without_alpha(states[-1].picture), features)
        self._sketcher = Sketcher(picture.detach(), features)
        self._detail = picture.detach() - self._sketcher(features)
        return picture
