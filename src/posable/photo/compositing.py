"""Composing a photo's layers at its own size: the head is moved, painted and recoloured, and the gap is filled in."""

from collections.abc import Iterator

import cv2
import numpy as np

from posable.perception.flow import remapped
from posable.photo.change import Change
from posable.photo.layers import SEAM_BLUR
from posable.photo.maps import smoothed, spread
from posable.photo.raster import add_srgb_change, srgb_values
from posable.photo.recolouring import colour_change
from posable.subject.crop import Crop
from posable.subject.fields import Field

_PIXELS_AT_ONCE = 1 << 19
_GRAIN = 1.0  # cells

_Part = tuple[slice, slice]


def composite(
    pixels: np.ndarray, crop: Crop, change: Change, *, profile: bytes | None = None, fast: bool = False
) -> np.ndarray:
    """Return a copy of a photo's RGB or RGBA pixels, of 8 or 16 bits, with a change made to one subject.

    `profile` is that of the pixels. `fast` interpolates linearly, which is enough for a preview.
    """
    result = pixels.copy()
    if change.flow:
        for part, moved in _moved_parts(pixels, crop, change, cv2.INTER_LINEAR if fast else cv2.INTER_LANCZOS4):
            result[part] = moved.clip(0, np.iinfo(pixels.dtype).max).round()
    if paint := change.paint:
        for part, _, places in _bands(Field(paint.values[..., 3], paint.box), crop, pixels):
            over = paint.at(places)
            colours = np.ascontiguousarray(result[part][..., :3])
            added = over[..., :3] - over[..., 3:] * srgb_values(colours, profile)
            result[part][..., :3] = add_srgb_change(colours, added, profile)
    if look := change.recolouring:
        for part, _, places in _bands(Field(np.abs(look.values).max(2), look.box), crop, pixels):
            colours = np.ascontiguousarray(result[part][..., :3])
            added = colour_change(srgb_values(colours, profile), look.at(places))
            result[part][..., :3] = add_srgb_change(colours, added, profile)
    return result


def _moved_parts(
    pixels: np.ndarray, crop: Crop, change: Change, interpolation: int
) -> Iterator[tuple[_Part, np.ndarray]]:
    """Yield the parts of a photo in which the head moves, with their new values."""
    layers = change.layers
    linear = crop.matrix[:, :2].astype(np.float32)
    read = remapped if pixels.shape[2] == 3 else _remapped_with_alpha
    ways, strands = layers.behind_head, layers.strands
    on_grid = remapped(pixels, cv2.transform(ways.places, crop.matrix) - 0.5).astype(np.float32)
    broad = Field(spread(on_grid, layers.bare, _GRAIN), ways.box)  # the background's colours
    soft = Field(smoothed(broad.at(ways.places + ways.values), SEAM_BLUR), ways.box)
    for part, cells, places in _bands(_reach(change), crop, pixels):
        moves, moved, fills, filled = change.sources(places)
        origins, mirrors = places + moves, places + fills
        ahead = read(pixels, cells + cv2.transform(moves, linear), interpolation)
        behind = read(pixels, cells + cv2.transform(fills, linear), cv2.INTER_NEAREST).astype(np.float32)
        mirrored, filling = broad.at(mirrors), soft.at(places)
        behind += strands.at(mirrors)[..., None] * (mirrored - behind)
        # Only broad colours are blended across a seam. Without its grain, a fill would be a smudge.
        behind += layers.seams.at(places)[..., None] * (filling - mirrored)
        # What a strand has over the background is taken out where it was, and added where it now is.
        clear = 1 - layers.front.at(places) - moved
        taken, added = strands.at(places) * (clear - filled).clip(min=0), strands.at(origins) * clear
        others = [(moved + added, ahead), (filled, behind), (taken, broad.at(places)), (-added, broad.at(origins))]
        # The fringe that moves with the head takes the colour of the background where it now is.
        fringe = moved * layers.fringe.at(origins)
        others += [(fringe, filling), (-fringe, soft.at(origins))]
        yield part, _mixed(pixels[part].astype(np.float32), others)


def _reach(change: Change) -> Field:
    """Return the cells in which the head moves, where it was or where it now is."""
    assert change.flow is not None
    flow, layers = change.flow, change.layers
    is_near = layers.reach.at(flow.places + flow.values) + layers.reach.values + layers.halo.values > 0
    return Field(is_near & flow.values.any(2), flow.box)


def _bands(area: Field, crop: Crop, pixels: np.ndarray) -> Iterator[tuple[_Part, np.ndarray, np.ndarray]]:
    """Yield the parts of a photo that cover a field's nonzero cells, with their pixels' indices and places."""
    if (box := area.support()) is None:
        return
    bounds = crop.bounds(box)
    left, top = np.floor(bounds[:2]).clip(min=0).astype(int).tolist()
    right, bottom = np.minimum(np.ceil(bounds[2:]), pixels.shape[1::-1]).astype(int).tolist()
    if right <= left:
        return
    inverse = cv2.invertAffineTransform(crop.matrix)
    rows = max(1, _PIXELS_AT_ONCE // (right - left))
    for start in range(top, bottom, rows):
        end = min(start + rows, bottom)
        cells = np.dstack(
            np.meshgrid(np.arange(left, right, dtype=np.float32), np.arange(start, end, dtype=np.float32))
        )
        yield np.s_[start:end, left:right], cells, cv2.transform(cells + 0.5, inverse)


def _mixed(still: np.ndarray, others: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Give other pixels these weights [h, w] in place of the still ones. Transparent pixels lend no colour."""
    if still.shape[2] == 3:
        return still + sum(weights[..., None] * (values - still) for weights, values in others)
    alpha = still[..., 3:] + sum(weights[..., None] * (values - still)[..., 3:] for weights, values in others)
    shares = [(weights * values[..., 3] / alpha[..., 0].clip(min=0.5), values[..., :3]) for weights, values in others]
    return np.dstack([_mixed(still[..., :3], shares), alpha])


def _remapped_with_alpha(pixels: np.ndarray, sources: np.ndarray, interpolation: int) -> np.ndarray:
    """Interpolate with premultiplied alpha, so that the colour hidden in transparent pixels leaves no fringe."""
    # Only the part that is read is converted. It has room for the filter.
    size = np.array(pixels.shape[1::-1])
    lowest = sources.min((0, 1))
    highest = sources.max((0, 1))
    left, top = (lowest - 6).clip(0, size - 1).astype(int)
    right, bottom = (highest + 6).clip(1, size).astype(int)
    part = pixels[top:bottom, left:right].astype(np.float64)  # 16 bits times 16 are too many for less
    part[..., :3] *= part[..., 3:]
    moved = remapped(part, sources - np.array([left, top], np.float32), interpolation)
    white = np.iinfo(pixels.dtype).max
    alpha = moved[..., 3:].clip(0, white)
    return np.dstack([(moved[..., :3] / moved[..., 3:].clip(min=1e-9)).clip(0, white), alpha])
