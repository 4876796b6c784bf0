"""Sliders from the last step, from a published direction and from a rig. `examples` makes them from pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import Generator, Kind
from posable.edit.examples import SliderProgress
from posable.edit.masks import Mask
from posable.edit.session.session import Session
from posable.pose.confining import Gesture, confined
from posable.pose.controls import direction_of, solve_control
from posable.pose.cost import coarse_size
from posable.pose.rigs import Control
from posable.pose.sliders import Slider, added_slider, origin_of

_STEP_ENDS = (-1.0, 1.0)


def step_slider(session: Session, title: str) -> Iterator[SliderProgress]:
    """Return the work that makes a slider of the last step. Only a masked step takes more than one piece."""
    generator = session.model.generator
    before, after = session.last_step()
    is_masked = after.layers and after.layers[-1] not in before.layers and torch.equal(before.latent, after.latent)
    mask = after.layers[-1].mask if is_masked else None
    old, new = before.pose_in(mask), after.pose_in(mask)
    change, field = new.latent - old.latent, new.field - old.field
    if not (change.any() or field.any()):
        raise PosableError("The last step changed neither the pose nor the look. Make the change first.")
    kind = "geometry" if field.any() else _kind_of(generator, change)
    if mask is None:
        return iter([SliderProgress(1, added_slider("step", title, kind, change[0], _STEP_ENDS, field))])
    if kind == "appearance":
        raise PosableError("A slider can keep a pose to one part, but not a look. Make it again without the mask.")
    return _from_masked(generator, title, Gesture(1, change * generator.columns_of(kind), field), mask)


def direction_slider(generator: Generator, title: str, direction: Tensor) -> Iterator[SliderProgress]:
    """Return the one piece of work that makes the slider of which a unit adds a direction [1, latent_dim]."""
    if not direction.any():
        raise PosableError("That direction is all zeros, so it would change nothing.")
    return iter([SliderProgress(1, added_slider("direction", title, _kind_of(generator, direction), direction[0]))])


def rig_sliders(generator: Generator, controls: Sequence[Control]) -> Iterator[SliderProgress]:
    """Solve a rig's controls in small pieces of work. The last piece of each holds its slider."""
    for index, control in enumerate(controls):
        yield from (SliderProgress((index + done) / len(controls)) for done in solve_control(generator, control))
        slider = added_slider("rig", control.name, "geometry", direction_of(generator, control), control.ends)
        yield SliderProgress((index + 1) / len(controls), slider)


def add_made_slider(session: Session, slider: Slider) -> None:
    """Add a finished slider. If it makes the current step, that step becomes a move of it from 0 to 1."""
    session.add_slider(slider)
    history = session.history
    before, after = history.steps[max(history.position - 1, 0)], history.committed
    is_that_step = torch.equal((after.latent - before.latent)[0], slider.direction) and after.layers == before.layers
    if origin_of(slider) == "step" and is_that_step and not history.has_draft:
        values = before.slider_values | {(slider.kind, slider.name): 1.0}
        moved = replace(before, latent=after.latent, pose_field=after.pose_field, slider_values=values)
        history.amend(replace(moved, action=after.action))


def _from_masked(generator: Generator, title: str, gesture: Gesture, mask: Mask) -> Iterator[SliderProgress]:
    place = torch.from_numpy(mask.weights).float()
    steps = confined(generator, [gesture], place, place, coarse_size(generator))
    try:
        while True:
            yield SliderProgress(next(steps))
    except StopIteration as end:
        yield SliderProgress(1, added_slider("step", title, "geometry", end.value[0], _STEP_ENDS))


def _kind_of(generator: Generator, change: Tensor) -> Kind:
    return "geometry" if change[:, generator.columns_of("geometry")].any() else "appearance"
