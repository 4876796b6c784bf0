"""Drawing a turn in which the hair and the background stay as they were.

A generator without a geometry code has learned that other views have other surroundings. So only the subject's middle
is drawn from the turned latent. The rest of one feature map is the unturned one's, moved by the turn's own flow, and
the later layers draw on from both.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Activations, Generator
from posable.pose.cost import coarse_size, field_size, fine_size
from posable.pose.drawing import Draw, StageCache
from posable.pose.feature_flow import chained_flow
from posable.pose.feature_maps import blurred
from posable.pose.field import held_inside, warped, warped_picture
from posable.pose.flows import resized
from posable.pose.space import pose_space

_LEAST_SUBJECT = 0.08  # of `PoseSpace.subject`: below it, pictures have little in common
_LEAST_DEGREES = 0.05
_FLOW_STEPS = 4  # the longest turn then moves things by about a cell of the coarse features in each


def steady_drawing(generator: Generator, first: Tensor) -> Draw:
    """Return a function that draws as usual, but keeps the surroundings that a subject has at the angles of `first`."""
    runner = StageCache(generator)
    plain = runner.picture
    if generator.geometry_dim or not (space := pose_space(generator)).rotation.amounts.any():
        return plain
    index = generator.stage_at(fine_size(generator))
    middle = _softened(_softened(F.max_pool2d((space.subject[None] / _LEAST_SUBJECT).clamp(max=1), 5, 1, 2)))

    @torch.no_grad()
    def draw(latent: Tensor, field: Tensor) -> Tensor:
        degrees = space.amounts_of(latent - first) @ space.rotation.readout
        if degrees.abs().max() < _LEAST_DEGREES:
            return plain(latent, field)
        unturned = latent - space.change_of(degrees @ space.rotation.amounts)
        new = runner.run_to(latent, index)
        flow = chained_flow(partial(runner.features, size=coarse_size(generator)), latent, unturned, _FLOW_STEPS)
        flow = held_inside(_softened(flow.permute(2, 0, 1)), 0)  # or an ear at the edge would be mirrored
        old = runner.run_to(unturned, index)  # in this order, the runner has the first layers of both already

        def joined(new: Tensor, old: Tensor, crop: Callable[[Tensor], Tensor] = lambda maps: maps) -> Tensor:
            moved = warped_picture(crop(old).float(), flow)
            result = new.clone()
            crop(result).lerp_(moved.to(new), 1 - resized(middle, moved.shape[2:]).to(new))
            return result

        picture = None if new.picture is None or old.picture is None else joined(new.picture, old.picture)
        features = joined(new.features, old.features, partial(_without_margin, generator, index))
        return _drawn_on(generator, latent, field, Activations(features, picture), index)

    return draw


def _softened(maps: Tensor) -> Tensor:
    return blurred(F.pad(maps[None], [2] * 4, "replicate"), 1.5)[0, :, 2:-2, 2:-2]


def _without_margin(generator: Generator, index: int, features: Tensor) -> Tensor:
    stage = generator.stages[index]
    height, width = stage.shape
    left = (features.shape[3] - width) // 2
    return features[:, :, stage.margin : stage.margin + height, left : left + width]


def _drawn_on(generator: Generator, latent: Tensor, field: Tensor, state: Activations, index: int) -> Tensor:
    """Finish a picture from one stage's result, under a pose field."""
    field_index = generator.stage_at(field_size(generator))
    for later in range(index, len(generator.stages)):
        state = state if later == index else generator.run_stage(later, state, latent)
        if later == field_index and field.any():
            picture = None if state.picture is None else warped_picture(state.picture, field)
            state = Activations(warped(state.features, field, generator.stages[later]), picture)
    assert state.picture is not None
    return state.picture
