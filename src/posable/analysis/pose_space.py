"""The pose space of a generator that has no geometry code of its own. docs/posing.md explains the method.

An offset is a vector of `dimensions` numbers: for each geometry slot, standard deviations along each principal axis.
"""

import math
import weakref
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional as F

from posable.analysis.cost import is_large
from posable.analysis.disk_cache import cache_path, read_cached, write_cached
from posable.analysis.pose_measurement import VERSION, PoseMeasurement, PoseMeter
from posable.core.generator import Generator
from posable.core.terminal import progress_bar

_SLOT_FREEDOM = 0.5  # the prior variance of each slot on its own, where that of a change shared by all slots is 1
_CONTENT_COST = 30.0
_DOMINANCE = 0.3  # how much drags favour the larger natural motions, as a power of their strength
_CHANGE_COST = 6e3
_MOST_EVENING = 5.0  # times its own deviation: the most room that a minor axis gets in a local change
_TOTAL_LENGTH = 9.0  # of all drags on one pose together; beyond it, pictures melt
_SLIDERS = 12
_BORROWED_MOTIONS = 3  # the later ones also restyle the subject
_SLIDER_UNIT = 1.7  # in units of cost: about one standard deviation of the generator's own poses


class PoseSliders(NamedTuple):
    """Directions of the latent that pose the subject, from the strongest."""

    directions: Tensor  # [sliders, latent_dim]
    readout: Tensor  # [latent_dim, sliders]: how far any change of the latent moves the picture as each slider does
    strengths: Tensor  # [sliders]


