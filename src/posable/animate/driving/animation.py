"""An animation in which an edit's pose follows some footage."""

from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from posable.animate.driving.footage import Footage
from posable.animate.driving.tracking import PoseTracker, TrackedPose, pose_directions, slider_flows
from posable.animate.timing import FRAME_RATE
from posable.core.errors import PosableError
from posable.core.model import Model
from posable.edit.masks import Mask
from posable.edit.renderer import Renderer
from posable.edit.state import Edit, Scope
from posable.photo.inversion import invert

_SMOOTHING_SECONDS = 0.06  # the deviation of the Gaussian
_JUMP_SECONDS = 0.6
_MAX_CHANGE = 4.0  # of a slider, so that a lost subject does not melt the picture


class DrivenAnimation:
    """Moves an edit as the footage's subject moves from its first frame on. `track` comes before `frames`."""

    def __init__(self, model: Model, edit: Edit, footage: Footage, mask: Mask | None = None) -> None:
        """With a mask, only that part moves."""
        self._model = model
        self._scope = Scope(edit, mask)
        self._footage = footage
        self._poses = np.empty((0, 0))
        self.count = _frame_count(footage.times)  # `track` raises it if there are jumps to make time for
        self.warnings: list[str] = []  # filled by `track`

    def track(self) -> Iterator[float]:
        """Read the pose of every frame, in small pieces of work, and yield the fraction that is done after each."""
        footage = self._footage
        frames = footage.frames()
        for progress in invert(self._model, next(frames)):
            yield 0 if progress.stage == "encoder" else 0.5 * progress.fraction
        first = progress.finished
        assert first is not None
        if first.is_poor:
            self.warnings.append(
                f"The model does not recognise the first frame of {footage.name}, so the motion may be wrong. "
                "Begin with a clear, close view of a subject like the model's own."
            )
        flows = []
        for flow in slider_flows(first):
            flows.append(flow)
            yield 0.5
        tracker = PoseTracker(first, np.stack(flows))
        followed = {0: TrackedPose(np.zeros(len(flows)), is_jump=False)}  # by the frames' numbers
        for number, frame in enumerate(frames, 1):
            if pose := tracker.follow(frame):
                followed[number] = pose
            yield 0.5 + 0.5 * (number + 1) / len(footage.times)
        self._check_lost([number for number in range(len(footage.times)) if number not in followed])
        times = _paced(footage, [number for number, pose in followed.items() if pose.is_jump])
        self.count = _frame_count(times)
        followed[len(times) - 1] = followed[max(followed)]  # the last pose that was found is held to the end
        poses = np.stack([pose.sliders for pose in followed.values()]).clip(-_MAX_CHANGE, _MAX_CHANGE)
        self._poses = smoothed(poses, times[[*followed]], self.count)

    def _check_lost(self, lost: list[int]) -> None:
        """Warn of the frames in which the subject was not found, or raise an error if that is all but the first."""
        name = self._footage.name
        total = len(self._footage.times)
        way_out = "Give views of one subject, each turned by at most 45 degrees from the first."
        if len(lost) == total - 1:
            raise PosableError(f"The subject of the first frame of {name} is not found in any other. {way_out}")
        if lost:
            self.warnings.append(
                f"The subject is not found in {len(lost)} of the {total} frames of {name}, first in frame "
                f"{lost[0] + 1}, so those are left out. {way_out}"
            )

    def frames(self) -> Iterator[Image.Image]:
        scope = self._scope
        renderer = Renderer(self._model.generator).for_edit(scope.edit)
        directions = pose_directions(self._model.generator)
        for pose in directions.new_tensor(self._poses):
            yield renderer.image(scope.posed(scope.pose.plus(pose[None] @ directions)), preview=True)


def _frame_count(times: np.ndarray) -> int:
    return max(2, round(times[-1] * FRAME_RATE) + 1)


def _paced(footage: Footage, jumps: list[int]) -> np.ndarray:
    """Return the frames' times, with a while for the jump to each of these frames if the footage may be stretched."""
    if footage.may_last is None or not jumps:
        return footage.times
    gaps = np.diff(footage.times, prepend=0)
    gaps[jumps] = _JUMP_SECONDS
    return gaps.cumsum() * min(1, footage.may_last / gaps.sum())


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
