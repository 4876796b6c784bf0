"""Dragging by the latent transformer of Endo (2022), which answers in one pass and does not check its answer."""

import torch

from posable.core.model import Model
from posable.core.pictures import to_images, without_alpha
from posable.edit.drag.goal import Goal
from posable.edit.renderer import Renderer
from posable.edit.state import Scope
from posable.perception.flow import PointTracker, sample
from posable.pose.limits import Limits
from posable.pose.solver import Solution
from posable.pose.space import pose_space


@torch.inference_mode(False)
@torch.no_grad()
def transformer_solution(model: Model, renderer: Renderer, scope: Scope, goal: Goal) -> Solution:
    """Return the transformer's answer. The picture is measured only to say how far off that is."""
    generator, transformer = model.generator, model.transformer
    assert transformer is not None
    start = scope.pose
    latent = start.latent
    if scope.edit.inversion is None:
        features = renderer.features(latent, transformer.feature_size)[0]
    else:  # section 4.5: a photo's latent is unlike any that it was trained on
        latent = generator.mean_latent()
        features = generator.features(latent, transformer.feature_size)[0]
    held = torch.tensor(goal.held, dtype=torch.float32)
    points = start.sources(held)
    moves = start.sources(held.new_tensor(goal.points + goal.moves)) - points[: len(goal.points)]
    rows = generator.geometry_rows(latent)[0]
    change = generator.geometry_change(
        transformer.propose(rows, features, points.to(rows), moves.to(rows), goal.zoom)[None]
    )
    if transformer.is_calibrated:
        change = change * Limits(pose_space(generator), start).fraction_of(start, change)
    pose = start.plus(change)
    before, after = (to_images(without_alpha(renderer.picture(each.latent, each.field)))[0] for each in (start, pose))
    return Solution(pose, held + held.new_tensor(sample(PointTracker(before).follow(after), goal.held)))
