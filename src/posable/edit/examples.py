"""A slider from two sets of example pictures, by deep feature interpolation.

The sets differ by the difference of their mean ResNet features. The generator is fitted to the first set's average
picture, and the slider is the change of that latent which changes its features likewise. What the generator cannot
draw, such as a studio's backdrop, is in both sets and cancels. The two fits cost the same for any number of pictures.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.analysis.cost import is_large
from posable.core.errors import PosableError
from posable.core.generator import KINDS, Generator, Kind
from posable.core.grid import adaptive_pool
from posable.core.model import Model
from posable.core.pictures import on_white, without_alpha
from posable.edit.photo.crop import crop_finder_for
from posable.edit.photo.features import resnet_for, to_picture
from posable.edit.photo.frame import Frame, cut
from posable.edit.photo.inversion import Offsets, descend, invert
from posable.edit.photo.raster import fitted_size
from posable.edit.photo.source import Photo
from posable.edit.picture_sets import Pictures, Reader, opened_pictures

MAX_EXAMPLES = 500  # in each set

_SIDE = 192  # at which pictures are compared
_STEPS = 30
_LR = 0.15
_LARGE_STEPS = 16
_LARGE_LR = 0.05
_CHANGE_WEIGHT = 0.03
_PRIOR_WEIGHTS = (1.0, 1.0)
_UNITS_BETWEEN_SETS = 2


def direction_between(model: Model, low: Pictures, high: Pictures) -> tuple[Kind, Tensor]:
    """Return the kind of slider that leads from one set of pictures to the other, and one unit of it [latent_dim]."""
    generator = model.generator
    with opened_pictures(low) as lows, opened_pictures(high) as highs:
        if (count := max(len(lows), len(highs))) > MAX_EXAMPLES:
            raise PosableError(f"A set of examples holds {MAX_EXAMPLES} pictures at most, not {count}. Give fewer.")
        low_crops = [_crop(model, read) for read in lows]
        high_crops = [_crop(model, read) for read in highs]
    average = _average(low_crops)
    if np.array_equal(average, _average(high_crops)):
        raise PosableError("The two sets of examples show the same. Give pictures that differ in what should change.")
    (last,) = deque(invert(model, Photo(average)), maxlen=1)
    assert last.finished is not None
    starts, ends = (_mean_features(model, crops, last.finished.frame) for crops in (low_crops, high_crops))
    wanted = [end - start for start, end in zip(starts, ends, strict=True)]
    kind, change = _matching_change(generator, last.finished.latent, wanted)
    return kind, change / _UNITS_BETWEEN_SETS


def _crop(model: Model, read: Reader) -> np.ndarray:
    """Return the subject of one example, on white."""
    photo = read()
    crop = cut(photo.pixels, crop_finder_for(model.generator).find(photo), fitted_size(model.size, _SIDE))
    return np.asarray(on_white(Image.fromarray(crop)).convert("RGB"))


def _average(crops: Sequence[np.ndarray]) -> np.ndarray:
    return np.mean(crops, axis=0).round().astype(np.uint8)


def _features(generator: Generator, picture: Tensor) -> list[Tensor]:
    """Return ResNet layers 2 and 3, which forgive crops that are a little out of line."""
    return [layer.float() for layer in resnet_for(generator)(picture)[1:]]


@torch.no_grad()
def _mean_features(model: Model, crops: Sequence[np.ndarray], frame: Frame) -> list[Tensor]:
    generator = model.generator
    means: list[Tensor] = []
    for count, crop in enumerate(crops, 1):
        picture = to_picture(cut(crop, frame, fitted_size(model.size, _SIDE)), generator.channels, generator.device)
        layers = _features(generator, picture)
        means = [mean.lerp(layer, 1 / count) for mean, layer in zip(means or layers, layers, strict=True)]
    return means


@torch.inference_mode(False)
def _matching_change(generator: Generator, fitted: Tensor, wanted: Sequence[Tensor]) -> tuple[Kind, Tensor]:
    """Fit the change of a latent that changes its features as wanted, and return the half of it that does most."""
    wanted = [layer.clone() for layer in wanted]
    shape = fitted_size((generator.shape[1], generator.shape[0]), _SIDE)[::-1]
    # An average picture is blurred, and so is the look that was fitted to it.
    base = fitted.where(generator.columns_of("geometry"), generator.mean_latent())

    def features_at(change: Tensor | float) -> list[Tensor]:
        return _features(generator, adaptive_pool(without_alpha(generator.synthesize(base + change)), shape))

    with torch.no_grad():
        start = features_at(0)

    def shortfall(change: Tensor) -> Tensor:
        """Ask that the features go the whole way along the wanted difference, and change little besides.

        One sharp picture differs from a mean of many in far more than that, so plain least squares would hardly move.
        """
        losses = []
        for now, then, goal in zip(features_at(change), start, wanted, strict=True):
            energy = goal.square().sum().clamp(min=1e-9)
            gone = ((now - then) * goal).sum() / energy
            losses.append((1 - gone).square() + _CHANGE_WEIGHT * (now - then).square().sum() / energy)
        return torch.stack(losses).mean()

    offsets = Offsets(generator)

    def loss() -> Tensor:
        return shortfall(offsets.change()) + offsets.cost(_PRIOR_WEIGHTS)

    lr, steps = (_LARGE_LR, _LARGE_STEPS) if is_large(generator) else (_LR, _STEPS)
    deque(descend("latent", loss, offsets.weights, lr, steps), maxlen=0)
    with torch.no_grad():
        halves = {kind: offsets.change() * generator.columns_of(kind) for kind in KINDS if generator.slots_of(kind)}
        kind = min(halves, key=lambda each: float(shortfall(halves[each])))
    return kind, halves[kind][0]