class PoseSpace:
    """Holds two priors over offsets: natural motions, which move much and alter little else, and local changes."""

    def __init__(self, generator: Generator, measurement: PoseMeasurement) -> None:
        self.measurement = measurement
        self._axes = generator.latent_stats("geometry").axes
        self._columns = generator.columns_of("geometry")
        self._slots = len(generator.slots_of("geometry"))
        self.dimensions = self._slots * len(self._axes)

        # Generalised eigenvectors of motion against cost, where the cost's inverse comes from Woodbury's identity.
        jacobian = measurement.jacobian.cpu().double()
        content = math.sqrt(_CONTENT_COST) * measurement.content_metric.cpu().double()
        spread = self._prior(content)
        inner = spread @ content.T + torch.eye(len(content))
        cheapest = self._prior(jacobian) - torch.linalg.solve(inner, spread @ jacobian.T).T @ spread
        energies, mixing = torch.linalg.eigh(cheapest @ jacobian.T)
        energies = energies.flip(0).clamp(min=1e-20)
        mixing = (mixing.flip(1) / energies.sqrt()).T
        # [motions, dimensions]: the natural motions, each of unit cost, from the one that moves the picture most.
        self.motions = (mixing @ cheapest).to(self._axes)
        self._duals = (mixing @ jacobian).to(self._axes)  # how much of each motion a unit offset causes
        self.strengths = (energies / energies[0]).sqrt().to(self._axes)
        # A square root of the covariance of natural offsets, which favours the larger motions.
        self.likely_motions = self.motions * self.strengths[:, None] ** _DOMINANCE

        # Local changes lie mostly along the minor axes, so their prior gives every direction of a row the same room.
        deviations = self._axes.norm(dim=1)
        evened = (deviations.square().mean().sqrt() / deviations).nan_to_num(0).clamp(max=_MOST_EVENING)
        self._room = evened.repeat(self._slots)
        metric = measurement.change_metric * self._room
        costs, mixing = torch.linalg.eigh((metric @ metric.T).cpu().double())
        self._visible = F.normalize(mixing.T.to(metric) @ metric, dim=1)
        self._shrinkage = (1 - (1 + _CHANGE_COST * costs.clamp(min=0)).rsqrt()).to(metric)

    @cached_property
    def sliders(self) -> PoseSliders:
        """Mixtures of the natural motions that each do one thing to the subject.

        The first is the subject's principal motion. Each later one moves the place that can still move most, and the
        rest leave that place alone: a pivoted Cholesky factorisation of the covariance of the motion.
        """
        left = self._fields(self.motions, self.measurement.steadiness)
        pattern = left @ torch.linalg.svd(left, full_matrices=False).Vh[0]
        mixtures = []
        strengths = []
        for _ in range(min(_SLIDERS, len(left))):
            field = F.normalize(pattern, dim=0) @ left
            peak = field[field.abs().argmax()]
            mixtures.append(F.normalize(pattern, dim=0) * peak.sign())  # whichever sign the library chose
            strengths.append(peak.abs())
            left = left - mixtures[-1][:, None] * (mixtures[-1] @ left)
            pattern = left[:, left.norm(dim=0).argmax()]
        mixing = torch.stack(mixtures)
        readout = self.per_column(mixing @ self._duals).T
        directions = self.change(mixing @ self.motions)
        return PoseSliders(_SLIDER_UNIT * directions, readout / _SLIDER_UNIT, torch.stack(strengths).cummin(0).values)

    def pose_of(self, changes: Tensor) -> Tensor:
        """Return the cheapest changes [N, latent_dim] that make the main motions of the subject as `changes` do."""
        return self.change(self.offsets_of(changes) @ self._main_amounts @ self.motions)

    @cached_property
    def _main_amounts(self) -> Tensor:
        """The map [dimensions, motions] from an offset to the natural motions that repeat its main motions."""
        weights = self.measurement.steadiness.square()
        with torch.inference_mode(False):
            mixing, sizes, patterns = torch.linalg.svd(self._fields(self.motions, weights).cpu(), full_matrices=False)
            main = slice(_BORROWED_MOTIONS)
            readout = (patterns[main].T / sizes[main].clamp(min=1e-12)) @ mixing[:, main].T
            return self.measurement.jacobian.T @ ((self.measurement.modes * weights).flatten(1) @ readout.to(weights))

    def _fields(self, offsets: Tensor, weights: Tensor) -> Tensor:
        """Return the motion that each offset causes on the average picture, times weights [h, w], flattened."""
        return (torch.tensordot(offsets @ self.measurement.jacobian.T, self.measurement.modes, 1) * weights).flatten(1)

    def natural_responses(self, jacobian: Tensor) -> Tensor:
        """Multiply the rows of a Jacobian by the covariance of natural offsets."""
        return jacobian @ self.likely_motions.T @ self.likely_motions

    def local_responses(self, jacobian: Tensor) -> Tensor:
        """Multiply the rows of a Jacobian by the covariance of local offsets."""
        return self.local_offsets(self._shrunk(self._room * jacobian))

    def local_offsets(self, amounts: Tensor) -> Tensor:
        """Multiply by a square root of that covariance, so that amounts of equal length make offsets of equal cost."""
        return self._room * self._shrunk(amounts)

    def _shrunk(self, amounts: Tensor) -> Tensor:
        """Shrink the parts that change the picture much: multiply by (I + c B'B)^-1/2, for the change metric B."""
        return amounts - (amounts @ self._visible.T * self._shrinkage) @ self._visible

    def change(self, offsets: Tensor) -> Tensor:
        """Return the changes [N, latent_dim] of the latent that offsets [N, dimensions] stand for."""
        change = offsets.new_zeros(len(offsets), len(self._columns))
        change[:, self._columns] = (self._by_slot(offsets) @ self._axes).flatten(1)
        return change

    def offsets_of(self, changes: Tensor) -> Tensor:
        """Return the offsets that come nearest to changes [N, latent_dim]."""
        return (self._by_slot(changes[:, self._columns]) @ self._inverse_axes).flatten(1)

    def per_unit(self, slopes: Tensor) -> Tensor:
        """Convert slopes [N, latent_dim] per unit of the latent to slopes per unit of offset."""
        return (self._by_slot(slopes[:, self._columns]) @ self._axes.T).flatten(1).nan_to_num(0, 0, 0)

    def per_column(self, slopes: Tensor) -> Tensor:
        """Convert slopes [N, dimensions] per unit of offset to slopes per unit of the latent."""
        result = slopes.new_zeros(len(slopes), len(self._columns))
        result[:, self._columns] = (self._by_slot(slopes) @ self._inverse_axes.T).flatten(1)
        return result

    def length(self, offsets: Tensor) -> Tensor:
        """Return about how many standard deviations each offset moves a slot. The minor axes count for less."""
        return (offsets / self._room.clamp(min=1)).norm(dim=-1) / math.sqrt(self._slots)

    def bounded(self, step: Tensor, offset: Tensor) -> Tensor:
        """Return the longest part of a step that keeps `offset`, the sum of all drags, in bounds or no further out."""
        parts = torch.linspace(1, 0, 21, device=step.device)[:, None] * step
        is_allowed = self.length(offset + parts) <= self.length(offset).clamp(min=_TOTAL_LENGTH) * (1 + 1e-5)
        return parts[is_allowed.int().argmax()]

    def _prior(self, offsets: Tensor) -> Tensor:
        """Multiply by the prior covariance of natural offsets, in which the slots mostly agree."""
        rows = self._by_slot(offsets)
        return (_SLOT_FREEDOM * rows + rows.sum(1, keepdim=True)).flatten(1)

    def _by_slot(self, values: Tensor) -> Tensor:
        return values.unflatten(1, (self._slots, -1))

    @cached_property
    def _inverse_axes(self) -> Tensor:
        with torch.inference_mode(False):
            return torch.linalg.pinv(self._axes.cpu().double(), rtol=1e-3).to(self._axes)


