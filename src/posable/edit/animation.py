"""Smooth paths through edits."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from PIL import Image

from posable.core.errors import PosableError
from posable.core.generator import Generator
from posable.core.model import Model
from posable.edit.photo.source import PREVIEW_SIDE, fitted_size
from posable.edit.points import checked_number
from posable.edit.renderer import Renderer
from posable.edit.session.session import Session
from posable.edit.state import Edit, Layer

FRAME_RATE = 25
DEFAULT_SECONDS, MAX_SECONDS = 3.0, 60
_MAX_PIXELS = 250_000_000  # encoders take all frames at once


@dataclass(frozen=True)
class Animation:
    """It eases through its stops and back to the first, so that it loops."""

    generator: Generator
    stops: Sequence[Edit]
    count: int

    def frames(self) -> Iterator[Image.Image]:
        renderer = Renderer(self.generator).suiting(self.stops[0])
        for number in range(self.count):
            leg, share = divmod(number * len(self.stops) / self.count, 1)
            start, end = self.stops[int(leg)], self.stops[(int(leg) + 1) % len(self.stops)]
            yield renderer.image(between(start, end, (1 - math.cos(math.pi * share)) / 2), preview=True)


def animation_of(
    model: Model, session: Session, of: str | None, seconds: float, sweep: Callable[[str], list[Edit]]
) -> Animation:
    """`of` is "keyframes", "step" or a slider, whose ends `sweep` gives."""
    history, stops = session.history, list(session.keyframes)
    if (of or ("keyframes" if len(stops) > 1 else "step")) == "step":
        stops = list(history.steps[max(history.position - 1, 0) : history.position + 1])
        if len(stops) < 2 or stops[0].fit is not stops[1].fit:
            raise PosableError("There is nothing to animate yet. Drag the picture, or add two keyframes.")
    elif of not in (None, "keyframes"):
        stops = sweep(of or "")
    elif len(stops) < 2:
        raise PosableError("An animation of keyframes needs two or more. Add another.")
    size = fitted_size(stops[0].fit.photo.size, PREVIEW_SIDE) if stops[0].fit else model.size
    longest = min(MAX_SECONDS, math.floor(10 * _MAX_PIXELS / math.prod(size) / FRAME_RATE) / 10)
    seconds = checked_number(seconds, "At this size, an animation's length in seconds", 0.2, longest)
    count = len(stops) * max(1, round(seconds * FRAME_RATE / len(stops)))  # so that each stop is a frame
    return Animation(model.generator, stops, count)


def between(start: Edit, end: Edit, share: float) -> Edit:
    """A layer that only one of them has fades in or out."""
    if share == 0:
        return start
    layers, arriving = [], list(end.layers)
    for layer in start.layers:
        if arriving and _is_same(layer, arriving[0]):
            other = arriving.pop(0)
            before, after = layer.before.lerp(other.before, share), layer.after.lerp(other.after, share)
            layers.append(replace(layer, before=before, after=after))
        else:
            layers.append(replace(layer, after=layer.after.lerp(layer.before, share)))
    layers += [replace(layer, after=layer.before.lerp(layer.after, share)) for layer in arriving]
    return replace(start, latent=start.latent.lerp(end.latent, share), layers=tuple(layers))


def _is_same(one: Layer, other: Layer) -> bool:
    return one.mask == other.mask and torch.equal(one.anchor, other.anchor)
