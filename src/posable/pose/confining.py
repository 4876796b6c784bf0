"""Confining a gesture to one place, as a single change of the latent that makes it on any subject.

Each of several subjects gets target features: the gesture's within the place, and its own elsewhere. The change is
fitted to all of them, under the prior of local changes. So what the gesture did to the other eye, the hair or one
subject alone is left out.
"""

from collections.abc import Generator as Steps
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.feature_maps import channel_scale
from posable.pose.field import warped_picture
from posable.pose.flows import resized
from posable.pose.space import pose_space
from posable.pose.statistics import typical_latents

_SUBJECTS = 8
_ROUNDS = 9  # over all subjects
_LEARNING_RATE = 0.15  # standard deviations of the prior, in each dimension
_MOMENTUM = 0.85


class Gesture(NamedTuple):
    """What one amount of the change should do."""

    amount: float
    change: Tensor  # of the latent
    field: Tensor  # a pose field, which the latent should take over


@torch.inference_mode(False)
@torch.no_grad()
def confined(
    generator: Generator, gestures: Sequence[Gesture], place: Tensor, watched: Tensor, size: int
) -> Steps[float, None, Tensor]:
    """Yield the fraction done, and return the change [1, latent_dim] that makes gestures on the features of a size.

    `place` and `watched` are weights [h, w]. What is watched, the subject and the whole picture count alike.
    """
    space = pose_space(generator)
    subjects = torch.cat([space.mean, typical_latents(generator, _SUBJECTS - 1)]).split(1)
    first = generator.features(space.mean, size)
    scale = channel_scale(first)
    place, *areas = (resized(each, first.shape[2:]).to(first) for each in (place, watched, space.subject))
    weights = 1 + sum(area / area.mean().clamp(min=1e-6) for area in areas)

    cases = []
    for index, subject in enumerate(subjects):
        gesture = gestures[index % len(gestures)]
        made = warped_picture(generator.features(subject + gesture.change, size), gesture.field)
        target = generator.features(subject, size).lerp(made, place)
        cases.append((subject, gesture.amount, target))
        yield index / _SUBJECTS / (_ROUNDS + 1)

    # Natural gradient descent with momentum, in which each subject pulls equally hard.
    guess = torch.stack([gesture.change / gesture.amount for gesture in gestures]).mean(0)
    offset = velocity = first.new_zeros(1, space.offsets.dimensions)
    is_field = torch.cat(
        [first.new_full([len(space.offsets.axes)], slot == generator.field_slot) for slot in space.offsets.slots]
    )
    steps = _ROUNDS * _SUBJECTS
    for step in range(steps):
        subject, amount, target = cases[step % _SUBJECTS]
        with torch.enable_grad():
            change = (guess + space.offsets.change(offset)).requires_grad_()
            loss = (((generator.features(subject + amount * change, size) - target) * scale).square() * weights).sum()
            slope = space.offsets.per_unit(torch.autograd.grad(loss, change)[0])
        # A field in the latent is no local change, so it keeps the generator's own prior.
        pull = _unit(space.local_responses(slope), slope) + _unit(slope * is_field, slope)
        velocity = velocity.lerp(pull, 1 - _MOMENTUM)
        offset = offset - _LEARNING_RATE * min(1, 2 * (1 - step / steps)) * velocity
        yield (_SUBJECTS + step) / (_SUBJECTS + steps)
    return guess + space.offsets.change(offset)


def _unit(response: Tensor, slope: Tensor) -> Tensor:
    """Scale a prior's response to a slope, so that it is one standard deviation long in each dimension that it has."""
    return response * (response.count_nonzero() / (response * slope).sum().clamp(min=1e-30)).sqrt()
