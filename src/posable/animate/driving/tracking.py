"""Reading a pose from each frame of some footage, with no detector for any kind of subject.

The generator is fitted to the first frame, where each pose slider's optical flow is measured. Each later frame's flow
from the first is then explained as a sum of those flows and a motion of the camera, by robust ridge regression.
After a jump, as between two photos, the flow begins from a `PoseGuesser`'s answer.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.animate.driving.chaining import FlowChain, Match
from posable.animate.driving.guessing import PoseGuesser
from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.core.pictures import on_white, to_images, without_alpha
from posable.core.sizes import fitted_size
from posable.perception.flow import WORKING_SIZE, dis_flow
from posable.photo.finding import POOR_MISMATCH, mismatch
from posable.photo.inversion import Inversion
from posable.photo.source import Photo
from posable.pose.sliders import slider_bank
from posable.subject.crop import Crop
from posable.subject.frame import Frame, cut, mostly_inside

_SLIDERS = 32
_PROBE = 1.0  # the units to each side at which a slider's flow is measured
_STRIDE = 2  # between the pixels whose flow is used
_SUBJECT_RADIUS = 0.2  # the deviation of the Gaussian window about the middle, as a fraction of the side
_CAMERA_DEVIATIONS = (10, 10, 1, 0.015)  # the priors of shift, scale and roll, where each slider's is 1
_NOISE = 0.0015  # of the flow, as a fraction of the side
_OUTLIER = 0.01  # a pixel that is explained this badly has half the weight
_REWEIGHTINGS = 4
_REFINEMENTS = 3
_LOST = 0.58  # of the subject unmatched; a head that is turned by 45 degrees leaves up to about half


class TrackedPose(NamedTuple):
    """How far each pose slider has moved since the first frame, and whether that was a jump from the frame before."""

    sliders: np.ndarray
    is_jump: bool


def pose_directions(generator: Generator) -> Tensor:
    """Return the directions [sliders, latent_dim] of the strongest pose sliders, which are a pose's coordinates.

    Each is scaled by its effect, so that weak sliders, which change the subject more than its pose, are used less.
    """
    sliders = [slider for slider in slider_bank(generator, "pose").sliders if slider.kind == "geometry"]
    if not sliders:
        raise PosableError("This model has no pose sliders, so it cannot follow anything. Animate its look instead.")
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
        self._first = first
        self._frame = first.crop.frame
        self._photo_size = first.photo.size
        height, width = flows.shape[1:3]
        self._size = width, height
        x, y = np.meshgrid(*((np.arange(side) + 0.5 - side / 2) / max(self._size) for side in self._size))
        camera = np.stack([np.dstack(each) for each in ((x**0, 0 * y), (0 * x, y**0), (x, y), (-y, x))])
        self._count = len(flows)
        deviations = np.reshape(_CAMERA_DEVIATIONS, (-1, 1, 1, 1))
        self._basis = np.concatenate([flows, deviations * camera])
        window = np.exp(-(x**2 + y**2) / (2 * _SUBJECT_RADIUS**2))
        self._chain = FlowChain(self._view(first.photo), window / window.sum())
        self._window = window[::_STRIDE, ::_STRIDE] / window[::_STRIDE, ::_STRIDE].sum()

    def follow(self, photo: Photo) -> TrackedPose | None:
        """Return the pose of the next frame, or None if the subject cannot be found in it."""
        view = self._view(photo)
        if (flow := self._chain.follow(view)) is not None:
            amounts = self._explain(flow)
            self._frame = self._shifted_frame(amounts, 0.5)  # so that one wrong frame cannot throw it off the subject
            return TrackedPose(amounts[: self._count], is_jump=False)
        match = self._search(view)
        amounts = self._explain(match.flow)
        if match.unmatched > _LOST or not self._shows_subject(photo, amounts):
            return None
        self._chain.go_on_from(view, match.flow)  # the crop stays, as a far turn reads partly as a shift
        return TrackedPose(amounts[: self._count], is_jump=True)

    @cached_property
    def _guesser(self) -> PoseGuesser:
        return PoseGuesser(self._first, pose_directions(self._first.generator))

    def _shifted_frame(self, amounts: np.ndarray, fraction: float) -> Frame:
        """Return the crop, moved by this fraction of the camera's shift."""
        shift = amounts[self._count :][:2] * _CAMERA_DEVIATIONS[:2] * self._frame.extent.max()
        moved = Frame.around(self._frame.centre + np.trunc(fraction * shift), self._frame.extent)
        return mostly_inside(moved, np.array(self._photo_size))

    def _shows_subject(self, photo: Photo, amounts: np.ndarray) -> bool:
        """Return whether the model recognises what was matched. Among many guesses, one may match by chance."""
        frame = self._shifted_frame(amounts, 1).scaled(self._photo_size, photo.size)
        return self._first.is_poor or mismatch(self._first.generator, photo, Crop(frame)) <= POOR_MISMATCH

    def _search(self, view: Image.Image) -> Match:
        """Find the flow to a frame that is unlike the one before, starting from a guess at its pose."""
        guess = self._guesser(view)
        best = self._chain.corrected(view, np.tensordot(guess.sliders, self._basis[: self._count], 1) + guess.shift)
        for _ in range(_REFINEMENTS):
            refined = self._chain.corrected(view, np.tensordot(self._explain(best.flow), self._basis, 1))
            if refined.unmatched >= best.unmatched:
                break
            best = refined
        return best

    def _view(self, photo: Photo) -> Image.Image:
        return on_white(
            Image.fromarray(cut(photo.pixels, self._frame.scaled(self._photo_size, photo.size), self._size))
        )

    def _explain(self, flow: np.ndarray) -> np.ndarray:
        """Fit the basis to a flow by iteratively reweighted least squares, under a Cauchy loss."""
        flow = flow[::_STRIDE, ::_STRIDE]
        basis = self._basis[:, ::_STRIDE, ::_STRIDE].reshape(len(self._basis), -1)
        weights = self._window
        for _ in range(_REWEIGHTINGS):
            weighted = basis * weights.repeat(2)
            amounts = np.linalg.solve(weighted @ basis.T + _NOISE**2 * np.eye(len(basis)), weighted @ flow.ravel())
            errors = np.square(flow - (amounts @ basis).reshape(flow.shape)).sum(2)
            weights = self._window / (1 + errors / _OUTLIER**2)
        return amounts
