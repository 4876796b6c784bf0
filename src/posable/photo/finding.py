"""Finding a model's subjects in a photo, with a finder that has learned from the model's own pictures."""

import math

import numpy as np
import torch
from torch import Tensor

from posable.core.devices import Placement
from posable.core.generator import Generator
from posable.core.pictures import pixels_on_white
from posable.core.sizes import Point, Size
from posable.perception.resnet import ResNetFeatures
from posable.photo.samples import pixels_of, random_pictures
from posable.photo.source import Photo
from posable.pose.cache import once_per_generator
from posable.pose.cost import is_large
from posable.pose.disk_cache import cached_on_disk
from posable.subject.alignment import Step, moved
from posable.subject.crop import Crop
from posable.subject.description import CELLS, STRIDE, Describer, Region, raw_regions
from posable.subject.finder import Finder, Found
from posable.subject.frame import Frame, cut, mostly_inside
from posable.subject.scenes import scene_of

POOR_MISMATCH = 0.21  # sessions store mismatches, so this sets their scale and must not change

_SCENES = 96
_SCENE_SIDE = 112  # of a picture in its scene. It is larger than a window, or blur would give away an enlarged crop.
_ANYWHERE = (0.35, 0.35, 0.4, np.pi)  # the deviations of the moves that lead to any part of a scene
_SEARCHED_PIXELS = 1_000_000  # on the finest level of the pyramid
_SMALLEST_SIDE = 44  # pixels
_LEVELS_PER_OCTAVE = 3
_LARGEST = 1.25  # of the largest frame that fits in the photo
_MOST_SUBJECTS = 64
_SURE = 0.5  # the score from which only its size makes a subject the main one
_NEARLY_WHOLE = 0.6  # intersection over union
_NEARLY_UPRIGHT = 20  # degrees
_CLOSER = 4  # the zoom from one search around a point to the next


def find_subjects(generator: Generator, photo: Photo, *, guess: bool = False) -> list[Found]:
    """Return every subject that the model recognises, the main one first.

    With `guess`, a photo that shows none gets the best guess. A photo that is framed as the model's is taken whole.
    """
    found = _search(generator, photo, Frame(0, 0, *photo.size))
    found.sort(key=lambda each: -each.crop.frame.extent.max() * min(each.score, _SURE))
    whole = Crop(Frame.around(np.divide(photo.size, 2), _largest(generator, photo.size)))
    if not found or _is_nearly(found[0].crop, whole, photo.size):
        as_it_is = score_of(generator, photo, whole)
        if not found or as_it_is.is_recognised or not found[0].is_recognised:
            found[:1] = [as_it_is]
    return [each for each in found if guess or each.is_recognised]


def find_subject_at(generator: Generator, photo: Photo, point: Point) -> Found | None:
    """Return the subject whose crop holds a point. It looks ever closer, and so finds smaller ones than a search."""
    side = float(max(photo.size))
    while True:
        area = Frame(*np.round(Frame.around(np.array(point), np.full(2, 2 * side))).clip(0, photo.size * 2).tolist())
        if area.extent.min() < 1:
            return None
        near = [each for each in _search(generator, photo, area) if each.is_recognised and _holds(each.crop, point)]
        if near or area.extent.prod() * (CELLS * STRIDE / _SMALLEST_SIDE) ** 2 <= _SEARCHED_PIXELS:
            return min(near, key=lambda each: math.dist(each.crop.frame.centre, point), default=None)
        side = float(area.extent.max()) / 2 / _CLOSER


def score_of(generator: Generator, photo: Photo, crop: Crop) -> Found:
    """Return a crop as it is, with its score."""
    return Found(crop, finder_for(generator).scored([_region(generator, photo, crop)])[0].score)


def mismatch(generator: Generator, photo: Photo, crop: Crop) -> float:
    """Return how unlike the generator's pictures a crop is: about 0 for them, and over POOR_MISMATCH for others.

    How well the generator can be fitted says less: it draws a blank wall well, and an unusual cat badly.
    """
    return POOR_MISMATCH * (1 - score_of(generator, photo, crop).score)


@once_per_generator
def finder_for(generator: Generator) -> Finder:
    """Return this generator's finder, which takes a few seconds to learn the first time."""
    network = ResNetFeatures(Placement(generator.device, generator.compute_dtype), replicate_edges=True)
    learned = cached_on_disk(generator, "finder", 2, lambda: _learn(generator, network))
    mean, whitening, templates, texture, *steps, levels = (each.cpu() for each in learned)
    describer = Describer(network, mean, whitening)
    return Finder(describer, templates, texture, Step(*steps[:2]), Step(*steps[2:]), levels)


