"""An animation in which an edit's pose follows some footage."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from posable.core.model import Model
from posable.edit.animation import FRAME_RATE
from posable.edit.driving.footage import Footage
from posable.edit.driving.tracking import PoseTracker, pose_directions, slider_flows
from posable.edit.photo.inversion import invert
from posable.edit.renderer import Renderer
from posable.edit.state import Edit

_SMOOTHING_SECONDS = 0.06  # the deviation of the Gaussian
_MAX_CHANGE = 4.0  # of a slider, so that a lost subject does not melt the picture


class DrivenAnimation:
    """Moves an edit as the footage's subject moves from its first frame on. `track` comes before `frames`."""

    def __init__(self, model: Model, edit: Edit, footage: Footage) -> None:
        self._model = model
        self._edit = edit
        self._footage = footage
        self._poses = np.empty((0, 0))
        self.count = max(2, round(footage.times[-1] * FRAME_RATE) + 1)
        self.warning: str | None = None  # set by `track`

    def track(self) -> Iterator[float]:
        """Read the pose of every frame, in small pieces of work, and yield the fraction that is done after each."""
        footage = self._footage
        frames = footage.frames()
        for progress in invert(self._model, next(frames)):
            yield 0.5 * progress.fraction if progress.stage == "latent" else 0
        first = progress.finished
        assert first is not None
        if first.is_poor:
            self.warning = (
                f"The model does not recognise the first frame of {footage.name}, so the motion may be wrong. "
                "Begin with a clear, close view of a subject like the model's own."
            )
        flows = []
        for flow in slider_flows(first):
            flows.append(flow)
            yield 0.5
        tracker = PoseTracker(first, np.stack(flows))
        poses = [np.zeros(len(flows))]
        for frame in frames:
            poses.append(tracker.follow(frame))
            yield 0.5 + 0.5 * len(poses) / len(footage.times)
        self._poses = smoothed(np.stack(poses).clip(-_MAX_CHANGE, _MAX_CHANGE), footage.times, self.count)

    def frames(self) -> Iterator[Image.Image]:
        edit = self._edit
        renderer = Renderer(self._model.generator).for_edit(edit)
        directions = pose_directions(self._model.generator)
        for pose in directions.new_tensor(self._poses):
            yield renderer.image(replace(edit, latent=edit.latent + pose @ directions), preview=True)


def smoothed(poses: np.ndarray, times: np.ndarray, count: int) -> np.ndarray:
    """Resample poses [frames, sliders] to `count` even steps, and smooth them in time. The first becomes zero.

    A median of three removes a single wrong frame, and a Gaussian the jitter. Neither delays the motion.
    """
    even = np.stack([np.interp(np.linspace(0, times[-1], count), times, each) for each in poses.T], axis=1)
    padded = np.pad(even, ((1, 1), (0, 0)), "edge")
    medians = np.median([padded[:-2], even, padded[2:]], axis=0)
    deviation = _SMOOTHING_SECONDS * FRAME_RATE
    blurred = cv2.GaussianBlur(medians, (1, 0), 0, sigmaY=deviation, borderType=cv2.BORDER_REPLICATE)
    return blurred - blurred[0]
