"""Dragging by the latent transformer of Endo (2022), which answers in one pass."""

import torch
from torch import Tensor

from posable.core.model import Model
from posable.core.pictures import to_images, without_alpha
from posable.edit.drag.goal import Goal
from posable.edit.drag.regions import similarity_between
from posable.edit.renderer import Renderer
from posable.edit.state import Scope
from posable.perception.flow import PointTracker, sample
from posable.pose.plan import Constraints
from posable.pose.solver import Solution


def transformer_step(model: Model, renderer: Renderer, scope: Scope, goal: Goal, natural: Constraints) -> Tensor:
    """Return the transformer's change of the latent for the share of a drag that the natural motions should make.

    It is given no more than that share. Its pairs hold no blink or tilt, so it would draw another subject for one.
    """
    zoom = 1.0 if goal.zoom == 1 else similarity_between(natural.points.numpy(), natural.targets.numpy()).scale
    return _proposed(model, renderer, scope, natural.points, natural.moves, zoom)


@torch.inference_mode(False)
@torch.no_grad()
def demo_solution(model: Model, renderer: Renderer, scope: Scope, goal: Goal) -> Solution:
    """Answer as the author's demo does, for his own checkpoints. The picture only tells how far off that is."""
    start = scope.pose
    held = torch.tensor(goal.held, dtype=torch.float32)
    points = start.sources(held)
    moves = start.sources(held.new_tensor(goal.points + goal.moves)) - points[: len(goal.points)]
    pose = start.plus(_proposed(model, renderer, scope, points, moves, goal.zoom))
    before, after = (to_images(without_alpha(renderer.picture(each.latent, each.field)))[0] for each in (start, pose))
    return Solution(pose, held + held.new_tensor(sample(PointTracker(before).follow(after), goal.held)))


def _proposed(model: Model, renderer: Renderer, scope: Scope, points: Tensor, moves: Tensor, zoom: float) -> Tensor:
    generator, transformer = model.generator, model.transformer
    assert transformer is not None
    if scope.edit.inversion is None:
        latent = scope.pose.latent
        features = renderer.features(latent, transformer.feature_size)[0]
    else:  # section 4.5: a photo's latent is unlike any that it was trained on
        latent = generator.mean_latent()
        features = generator.features(latent, transformer.feature_size)[0]
    rows = generator.geometry_rows(latent)[0]
    return generator.geometry_change(transformer.propose(rows, features, points.to(rows), moves.to(rows), zoom)[None])
