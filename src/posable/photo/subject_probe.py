"""A linear probe on ResNet features that tells a generator's subject from any background, learned with no labels.

The middle of the generator's pictures is taken for subject, and their upper rim for background. A first probe and a
CRF turn that into rough masks. The subjects are then pasted at random over synthetic clutter, where their place gives
nothing away, and the probe is learned from those scenes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.devices import Placement
from posable.core.generator import Generator
from posable.core.pictures import to_tensor
from posable.core.sizes import Size, fitted_size
from posable.perception.colours import hue_bins, lab_of
from posable.perception.matting import dense_crf
from posable.perception.resnet import ResNetFeatures
from posable.photo.backdrops import has_backdrop, without_backdrop
from posable.photo.samples import typical_pictures
from posable.pose.cache import once_per_generator
from posable.pose.cost import is_large
from posable.pose.disk_cache import cached_on_disk
from posable.subject.scenes import dead_leaves

_SIDE = 128  # of the pictures that it learns from, unless the generator's are smaller
_LEAST_SIDE = 32
_SCENES = 160
_CORE = (0.33, 0.44)  # the half axes of the ellipse that is taken for subject, as fractions of the sides
_HUES = 36
_LEAST_USUAL = 0.3


class SubjectProbe(NamedTuple):
    """What a generator's own pictures say about its subject."""

    resnet: ResNetFeatures
    size: Size  # of the pictures that it learned from
    weights: Tensor  # for `scores`
    usual_mask: Tensor  # [h, w]: how often the subject covers each pixel of those pictures
    hues: Tensor  # how usual each hue is on the subject, from `_LEAST_USUAL` to 1
    has_backdrop: bool  # the subject is too small or thin to fill the middle, and stands before something plain


@once_per_generator
def probe_for(generator: Generator) -> SubjectProbe:
    """Return this generator's probe, which takes a few seconds to learn the first time."""
    resnet = ResNetFeatures(Placement(generator.device, generator.compute_dtype), replicate_edges=True)
    width, height = (max(side, _LEAST_SIDE) for side in fitted_size(generator.shape[::-1], _SIDE))
    size = width, height
    learned = cached_on_disk(generator, "subject", 3, lambda: _learn(generator, resnet, size))
    weights, usual_mask, hues, is_plain = learned
    return SubjectProbe(resnet, size, weights, usual_mask, hues, bool(is_plain))


@torch.no_grad()
def hypercolumns(resnet: ResNetFeatures, pictures: Sequence[np.ndarray]) -> Tensor:
    """Describe 8-bit RGB pictures by three layers of features and a constant, [N, h / 8, w / 8, C]."""
    parts = []
    for batch in to_tensor(np.array(pictures), resnet.device).split(16):
        layers = [F.normalize(layer.float().sqrt()) for layer in resnet(batch)]
        maps = [F.interpolate(layer, layers[1].shape[2:], mode="bilinear", antialias=True) for layer in layers]
        parts.append(F.pad(torch.cat(maps, dim=1).permute(0, 2, 3, 1), (0, 1), value=1.0))
    return torch.cat(parts)


def scores(columns: Tensor, weights: Tensor) -> np.ndarray:
    """Return the probe's answers, which are about 1 on the subject and -1 on the background."""
    return (columns @ weights).cpu().numpy()


def fit_probe(columns: Tensor, labels: np.ndarray, trust: np.ndarray, ridge: float) -> Tensor:
    """Fit weights to labels in -1..1 by ridge regression, in which each cell counts by its `trust`."""
    inputs = columns.flatten(0, -2)
    weighted = inputs.T * inputs.new_tensor(trust / trust.sum()).flatten()
    normal = weighted @ inputs + ridge * torch.eye(len(weighted), device=inputs.device)
    return torch.linalg.solve(normal, weighted @ inputs.new_tensor(labels).flatten())


