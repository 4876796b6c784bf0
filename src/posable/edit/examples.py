"""A slider from two sets of example pictures, by deep feature interpolation.

The sets differ by the difference of their mean ResNet features. The generator is fitted to the first set's average
picture, and the slider is the change of that latent which changes its features likewise. What the generator cannot
draw, such as a studio's backdrop, is in both sets and cancels. The two fits cost the same for any number of pictures.
"""

from collections.abc import Generator as Steps
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import KINDS, Generator, Kind
from posable.core.grid import adaptive_pool
from posable.core.model import Model
from posable.core.pictures import on_white, without_alpha
from posable.core.sizes import fitted_size
from posable.edit.picture_sets import Pictures, Reader, opened_pictures
from posable.photo.descent import Offsets, descend
from posable.photo.features import resnet_for, to_picture
from posable.photo.finding import find_subjects
from posable.photo.inversion import invert
from posable.photo.source import Photo
from posable.pose.cost import is_large
from posable.pose.sliders import Slider, added_slider
from posable.subject.crop import Crop

MAX_EXAMPLES = 500  # in each set

_SIDE = 192  # at which pictures are compared
_STEPS = 30
_LR = 0.15
_LARGE_STEPS = 16
_LARGE_LR = 0.05
_CHANGE_WEIGHT = 0.03
_PRIOR_WEIGHT = 0.5
_UNITS_BETWEEN_SETS = 2
# The fractions of the whole work at which each stage begins and ends.
_STAGES = {"cropping": (0, 0.25), "inverting": (0.25, 0.6), "averaging": (0.6, 0.65), "matching": (0.65, 1)}


class SliderProgress(NamedTuple):
    """The fraction of the work on a slider that is done. The last one also holds the slider."""

    fraction: float
    finished: Slider | None = None
    warning: str | None = None  # about the examples that the finished slider had to do without


def fit_slider(model: Model, title: str, low: Pictures, high: Pictures) -> Iterator[SliderProgress]:
    """Make the slider that leads from one set of pictures to the other, yielding after each small piece of work."""
    with opened_pictures(low) as lows, opened_pictures(high) as highs:
        if (count := max(len(lows), len(highs))) > MAX_EXAMPLES:
            raise PosableError(f"A set of examples holds {MAX_EXAMPLES} pictures at most, not {count}. Give fewer.")
        sets: tuple[list[np.ndarray], list[np.ndarray]] = [], []
        problems = []
        for crops, readers in zip(sets, (lows, highs), strict=True):
            for read in readers:
                try:
                    crops.append(_crop(model, read))
                except PosableError as error:
                    problems.append(str(error))
                yield _progress("cropping", (len(sets[0]) + len(sets[1]) + len(problems)) / (len(lows) + len(highs)))
            if not crops:
                raise PosableError(f"No example of one set can be read. {problems[-1]}")
    average = _average(sets[0])
    if np.array_equal(average, _average(sets[1])):
        raise PosableError("The two sets of examples show the same. Give pictures that differ in what should change.")
    for progress in invert(model, Photo(average), may_move=False):  # its crops' errors have averaged out
        yield _progress("inverting", 0 if progress.stage == "encoder" else progress.fraction)
    fitted = progress.finished
    assert fitted is not None
    wanted = yield from _mean_difference(model, *sets, fitted.crop)
    kind, change = yield from _matching_change(model.generator, fitted.latent, wanted)
    yield SliderProgress(
        1, added_slider("examples", title, kind, change / _UNITS_BETWEEN_SETS), _left_out(title, problems)
    )


def _left_out(title: str, problems: Sequence[str]) -> str | None:
    if not problems:
        return None
    return f"The slider {title!r} was made without {len(problems)} of its examples. {problems[0]}"


def _progress(stage: str, fraction: float) -> SliderProgress:
    start, end = _STAGES[stage]
    return SliderProgress(start + fraction * (end - start))


def _crop(model: Model, read: Reader) -> np.ndarray:
    """Return the subject of one example, on white."""
    photo = read()
    crop = find_subjects(model.generator, photo, guess=True)[0].crop.cut(photo.pixels, fitted_size(model.size, _SIDE))
    return np.asarray(on_white(Image.fromarray(crop)).convert("RGB"))


def _average(crops: Sequence[np.ndarray]) -> np.ndarray:
    return np.mean(crops, axis=0).round().astype(np.uint8)


def _features(generator: Generator, picture: Tensor) -> list[Tensor]:
    """Return ResNet layers 2 and 3, which forgive crops that are a little out of line."""
    return [layer.float() for layer in resnet_for(generator)(picture)[1:]]


@torch.no_grad()
def _mean_difference(
    model: Model, lows: Sequence[np.ndarray], highs: Sequence[np.ndarray], part: Crop
) -> Steps[SliderProgress, None, list[Tensor]]:
    """Return the second set's mean features minus the first's, within a part of their crops."""
    generator = model.generator
    weights = [-1 / len(lows)] * len(lows) + [1 / len(highs)] * len(highs)
    totals: list[Tensor] = []
    for count, (crop, weight) in enumerate(zip((*lows, *highs), weights, strict=True), 1):
        picture = to_picture(part.cut(crop, fitted_size(model.size, _SIDE)), generator.channels, generator.device)
        terms = [weight * layer for layer in _features(generator, picture)]
        totals = [total + term for total, term in zip(totals, terms, strict=True)] if totals else terms
        yield _progress("averaging", count / len(weights))
    return totals


@torch.inference_mode(False)
def _matching_change(
    generator: Generator, fitted: Tensor, wanted: Sequence[Tensor]
) -> Steps[SliderProgress, None, tuple[Kind, Tensor]]:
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
        return shortfall(offsets.change()) + _PRIOR_WEIGHT * sum(each.mean() for each in offsets.squares())

    lr, steps = (_LARGE_LR, _LARGE_STEPS) if is_large(generator) else (_LR, _STEPS)
    for done in descend(loss, offsets.weights, lr, steps):
        yield _progress("matching", done)
    with torch.no_grad():
        halves = {kind: offsets.change() * generator.columns_of(kind) for kind in KINDS if generator.slots_of(kind)}
        kind = min(halves, key=lambda each: float(shortfall(halves[each])))
    return kind, halves[kind][0]
