"""The edits that lie between two others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from posable.edit.sliders import unmasked_values
from posable.edit.state import Edit, Layer, SliderValues
from posable.pose.sliders import SliderBank


def interpolate(bank: SliderBank, start: Edit, end: Edit, fraction: float) -> Edit:
    """Return the edit this far from one edit to another. A layer that only one of them has fades in or out."""
    if fraction in (0, 1) or start is end:
        return end if fraction else start

    def between(one: Layer, other: Layer) -> Layer:
        names = "before", "after", "field_before", "field_after"
        moved = {name: getattr(one, name).lerp(getattr(other, name), fraction) for name in names}
        return replace(one, slider_values=_mixed(one.slider_values, other.slider_values, fraction), **moved)

    layers = []
    arriving = list(end.layers)
    for layer in start.layers:
        layers.append(between(layer, arriving.pop(0) if arriving and _is_same(layer, arriving[0]) else _faded(layer)))
    layers += [between(_faded(layer), layer) for layer in arriving]
    values = _mixed(unmasked_values(bank, start), unmasked_values(bank, end), fraction)
    return replace(
        start,
        latent=start.latent.lerp(end.latent, fraction),
        seeded=start.seeded.lerp(end.seeded, fraction),
        origin=start.seeded if start.origin is None else start.origin,
        slider_values={key: values[key] for key in start.slider_values | end.slider_values if key in values},
        drag_offset=_drag_offset(start).lerp(_drag_offset(end), fraction),
        pose_field=start.pose_field.lerp(end.pose_field, fraction),
        layers=tuple(layers),
        others=tuple(interpolate(bank, *pair, fraction) for pair in _paired(start.others, end.others)),
    )


def _paired(first: Sequence[Edit], second: Sequence[Edit]) -> Iterator[tuple[Edit, Edit]]:
    """Yield the two edits of each of a photo's other subjects. Where one has none, it is untouched."""
    starts, ends = ({each.inversion: each for each in edits} for edits in (first, second))
    for inversion, edit in (starts | ends).items():
        assert inversion is not None
        untouched = Edit(inversion.latent, inversion.latent, edit.seeds, inversion=inversion)
        yield starts.get(inversion, untouched), ends.get(inversion, untouched)


def _mixed(one: SliderValues, other: SliderValues, fraction: float) -> SliderValues:
    return {key: (1 - fraction) * one.get(key, 0) + fraction * other.get(key, 0) for key in one | other}


def _drag_offset(edit: Edit) -> Tensor:
    return edit.pose_in(None).drag_offset


def _faded(layer: Layer) -> Layer:
    return replace(layer, after=layer.before, field_after=layer.field_before, slider_values={})


def _is_same(one: Layer, other: Layer) -> bool:
    return one.mask == other.mask and torch.equal(one.anchor, other.anchor) and one.has_anchor_field(other.anchor_field)
