"""Measuring, with no labels, what the geometry slots of a generator move and what else they change.

Everything is read from one coarse feature map. Changes of the latent are `Offsets`.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.core.generator import Generator
from posable.core.grid import adaptive_pool, pixel_centres
from posable.core.pictures import without_alpha
from posable.pose.cost import COARSE_SIZE, coarse_size, work_up_to
from posable.pose.feature_flow import dense_motion
from posable.pose.feature_maps import blurred, channel_scale
from posable.pose.offsets import Offsets
from posable.pose.sketch import Sketcher

_TRUNCATION = 0.8
_AXES = 64  # along which motion is first looked for
_AXIS_STEP = 0.3
_MODES = 24
_CHANGE_RANK = 400
_PIXEL_WEIGHT = 2.0  # against standardised features
_PROBES = 4  # on each picture, of each metric
_POOLING_GRID = 3
_SUBJECT_PICTURES = 24
_FULL_EFFORT_WORK = 2e9  # multiply-adds up to the coarse features; a costlier generator is measured on fewer pictures
_LEAST_EFFORT = 0.125  # to which cost alone can reduce it; with fewer pictures the metrics are mostly noise
_FULL_EFFORT_CHANNELS = 512  # a narrower generator has less to measure,
_FULL_EFFORT_RESOLUTION = 128  # and so has one whose pictures are tiny


class Statistics(NamedTuple):
    """What is measured once. Each metric is a factor B, such that an offset u costs |B u|^2, and has unit trace."""

    scale: Tensor  # [C, 1, 1]: standardises the coarse features
    modes: Tensor  # [modes, 2, h, w]: the principal components of the motion fields, orthonormal
    jacobian: Tensor  # [modes, dimensions]: how much of each mode a unit offset causes, averaged over pictures
    steadiness: Tensor  # [h, w], 0 to 1: how alike those pictures are at each place
    subject: Tensor  # [h, w], 0 to 1: where typical pictures have their subject
    change_metric: Tensor  # [rank, dimensions]: any change of the features and pixels, moving included
    content_metric: Tensor  # [rank, dimensions]: change of the features pooled over large areas, which moving spares


class StatisticsMeter:
    """Takes the measurement in small pieces. `result` is ready once `steps` is exhausted."""

    result: Statistics

    def __init__(self, generator: Generator, offsets: Offsets) -> None:
        self._generator = generator
        self._offsets = offsets
        self._size = coarse_size(generator)
        self._random = torch.Generator().manual_seed(0)
        width = max(generator.stages[generator.stage_at(self._size)].channels, generator.geometry_dim // 4)
        richness = min(1, width / _FULL_EFFORT_CHANNELS) * min(1, generator.resolution / _FULL_EFFORT_RESOLUTION)
        affordable = _FULL_EFFORT_WORK / max(work_up_to(generator, self._size), 1)
        self._effort = min(richness, max(affordable, _LEAST_EFFORT))

    def steps(self) -> Iterator[float]:
        """Measure, and yield the fraction that is done after each piece."""
        pictures = []
        features = []
        for done, latent in self._latents(8, 0, 0.06):
            features.append(self._features(latent))
            pictures.append(Sketcher.reduced(without_alpha(self._generator.synthesize(latent)), features[-1]))
            yield done
        scale = channel_scale(torch.cat(features))
        to_pixels = Sketcher(torch.cat(pictures), torch.cat(features)).readout

        fields: list[Tensor] = []
        for done, latent in self._latents(10, 0.06, 0.2):
            # Alternate signs cancel the second-order error of the finite differences.
            fields.append(self._axis_fields(latent, scale, _AXIS_STEP * (-1) ** len(fields)))
            yield done
        usual = torch.stack(fields).mean(0).nan_to_num(0, 0, 0)
        modes = torch.linalg.svd(usual.flatten(1), full_matrices=False).Vh[:_MODES].unflatten(1, usual.shape[1:])

        def mode_amounts(features: Tensor) -> Tensor:
            return (dense_motion(features.detach() * scale)(features * scale) * modes).sum((1, 2, 3))

        jacobians = []
        features = []
        for done, latent in self._latents(32, 0.2, 0.5):
            jacobians.append(self._gradients(latent, mode_amounts))
            features.append(self._features(latent) * scale)
            yield done

        # Hutchinson's estimator: the gradients of random projections of the features sample the Gauss-Newton matrix.
        changes = []
        for done, latent in self._latents(300, 0.5, 0.88):
            changes.append(self._gradients(latent, lambda features: self._change_probes(features, scale, to_pixels)))
            yield done
        contents = []
        for done, latent in self._latents(80, 0.88, 0.99):
            contents.append(self._gradients(latent, lambda features: self._content_probes(features * scale)))
            yield done
        change_metric = _leading_rows(_unit_trace(changes), _CHANGE_RANK)
        jacobian = torch.stack(jacobians).mean(0)
        steadiness = _steadiness(torch.cat(features))
        subject = self._subject(scale)
        self.result = Statistics(scale, modes, jacobian, steadiness, subject, change_metric, _unit_trace(contents))
        yield 1.0

    def _subject(self, scale: Tensor) -> Tensor:
        """Return weights for the places near the middle where typical pictures are most alike."""
        generator = self._generator
        latents = typical_latents(generator, _SUBJECT_PICTURES)
        if 0 < generator.geometry_dim < generator.z_dim:  # subjects can then be put in one pose
            latents = generator.mean_latent().where(generator.columns_of("geometry"), latents)
        steadiness = _steadiness(torch.cat([self._features(part) for part in latents.split(2)]) * scale)
        shape = [max(1, side * COARSE_SIZE // max(steadiness.shape)) for side in steadiness.shape]
        steadiness = blurred(adaptive_pool(steadiness[None, None], shape), 2.0)[0, 0]
        weights = steadiness.square() * torch.exp(-pixel_centres(shape, scale.device).square().sum(0))
        return (weights / weights.max().clamp(min=1e-12)).square().clamp(min=1e-6)

    def _latents(self, count: int, start: float, end: float) -> Iterator[tuple[float, Tensor]]:
        """Yield sample latents, `count` of them at full effort, each with the progress between `start` and `end`."""
        latents = self._generator.sample_latents(2 * math.ceil(count * self._effort / 2), self._random)
        for index, latent in enumerate(self._generator.mean_latent().lerp(latents, _TRUNCATION).split(1), 1):
            yield start + (end - start) * index / len(latents), latent

    def _features(self, latents: Tensor) -> Tensor:
        return self._generator.features(latents, self._size)

    def _axis_fields(self, latent: Tensor, scale: Tensor, step: float) -> Tensor:
        """Return the motion [axes, 2, h, w] per unit of each leading axis, taken in all geometry slots at once."""
        before = self._features(latent) * scale
        motion = dense_motion(before)
        axes = self._offsets.axes
        leading = axes[axes.norm(dim=1).argsort(descending=True)[:_AXES]]
        moves = step * self._generator.in_slots(leading, self._offsets.slots)
        return torch.cat([motion(self._features(latent + part) * scale - before) for part in moves.split(2)]) / step

    def _gradients(self, latent: Tensor, outputs: Callable[[Tensor], Iterable[Tensor]]) -> Tensor:
        """Return the gradient [outputs, dimensions] of each output of a function of the features, per unit offset."""
        with torch.enable_grad():
            latent = latent.clone().requires_grad_()
            values = outputs(self._features(latent))
            slopes = torch.cat([torch.autograd.grad(value, latent, retain_graph=True)[0] for value in values])
        return self._offsets.per_unit(slopes)

    def _change_probes(self, features: Tensor, scale: Tensor, to_pixels: Tensor) -> list[Tensor]:
        cells = features[0].flatten(1).T
        parts = cells * scale.flatten(), _PIXEL_WEIGHT * cells @ to_pixels
        values = torch.cat([part / math.sqrt(part.shape[1]) for part in parts], dim=1)
        return [(values * self._noise(*values.shape)).sum() for _ in range(_PROBES)]

    def _content_probes(self, features: Tensor) -> list[Tensor]:
        noise = self._noise(_PROBES, features.shape[1], _POOLING_GRID, _POOLING_GRID)
        smooth = F.interpolate(noise, features.shape[2:], mode="bilinear", align_corners=True)
        return [(features * probe).sum() for probe in smooth]

    def _noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._random).to(self._generator.device)


def typical_latents(generator: Generator, count: int) -> Tensor:
    """Return some latents that are near the mean. Their pictures are clean, and have their parts in the same places."""
    return generator.mean_latent().lerp(generator.sample_latents(count, torch.Generator().manual_seed(1)), 0.5)


def _steadiness(features: Tensor) -> Tensor:
    """Return the fraction [h, w] of the features' squared spatial gradient that survives averaging over pictures."""

    def energy(maps: Tensor) -> Tensor:
        squares = torch.stack(torch.gradient(maps, dim=(2, 3))).square().sum((0, 2)).mean(0)
        return blurred(squares[None, None], 1.0)[0, 0]

    steadiness = (energy(features.mean(0, keepdim=True)) / energy(features)).nan_to_num(0, 0, 0)
    # Padding makes all pictures alike at the rim.
    rim = min(steadiness.shape) // 16
    return F.pad(F.pad(steadiness, [-rim] * 4), [rim] * 4)


def _unit_trace(rows: list[Tensor]) -> Tensor:
    return F.normalize(torch.cat(rows).flatten(), dim=0, eps=1e-30).view(-1, rows[0].shape[1])


def _leading_rows(factor: Tensor, count: int) -> Tensor:
    """Return the orthogonal rows whose Gram matrix is the best approximation of rank `count` to that of `factor`."""
    return torch.linalg.eigh((factor @ factor.T).cpu().double()).eigenvectors[:, -count:].T.to(factor) @ factor
