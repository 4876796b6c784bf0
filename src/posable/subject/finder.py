"""The finder of one kind of subject, which it learns from well framed examples. It knows no kind in advance.

One template for each angle proposes crops, supervised descent corrects them, and layout and texture judge them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.sizes import Size
from posable.subject.alignment import COARSE, FINE, UPRIGHT, Step, displaced, moved
from posable.subject.crop import Crop
from posable.subject.description import CELLS, Describer, Region
from posable.subject.matching import as_templates, frame_at, padded

_ANGLES = 12
_PER_ANGLE = 24  # examples
_TILT_COST = 0.3  # the score that an upside-down crop loses to its rivals, so that a round subject stays upright
_LEAST_LIKENESS = 0.6  # of the examples' mean correlation. Real subjects reach 0.7, and other things 0.5.
_ODDEST = 0.02  # or else that of all but this share of them, which decides for a very varied subject
_LEAST_TEXTURE = 0.68  # likewise. A face is laid out as a cat's is, but reaches only 0.57, and cats 0.87.
_ODDEST_TEXTURE = 0.15
_TEXTURE_WEIGHT = 5.0  # so that it lowers only the scores of crops that it doubts
_LEAST_RESPONSE = 0.7  # of the least likeness: what a crop must reach before it is corrected
_FEWEST_PROPOSALS = 6
_SAME_PROPOSAL = 0.45  # intersection over union
_SAME_SUBJECT = 0.35  # the distance between centres, in sides
_HOPEFUL = -0.5  # the score from which a crop is worth the fine steps
_COARSE_STEPS = 2
_FINE_STEPS = 3


class Found(NamedTuple):
    """A subject in a picture."""

    crop: Crop
    score: float  # 1 for a usual example, and 0 for the least that is recognised

    @property
    def is_recognised(self) -> bool:
        return self.score >= 0


class Finder(NamedTuple):
    """Finds subjects in 8-bit RGB pictures, and frames them as its examples were framed."""

    describer: Describer
    templates: Tensor  # [angles, D, rows, columns], from upright on anticlockwise around the circle
    texture: Tensor  # [D + 1]: an affine map from a mean cell to a score
    coarse: Step
    fine: Step
    levels: Tensor  # the least correlation that is recognised, the usual one, and the least response that is pursued

    @classmethod
    def learned(
        cls, describer: Describer, examples: Sequence[Region], cells: Size = (CELLS, CELLS), *, turns: bool
    ) -> "Finder":
        """Learn from examples that take this many columns and rows of cells. With `turns`, crops have any angle."""
        random = np.random.default_rng(0)
        freedom = 1 if turns else UPRIGHT
        coarse = Step.fitted(*displaced(describer, examples, cells, COARSE * freedom, random))
        upright, moves = displaced(describer, examples, cells, FINE * freedom, random)
        means = [upright.mean(0)]
        for turn in np.linspace(0, 2 * np.pi, _ANGLES if turns else 1, endpoint=False)[1:]:
            chosen = random.permutation(len(examples))[:_PER_ANGLE]
            turned = (moved(examples[index], random.normal((0, 0, 0, -turn), FINE)) for index in chosen)
            means.append(describer.regions(turned, cells).mean(0))
        templates = as_templates(torch.stack(means))
        correlations = as_templates(upright).flatten(1) @ templates[0].flatten()
        usual = correlations.mean().clamp(min=1e-6)
        least = torch.minimum(_LEAST_LIKENESS * usual, correlations.quantile(_ODDEST))
        response = _LEAST_RESPONSE * least / usual * (means[0] * templates[0]).sum()
        textures = _textures(upright)
        axis = textures.mean(0) / textures.mean(0).square().sum().clamp(min=1e-6)
        bias = -(textures @ axis).quantile(_ODDEST_TEXTURE).clamp(max=_LEAST_TEXTURE)
        texture = _TEXTURE_WEIGHT * torch.cat([axis, bias[None]])
        levels = torch.stack([least, usual, response])
        return cls(describer, templates, texture, coarse, Step.fitted(upright, moves), levels)

    def find(self, pixels: np.ndarray, sides: Iterable[float], most: int) -> list[Found]:
        """Return up to `most` subjects whose longer side is near one of these, the best first.

        If none is recognised, the best guess is returned. Only a picture that no side fits in has none.
        """
        regions = [Region(pixels, crop) for crop in self._proposals(pixels, sides, most)]
        if not regions:
            return []
        regions = self._descended(regions, self.coarse, _COARSE_STEPS)
        if len(regions) > 1:
            # Rivals for one subject all go on, as the best of them so far can still go astray.
            rough = self.scored(regions)
            least = min(_HOPEFUL, max(each.score for each in rough))
            regions = [Region(pixels, each.crop) for each in rough if each.score >= least]
        return _distinct(self.scored(self._descended(regions, self.fine, _FINE_STEPS)))

    def aligned(self, region: Region) -> Found:
        """Return the subject that a region shows roughly."""
        regions = self._descended([region], self.coarse, _COARSE_STEPS)
        return self.scored(self._descended(regions, self.fine, _FINE_STEPS))[0]

    def scored(self, regions: Sequence[Region]) -> list[Found]:
        """Return the regions' crops as they are, each with its score."""
        least, usual, _ = self.levels
        described = self._described(regions)
        layouts = (as_templates(described).flatten(1) @ self.templates[0].flatten() - least) / (usual - least)
        scores = layouts.minimum(_textures(described) @ self.texture[:-1] + self.texture[-1])
        return [*map(Found, (each.crop for each in regions), scores.tolist())]

    def _proposals(self, pixels: np.ndarray, sides: Iterable[float], most: int) -> list[Crop]:
        """Return the crops at the strongest peaks of the templates' responses."""
        angles = [math.remainder(360 * index / len(self.templates), 360) for index in range(len(self.templates))]
        peaks = []
        for level in self.describer.pyramid(pixels, sides):
            responses = F.conv2d(padded(level), self.templates)
            nearby = F.max_pool2d(responses, 3, 1, 1)
            is_peak = responses >= nearby.maximum(nearby.roll(1, 0)).maximum(nearby.roll(-1, 0))
            for turn, row, column in is_peak.nonzero()[responses[is_peak].argsort(descending=True)[:most]].tolist():
                crop = Crop(frame_at(level, responses[turn], row, column), angles[turn])
                peaks.append((float(responses[turn, row, column]), crop))
        crops: list[Crop] = []
        for response, crop in sorted(peaks, reverse=True):
            if len(crops) == most or (len(crops) >= _FEWEST_PROPOSALS and response < self.levels[2]):
                break
            if not any(_are_alike(crop, other) for other in crops):
                crops.append(crop)
        return crops

    def _descended(self, regions: list[Region], step: Step, count: int) -> list[Region]:
        for _ in range(count):
            regions = [*map(moved, regions, step.moves(self._described(regions)).tolist())]
        return regions

    def _described(self, regions: Sequence[Region]) -> Tensor:
        return self.describer.regions(regions, (self.templates.shape[3], self.templates.shape[2]))