_spaces: WeakKeyDictionary[Generator, PoseSpace] = WeakKeyDictionary()
_in_progress: WeakKeyDictionary[Generator, tuple[PoseMeter, Iterator[float]]] = WeakKeyDictionary()


def has_pose_space(generator: Generator) -> bool:
    """Return whether the generator is posed through a measured pose space, as it has no geometry code of its own."""
    return generator.geometry_dim == 0


def is_large_stylegan(generator: Generator) -> bool:
    """Return whether the generator has a pose space and is large, so that photos are handled on its features."""
    return has_pose_space(generator) and is_large(generator)


def pose_space(generator: Generator) -> PoseSpace:
    """Return the generator's pose space. The first call for a model measures it, with a progress bar on a terminal."""
    steps = measure_pose_space(generator)
    if (shown := next(steps, None)) is not None:
        with progress_bar("Measuring how this model moves (once)", 1, shown) as advance:
            for done in steps:
                advance(done - shown)
                shown = done
    return _spaces[generator]


def measure_pose_space(generator: Generator) -> Iterator[float]:
    """Measure the pose space unless it is cached, and yield the fraction done. Callers share one measurement."""
    while generator not in _spaces:
        if (done := _advance(generator)) is not None:
            yield done


@torch.inference_mode(False)
@torch.no_grad()
def _advance(generator: Generator) -> float | None:
    """Do the next piece of the measurement and return the fraction done, or finish the space and return None."""
    path = cache_path(generator, "pose-space", VERSION)
    if generator not in _in_progress:
        if (stored := read_cached(path)).keys() == set(PoseMeasurement._fields):
            tensors = {name: tensor.to(generator.device) for name, tensor in stored.items()}
            _spaces[generator] = PoseSpace(generator, PoseMeasurement(**tensors))
            return None
        # An abandoned measurement must not keep its model alive.
        meter = PoseMeter(weakref.proxy(generator))  # type: ignore[arg-type]
        _in_progress[generator] = meter, meter.steps()
    # An interrupted piece cannot be resumed, so the measurement is on record only between pieces.
    meter, steps = _in_progress.pop(generator)
    if (done := next(steps, None)) is not None:
        _in_progress[generator] = meter, steps
        return done
    write_cached(path, meter.result._asdict())
    _spaces[generator] = PoseSpace(generator, meter.result)
    return None