def _learn(generator: Generator, network: ResNetFeatures) -> tuple[Tensor, ...]:
    random = np.random.default_rng(0)
    drawn = random_pictures(generator, _SCENES // 4 if is_large(generator) else _SCENES)
    pictures = [pixels_of(each, _size(generator, _SCENE_SIDE)) for each in drawn]
    scenes = [scene_of(pictures[index % len(pictures)], random) for index in range(_SCENES)]
    scenes = [scene._replace(pixels=_as_seen(generator, scene.pixels)) for scene in scenes]
    cells = _size(generator, CELLS)
    anywhere = (moved(scene, random.normal(0, _ANYWHERE)) for scene in scenes)
    describer = Describer.fitted(network, raw_regions(network, anywhere, cells))
    finder = Finder.learned(describer, scenes, cells, turns=True)
    steps = *finder.coarse, *finder.fine
    return describer.mean, describer.whitening, finder.templates, finder.texture, *steps, finder.levels


@torch.no_grad()
def _search(generator: Generator, photo: Photo, area: Frame) -> list[Found]:
    """Return the finder's answers in a part of the photo, at all the sizes that it can afford there."""
    window = CELLS * STRIDE
    smallest = max(_SMALLEST_SIDE, window * math.sqrt(area.extent.prod() / _SEARCHED_PIXELS))
    largest = _largest(generator, area.extent).max()
    count = math.floor(_LEVELS_PER_OCTAVE * math.log2(largest / smallest)) + 1
    if count < 1:
        return []
    width, height = (area.extent * min(1, window / smallest)).round().astype(int).tolist()
    zoom = area.extent / (width, height)
    pixels = _as_seen(generator, cut(photo.pixels, area, (width, height)))
    sides = largest / zoom.mean() * 2 ** (-np.arange(count) / _LEVELS_PER_OCTAVE)
    found = []
    for (frame, angle), score in finder_for(generator).find(pixels, sides, _MOST_SUBJECTS):
        centre, side = area.corner + zoom * frame.centre, zoom.mean() * frame.extent.max()
        found.append(Found(_allowed(generator, photo, centre, side, angle), score))
    return found


def _region(generator: Generator, photo: Photo, crop: Crop) -> Region:
    """Return a small upright picture of a crop."""
    size = _size(generator, _SCENE_SIDE)
    return Region(_as_seen(generator, crop.cut(photo.pixels, size)), Crop(Frame(0, 0, *size)))


def _as_seen(generator: Generator, pixels: np.ndarray) -> np.ndarray:
    """Return pixels as RGB on white, which is grey for a one-channel generator."""
    pixels = pixels_on_white(pixels)
    return pixels.mean(2, keepdims=True).astype(np.uint8).repeat(3, 2) if generator.channels == 1 else pixels


def _allowed(generator: Generator, photo: Photo, centre: np.ndarray, side: float, angle: float) -> Crop:
    """Return the nearest crop that has the model's shape, and that a user could have given."""
    largest = _largest(generator, photo.size)
    frame = Frame.around(centre, largest * min(side / largest.max(), _LARGEST))
    return Crop(mostly_inside(frame, np.array(photo.size), overhang=0.35), math.remainder(angle, 360))


def _is_nearly(crop: Crop, whole: Crop, photo: Size) -> bool:
    """Return whether the photo has the model's shape, and the crop is about all of it."""
    is_near = crop.frame.overlap(whole.frame) > _NEARLY_WHOLE and abs(crop.angle) < _NEARLY_UPRIGHT
    return is_near and bool((whole.frame.extent > 0.9 * np.array(photo)).all())


def _holds(crop: Crop, point: Point) -> bool:
    return bool((np.abs(crop.normalised(np.array(point)) - crop.box.centre) <= crop.box.extent / 2).all())


def _largest(generator: Generator, size: Size | np.ndarray) -> np.ndarray:
    """Return the sides of the largest frame that fits in a picture of this size."""
    shape = np.array(generator.shape[::-1])
    return shape * (size / shape).min()


def _size(generator: Generator, longer: int) -> Size:
    width, height = (max(2, round(longer * side / generator.resolution)) for side in generator.shape[::-1])
    return width, height