def _textures(described: Tensor) -> Tensor:
    """Return the mean cell [N, D] of each description's middle, which says what it is made of, at length 1."""
    rows, columns = (slice(side // CELLS, side - side // CELLS) for side in described.shape[2:])
    return F.normalize(described[..., rows, columns].mean((2, 3)))


def _are_alike(a: Crop, b: Crop) -> bool:
    """Return whether the descent would lead two proposals to one place."""
    return a.frame.overlap(b.frame) > _SAME_PROPOSAL and abs(math.remainder(a.angle - b.angle, 360)) < 540 / _ANGLES


def _distinct(found: Iterable[Found]) -> list[Found]:
    """Return the best, and then those that are recognised and show another subject than any better one."""

    def rank(each: Found) -> tuple[bool, float]:
        return not each.is_recognised, _TILT_COST * abs(math.sin(math.radians(each.crop.angle) / 2)) - each.score

    kept: list[Found] = []
    for each in sorted(found, key=rank):
        if not kept or (each.is_recognised and all(_are_apart(each.crop, other.crop) for other in kept)):
            kept.append(each)
    return kept


def _are_apart(a: Crop, b: Crop) -> bool:
    larger, smaller = sorted((a, b), key=lambda crop: -crop.frame.extent.max())
    offset = (larger.normalised(smaller.frame.centre) - larger.box.centre) / larger.box.extent
    return bool(np.hypot(*offset) > _SAME_SUBJECT)
