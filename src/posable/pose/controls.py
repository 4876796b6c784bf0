"""Named controls: a rig's drags, each solved once on the average picture and then confined to its part."""

import hashlib
from collections.abc import Callable, Iterator
from collections.abc import Generator as Steps
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.cache import once_per_generator
from posable.pose.confining import Gesture, confined
from posable.pose.cost import coarse_size, fine_size
from posable.pose.disk_cache import cache_path, read_cached, write_cached
from posable.pose.drawing import StageCache
from posable.pose.field import Pose
from posable.pose.flows import as_flow, places_of
from posable.pose.rigs import Control, rig_for
from posable.pose.sliders import Slider
from posable.pose.solver import solve
from posable.pose.space import pose_space

_VERSION = 2  # of the cached files: raise it whenever the method changes
_LEAST_CELLS = 2  # of the coarse features, within a control's reach; a smaller part needs the fine ones

_solved: Callable[[Generator], dict[Control, Tensor]] = once_per_generator(lambda _: {})


class _Drawing(NamedTuple):
    generator: Generator
    picture: Callable[..., Tensor]
    features: Callable[..., Tensor]


def controls_of(generator: Generator) -> tuple[Slider, ...]:
    """Return the sliders of the bundled rig that fits a generator. Each is solved when its direction is first read."""
    return tuple(
        Slider(control.name, "geometry", 1.0, control.name, partial(direction_of, generator, control), control.ends)
        for control in rig_for(generator)
    )


def direction_of(generator: Generator, control: Control) -> Tensor:
    """Return the change [latent_dim] of the latent that makes a control's whole gesture."""
    for _ in solve_control(generator, control):
        pass
    return control.strength * _solved(generator)[control]


def solve_control(generator: Generator, control: Control) -> Iterator[float]:
    """Solve a control unless it is cached, and yield the fraction done after each small piece of work."""
    solved = _solved(generator)
    if control in solved:
        return
    name = f"control-{hashlib.sha256(repr(control._replace(name='', strength=1)).encode()).hexdigest()[:16]}"
    path = None if generator.runs_users_code else cache_path(generator, name, _VERSION)
    if not (stored := read_cached(path) if path else {}):
        stored = {"direction": (yield from _fit(generator, control))[0]}
        if path:
            write_cached(path, stored)
    solved.setdefault(control, stored["direction"].to(generator.device))


@torch.inference_mode(False)
@torch.no_grad()
def _fit(generator: Generator, control: Control) -> Steps[float, None, Tensor]:
    space = pose_space(generator)
    size = coarse_size(generator) if control.reach * coarse_size(generator) >= _LEAST_CELLS else fine_size(generator)
    average = Pose(space.mean, torch.zeros_like(space.mean))
    runner = StageCache(generator)
    has_field = generator.field_slot is not None  # any other would stay behind when the subject moves
    poses = {}
    for amount in (1, -1) if control.ends[0] < 0 and not control.one_way else (1,):
        if control.slides:
            poses[amount] = average._replace(field=_sliding(control, amount, space.subject))
        else:
            drawing = _Drawing(generator, runner.picture, runner.features)
            poses[amount] = solve(space, drawing, average, control.constraints(amount), field=has_field).pose
        yield 0

    drag = control.constraints(1)
    moving = torch.cat([drag.points, drag.targets])[drag.moves.any(1).repeat(2)]
    place, watched = (_near(points, control.reach, space.subject).amax(0) for points in (moving, drag.points))
    gestures = [Gesture(amount, pose.latent - space.mean, pose.field) for amount, pose in poses.items()]
    return (yield from confined(generator, gestures, place, watched, size))


def _near(points: Tensor, reach: float, like: Tensor) -> Tensor:
    """Return for each point a disc [K, h, w] with a soft edge."""
    return torch.exp(-((torch.cdist(points, places_of(like)) / reach) ** 4)).unflatten(1, like.shape)


def _sliding(control: Control, amount: float, like: Tensor) -> Tensor:
    """Return the pose field that moves a disc around each point as a whole."""
    drag = control.constraints(amount)
    discs = _near((drag.points + drag.targets) / 2, control.reach, like).flatten(1)
    return as_flow(-(discs / discs.sum(0).clamp(min=1)).T @ drag.moves, like)