def snapped(picture: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return the logits of the subject in a generated picture, at its size, from a probe's answers on it."""
    size = picture.shape[1], picture.shape[0]
    small = fitted_size(size, 48)
    reduced = cv2.resize(picture, small, interpolation=cv2.INTER_AREA)
    return cv2.resize(dense_crf(reduced, 3 * cv2.resize(answers, small), 0.3 * max(small), 4), size)


@torch.no_grad()
def _learn(generator: Generator, resnet: ResNetFeatures, size: Size) -> tuple[Tensor, ...]:
    random = np.random.default_rng(0)
    pictures = typical_pictures(generator, 24 if is_large(generator) else 48, size)
    masks = _rough_masks(resnet, pictures, [dead_leaves(random, size) for _ in range(16)])
    is_plain = has_backdrop(pictures, *_core_and_rim(size))
    if is_plain:
        keyed = (without_backdrop(picture, 8 * mask - 4) for picture, mask in zip(pictures, masks, strict=True))
        masks = [(cv2.resize(logits, size) > 0).astype(np.float32) for logits in keyed]
    scenes, labels, trust = zip(
        *(_scene(random, pictures[index % len(masks)], masks[index % len(masks)]) for index in range(_SCENES)),
        strict=True,
    )
    columns = hypercolumns(resnet, scenes)
    cells = columns.shape[2], columns.shape[1]
    maps = np.array([[cv2.resize(x, cells, interpolation=cv2.INTER_AREA) for x in each] for each in (labels, trust)])
    weights = fit_probe(columns, 2 * maps[0] - 1, maps[1], 3e-4)
    usual_mask = cv2.GaussianBlur(np.mean(masks, axis=0), (0, 0), max(size) / 20)
    hues = _usual_hues(np.concatenate(pictures), np.concatenate(masks))
    return weights, weights.new_tensor(usual_mask), weights.new_tensor(hues), weights.new_tensor([is_plain])


def _core_and_rim(size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return Boolean masks of the middle, which is taken for subject, and of the upper rim, taken for background."""
    width, height = size
    across, down = np.meshgrid((np.arange(width) + 0.5) / width - 0.5, (np.arange(height) + 0.5) / height - 0.5)
    core = np.hypot(across / _CORE[0], down / _CORE[1]) < 1
    rim = np.zeros_like(core)
    rim[0] = True
    rim[: round(0.6 * height), [0, -1]] = True
    return core, rim


def _rough_masks(resnet: ResNetFeatures, pictures: list[np.ndarray], clutter: list[np.ndarray]) -> list[np.ndarray]:
    """Segment the generator's pictures, from the guess that a subject is in the middle, and may stand on a body."""
    columns = hypercolumns(resnet, pictures + clutter)
    count = len(pictures)
    core, rim = _core_and_rim((columns.shape[2], columns.shape[1]))
    labels = np.full(columns.shape[:3], -1.0)
    labels[:count, core & ~rim] = 1
    trust = np.full(labels.shape, 0.5 / labels[count:].size)
    trust[:count] = (core / core.sum() + 0.5 * rim / rim.sum()) / count
    answers = scores(columns[:count], fit_probe(columns, labels, trust, 1e-2)) + 0.05
    return [(snapped(*each) > 0).astype(np.float32) for each in zip(pictures, answers, strict=True)]


def _scene(random: np.random.Generator, picture: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """Paste a subject at random over clutter. Return the scene, its mask, and where that mask can be trusted."""
    size = mask.shape[1], mask.shape[0]
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), random.normal(0, 10), random.uniform(0.65, 1.15))
    matrix = matrix + np.column_stack([np.zeros((2, 2)), random.normal(0, 0.1, 2) * size])
    layers = np.dstack([255 * (picture / 255) ** np.exp(random.normal(0, 0.45)), mask]).astype(np.float32)
    layers = np.ascontiguousarray(layers[:, :: random.choice([-1, 1])])
    moved = cv2.warpAffine(layers, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    inside = cv2.warpAffine(np.ones_like(mask), matrix, size)
    subject = moved[..., 3] * inside
    # Some keep their own background, or whatever looks generated would pass for the subject.
    alpha = (inside if random.random() < 0.25 else subject)[..., None]
    scene = alpha * moved[..., :3] + (1 - alpha) * dead_leaves(random, size)
    # Where the picture's edge cuts the subject off, a real one would go on.
    return scene.astype(np.uint8), subject, 1 - moved[..., 3] * (1 - inside)


def _usual_hues(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    lab = lab_of(pixels)
    amounts = np.bincount(hue_bins(lab, _HUES).ravel(), (mask * np.hypot(lab[..., 1], lab[..., 2])).ravel(), _HUES)
    smooth = amounts + np.roll(amounts, 1) + np.roll(amounts, -1) + 1e-6
    return np.sqrt(smooth / smooth.mean()).clip(_LEAST_USUAL, 1)
