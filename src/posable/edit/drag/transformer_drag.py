"""Dragging by the latent transformer of Endo (2022), which answers in one pass and does not check its answer."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from posable.analysis.cost import is_large
from posable.analysis.drag_space import drag_space
from posable.analysis.pose_space import is_large_stylegan, pose_space
from posable.core.generator import Generator
from posable.core.pictures import to_images, without_alpha
from posable.core.transformer import Transformer
from posable.edit.drag.constraints import Goal
from posable.edit.drag.linear_solve import Limits
from posable.edit.drawing import PictureCache
from posable.edit.renderer import Renderer
from posable.edit.state import Scope
from posable.perception.flow import PointTracker, sample

_MOST_ROOM = 20  # the transformer takes no care to stretch little, so it gets the limits of this many points


class TransformerDrag:
    """Shows the transformer's answer. The picture is measured only to say how far off that is."""

    def __init__(
        self, generator: Generator, transformer: Transformer, renderer: Renderer, scope: Scope, goal: Goal
    ) -> None:
        self._generator = generator
        self._transformer = transformer
        self._renderer = renderer
        self._scope = scope
        self.latent = scope.latent
        self.moves: np.ndarray = np.zeros_like(goal.held)
        self.aim(goal)

    def aim(self, goal: Goal) -> None:
        self._goal = goal
        self.settled = False

    def follow(self) -> None:
        renderer = self._renderer
        self._answer(renderer.sketcher(self._scope.latent) if is_large(self._generator) else renderer.picture)

    def land(self) -> Iterator[None]:
        self._answer(self._renderer.picture)
        return iter(())

    def _answer(self, draw: PictureCache) -> None:
        change = proposed_change(self._generator, self._transformer, self._renderer, self._scope, self._goal)
        if self._transformer.is_calibrated:
            change = self._bounded(change)
        self.latent = self._scope.latent + change
        before, after = (to_images(without_alpha(draw(latent)))[0] for latent in (self._scope.latent, self.latent))
        self.moves = sample(PointTracker(before).follow(after), self._goal.held)
        self.settled = True

    def _bounded(self, change: Tensor) -> Tensor:
        """Shorten a change so that all drags on this pose together stay within limits."""
        earlier = self._scope.drag_offset if self._scope.drag_offset is not None else 0 * change
        if is_large_stylegan(self._generator):
            poses = pose_space(self._generator)
            step, offset = poses.offsets_of(torch.cat([change, earlier]))
            return change * poses.bounded(step, offset).norm() / step.norm().clamp(min=1e-20)
        space = drag_space(self._generator)
        limits = Limits(space, self._scope.latent, space.offset_of(earlier), points=_MOST_ROOM)
        return change * limits.fraction_allowed(space.offset_of(change))


def proposed_change(
    generator: Generator, transformer: Transformer, renderer: Renderer, scope: Scope, goal: Goal
) -> Tensor:
    """Return the change [1, latent_dim] of the latent that the transformer proposes for a goal."""
    latent = scope.latent
    if scope.edit.inversion is None:
        features = renderer.features(latent, transformer.feature_size)[0]
    else:  # section 4.5: a photo's latent is unlike any that it was trained on
        latent = generator.mean_latent()
        features = generator.features(latent, transformer.feature_size)[0]
    points, moves = map(latent.new_tensor, (goal.held, goal.moves))
    rows = transformer.propose(generator.geometry_rows(latent)[0], features, points, moves, goal.zoom)
    return generator.geometry_change(rows[None])
