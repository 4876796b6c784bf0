"""Reading a pose from each frame of some footage, with no detector for any kind of subject.

The generator is fitted to the first frame, where each pose slider's optical flow is measured. Each later frame's flow
from the first is then explained as a sum of those flows and a motion of the camera, by robust ridge regression.
"""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.analysis.sliders import slider_bank
from posable.core.generator import Generator
from posable.core.pictures import on_white, to_images, without_alpha
from posable.edit.driving.chaining import FlowChain
from posable.edit.photo.crop import mostly_inside
from posable.edit.photo.frame import Frame, cut
from posable.edit.photo.inversion import Inversion
from posable.edit.photo.raster import fitted_size
from posable.edit.photo.source import Photo
from posable.perception.flow import WORKING_SIZE, dis_flow

_SLIDERS = 32
_PROBE = 1.0  # the units to each side at which a slider's flow is measured
_STRIDE = 2  # between the pixels whose flow is used
_SUBJECT_RADIUS = 0.2  # the deviation of the Gaussian window about the middle, as a fraction of the side
_CAMERA_DEVIATIONS = (10, 10, 1, 0.015)  # the priors of shift, scale and roll, where each slider's is 1
_NOISE = 0.0015  # of the flow, as a fraction of the side
_OUTLIER = 0.01  # a pixel that is explained this badly has half the weight
_REWEIGHTINGS = 4


def pose_directions(generator: Generator) -> Tensor:
    """Return the strongest pose sliders' directions [sliders, latent_dim], in which a pose is told.

    Each is scaled by its effect, so that weak sliders, which change the subject more than its pose, are used less.
    """
    sliders = [slider for slider in slider_bank(generator, "pose").sliders if slider.kind == "geometry"]
    return torch.stack([slider.effect * slider.direction for slider in sliders[:_SLIDERS]])


def slider_flows(fitted: Inversion) -> Iterator[np.ndarray]:
    """Yield the flow [h, w, 2] that one unit of each pose slider causes in a fitted picture."""
    generator = fitted.generator
    size = fitted_size(generator.shape[::-1], WORKING_SIZE)

    @torch.no_grad()
    def picture(change: Tensor | float) -> Image.Image:
        return to_images(without_alpha(generator.synthesize(fitted.latent + change)))[0].resize(size, reducing_gap=2)

    middle = picture(0)
    for direction in pose_directions(generator):
        back, forth = (dis_flow(middle, picture(side * _PROBE * direction)) for side in (-1, 1))
        yield (forth - back) / (2 * _PROBE)


class PoseTracker:
    """Tells how far each pose slider has moved since the first frame. Its crop follows the subject about."""

    def __init__(self, first: Inversion, flows: np.ndarray) -> None:
        """`first` is the fit of the first frame, and `flows` are its `slider_flows`."""
        self._frame = first.frame
        self._photo_size = first.photo.size
        height, width = flows.shape[1:3]
        self._size = width, height
        self._chain = FlowChain(self._view(first.photo), (height, width))
        x, y = np.meshgrid(*((np.arange(side) + 0.5 - side / 2) / max(self._size) for side in self._size))
        camera = np.stack([np.dstack(each) for each in ((x**0, 0 * y), (0 * x, y**0), (x, y), (-y, x))])
        self._count = len(flows)
        deviations = np.reshape(_CAMERA_DEVIATIONS, (-1, 1, 1, 1))
        self._basis = np.concatenate([flows, deviations * camera])[:, ::_STRIDE, ::_STRIDE]
        window = np.exp(-(x**2 + y**2) / (2 * _SUBJECT_RADIUS**2))[::_STRIDE, ::_STRIDE]
        self._window = window / window.sum()

    def follow(self, photo: Photo) -> np.ndarray:
        """Return the pose [sliders] of the next frame."""
        amounts = self._explain(self._chain.follow(self._view(photo))[::_STRIDE, ::_STRIDE])
        shift = amounts[self._count :][:2] * _CAMERA_DEVIATIONS[:2] * self._frame.extent.max()
        # Half of the way, so that one wrong frame does not throw the crop off the subject.
        moved = Frame.around(self._frame.centre + np.trunc(shift / 2), self._frame.extent)
        self._frame = mostly_inside(moved, np.array(self._photo_size))
        return amounts[: self._count]

    def _view(self, photo: Photo) -> Image.Image:
        return on_white(
            Image.fromarray(cut(photo.pixels, self._frame.scaled(self._photo_size, photo.size), self._size))
        )

    def _explain(self, flow: np.ndarray) -> np.ndarray:
        """Fit the basis to a flow by iteratively reweighted least squares, under a Cauchy loss."""
        basis = self._basis.reshape(len(self._basis), -1)
        weights = self._window
        for _ in range(_REWEIGHTINGS):
            weighted = basis * weights.repeat(2)
            amounts = np.linalg.solve(weighted @ basis.T + _NOISE**2 * np.eye(len(basis)), weighted @ flow.ravel())
            errors = np.square(flow - np.tensordot(amounts, self._basis, 1)).sum(2)
            weights = self._window / (1 + errors / _OUTLIER**2)
        return amounts
