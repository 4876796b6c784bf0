"""How far poses may go. Beyond these limits pictures melt or tear."""

from collections.abc import Callable

import torch
from torch import Tensor

from posable.pose.field import Pose, stretch
from posable.pose.flows import relative
from posable.pose.space import PoseSpace

_MOST_LENGTH = 9.0  # of all drags on one pose together, in `PoseSpace.length`
_MOST_STRETCH = 0.9  # of their pose field, as a logarithm
_HALVINGS = 7

Allows = Callable[[Pose], bool]  # a further limit on turns, such as the pixels that a photo has


class Limits:
    """Tells how much of a change is within the limits. A pose that began beyond one may only stay or come back."""

    def __init__(self, space: PoseSpace, start: Pose) -> None:
        self._space = space
        self._most = torch.tensor([1, _MOST_LENGTH, _MOST_STRETCH]).maximum(self._measures(start)) + 1e-3

    def fraction_of(self, pose: Pose, change: Tensor, allows: Allows | None = None) -> float:
        """Return how much of a change of the latent may be added to a pose."""
        return self.furthest(lambda fraction: pose.plus(fraction * change), allows)[0]

    def furthest(self, pose_at: Callable[[float], Pose], allows: Allows | None = None) -> tuple[float, Pose | None]:
        """Return the greatest fraction, from 0 to 1, whose pose is within the limits, and that pose if there is one."""
        low, high, fraction = 0.0, 1.0, 1.0
        best = None
        for _ in range(_HALVINGS + 1):
            if (self._measures(pose := pose_at(fraction)) <= self._most).all() and (allows is None or allows(pose)):
                low, best = fraction, pose
            else:
                high = fraction
            if low == high:
                break
            fraction = (low + high) / 2
        return low, best

    def _measures(self, pose: Pose) -> Tensor:
        space = self._space
        degrees = space.degrees_of(pose.latent)
        least, greatest = space.angle_ranges.T
        # A head cannot turn and nod to both ends at once.
        turned = float((degrees / greatest.where(degrees > 0, least)).nan_to_num(0, 0, 0).norm())
        length = float(space.length(space.offsets.of(pose.drag_offset)))
        natural = pose.undragged().plus(space.change_of(space.amounts_of(pose.drag_offset)))
        stretched = stretch(relative(space.field.of(pose), space.field.of(natural)))
        return torch.tensor([turned, length, stretched])
