"""Acting out cues with a generator."""

import torch
from torch import Tensor

from posable.animate.driving.tracker import Cue
from posable.core.generator import Generator
from posable.pose.angles import Angles
from posable.pose.controls import controls_of
from posable.pose.field import Pose
from posable.pose.limits import Allows, Limits
from posable.pose.rotation import rotated
from posable.pose.space import pose_space


class Puppet:
    """Poses one subject as cues say, as far as the model can."""

    def __init__(self, generator: Generator, rest: Pose, first: Tensor, allows: Allows | None = None) -> None:
        """`first` is the subject's latent before it was posed, and `allows` a photo's own limit."""
        self._allows = allows
        self._generator = generator
        self._rest = rest
        self._first = first
        self._space = pose_space(generator)
        self._limits = Limits(self._space, rest)
        self._controls = controls_of(generator)

    @torch.no_grad()
    def pose(self, cue: Cue) -> Pose:
        """Return the subject's pose at rest, with a cue added."""
        pose = self._rest
        if cue.motions.any():
            change = self._space.change_of(torch.from_numpy(cue.motions))
            pose = pose.plus(self._limits.fraction_of(pose, change, self._allows) * change)
        for control, amount in zip(self._controls, cue.controls, strict=True):
            pose = control.moved(pose, float(amount)) if amount else pose
        angles = Angles(*cue.angles.tolist())
        return rotated(self._generator, pose, self._first, angles, self._allows) if any(angles) else pose
