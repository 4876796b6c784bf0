"""Acting out cues with a generator."""

import numpy as np
import torch

from posable.animate.driving.tracker import Cue
from posable.core.generator import Generator
from posable.edit.renderer import Renderer
from posable.edit.state import Edit, Scope
from posable.pose.angles import Angles
from posable.pose.controls import controls_of
from posable.pose.limits import Limits
from posable.pose.space import pose_space


class Puppet:
    """Poses the subject of one scope as cues say, as far as the model can."""

    def __init__(self, generator: Generator, rest: Scope) -> None:
        self._rest = rest
        self._renderer = Renderer(generator).for_edit(rest.edit)
        self._allows = self._renderer.limit_for(rest.edit)
        self._space = pose_space(generator)
        self._limits = Limits(self._space, rest.pose)
        self._controls = controls_of(generator)

    @torch.no_grad()
    def edit(self, cue: Cue) -> Edit:
        """Return the edit at rest, with a cue added."""
        pose = self._rest.pose
        if cue.motions.any():
            change = self._space.change_of(torch.from_numpy(cue.motions))
            pose = pose.plus(self._limits.fraction_of(pose, change, self._allows) * change)
        for control, amount in zip(self._controls, cue.controls, strict=True):
            assert control.ends is not None
            pose = control.moved(pose, float(np.clip(amount, *control.ends))) if amount else pose  # beyond, parts break
        angles = Angles(*cue.angles.tolist())
        return self._rest.posed(self._renderer.rotated(self._rest.edit, pose, angles) if any(angles) else pose)
