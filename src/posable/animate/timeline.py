"""Looping animations, which interpolate between edits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from PIL import Image

from posable.animate.timing import DEFAULT_SECONDS, FRAME_RATE, checked_seconds
from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.edit.renderer import Renderer
from posable.edit.session.session import Session
from posable.edit.state import Edit, Layer


@dataclass(frozen=True)
class Animation:
    """A path of `count` frames that eases through each of its stops and back to the first."""

    generator: Generator
    stops: Sequence[Edit]
    count: int

    def frames(self) -> Iterator[Image.Image]:
        renderer = Renderer(self.generator).for_edit(self.stops[0])
        for number in range(self.count):
            leg, fraction = divmod(number * len(self.stops) / self.count, 1)
            start = self.stops[int(leg)]
            end = self.stops[(int(leg) + 1) % len(self.stops)]
            yield renderer.image(interpolate(start, end, (1 - math.cos(math.pi * fraction)) / 2), preview=True)


def animation_of(session: Session, of: str | None = None, seconds: float = DEFAULT_SECONDS) -> Animation:
    """Plan an animation of a session's "keyframes", its last "step", or the sweep of a slider."""
    history = session.history
    stops: Sequence[Edit] = [*map(session.keyframe, range(len(session.keyframes)))]
    is_of_other_photo = any(stop.photo is not session.edit.photo for stop in stops)
    of = of or ("keyframes" if len(stops) > 1 and not is_of_other_photo else "step")
    if of == "step":
        stops = history.steps[max(history.position - 1, 0) : history.position + 1]
        if len(stops) < 2 or stops[0].inversion is not stops[1].inversion:
            raise PosableError("There is nothing to animate yet. Drag the picture, or add two keyframes.")
    elif of != "keyframes":
        stops = session.sweep(of)
    elif len(stops) < 2:
        raise PosableError("An animation of keyframes needs two or more. Add another.")
    elif is_of_other_photo:
        raise PosableError("The keyframes are of another picture or photo. Go to one of them first, or remove them.")
    seconds = checked_seconds(seconds)
    count = len(stops) * max(1, round(seconds * FRAME_RATE / len(stops)))  # so that each stop is a frame
    return Animation(session.model.generator, stops, count)


def interpolate(start: Edit, end: Edit, fraction: float) -> Edit:
    """Return the edit this far from one edit to another. A layer that only one of them has fades in or out."""
    if fraction == 0:
        return start

    def between(one: Layer, other: Layer) -> Layer:
        names = "before", "after", "field_before", "field_after"
        return replace(one, **{name: getattr(one, name).lerp(getattr(other, name), fraction) for name in names})

    layers = []
    arriving = list(end.layers)
    for layer in start.layers:
        layers.append(between(layer, arriving.pop(0) if arriving and _is_same(layer, arriving[0]) else _faded(layer)))
    layers += [between(_faded(layer), layer) for layer in arriving]
    latent = start.latent.lerp(end.latent, fraction)
    return replace(
        start, latent=latent, pose_field=start.pose_field.lerp(end.pose_field, fraction), layers=tuple(layers)
    )


def _faded(layer: Layer) -> Layer:
    return replace(layer, after=layer.before, field_after=layer.field_before)


def _is_same(one: Layer, other: Layer) -> bool:
    return one.mask == other.mask and torch.equal(one.anchor, other.anchor) and one.has_anchor_field(other.anchor_field)
