"""Where the transformer's training pairs come from: how a latent is perturbed, and where its motion is read."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.pose.feature_maps import cell_centres
from posable.pose.space import pose_space
from posable.training.recipes.transformer.pairs import perturbations

_DOMINANCE = 0.3  # how much the pairs favour the larger motions, as a power of their strength
_NATURAL_STEP = 0.3  # standard deviations: the largest motion then stays within about a cell of the coarse features
_UNIFORM_FRACTION = 0.3  # of the points; the others lie on the subject
_SUBJECT_CONTRAST = 3  # the power of the steadiness that is taken as the chance of being on the subject


class PairSource(ABC):
    """A distribution of changes of the geometry rows, and of the points at which the transformer sees them."""

    def __init__(self, generator: Generator) -> None:
        self._generator = generator
        self._axes = generator.latent_stats("geometry").axes
        self.extent = torch.tensor(generator.shape[::-1]) / generator.resolution

    @abstractmethod
    def changes(self, start: Tensor, label: Tensor | None, random: torch.Generator) -> Tensor:
        """Return the changes [N, slots, width] of one latent that make its pairs."""

    @abstractmethod
    def mean_square(self, slopes: Tensor) -> Tensor:
        """Return the expected square of a change's product with one of the slopes [measures, slots, width]."""

    @property
    @abstractmethod
    def variance(self) -> float:
        """The mean square of a change's values, divided by that of a row's about its centre."""

    @abstractmethod
    def points(self, count: int, random: torch.Generator) -> Tensor:
        """Return random points [count, 2] at which to read the motion."""

    def grid(self, side: int) -> Tensor:
        """Return the centres [side * side, 2] of a grid's cells over the picture."""
        return cell_centres((side, side), torch.device("cpu")) * self.extent

    def motion_metric(self) -> Tensor:
        """Return a motion Jacobian [measures, slots, width], scaled so that a change measures 1 on average."""
        generator = self._generator
        space = pose_space(generator)
        slopes = space.offsets.per_column(space.statistics.jacobian)
        slopes = generator.geometry_rows(slopes).nan_to_num(0, 0, 0)
        return slopes / self.mean_square(slopes).sqrt().clamp(min=1e-12)


class RandomRows(PairSource):
    """Moves each row towards another random one (equation 3), and reads the motion anywhere."""

    def __init__(self, generator: Generator, count: int, psi: float, phi: float) -> None:
        super().__init__(generator)
        self._count = count
        self._psi = psi
        self._phi = phi

    def changes(self, start: Tensor, label: Tensor | None, random: torch.Generator) -> Tensor:
        return perturbations(self._generator, start, label, self._count, self._phi, random)

    def mean_square(self, slopes: Tensor) -> Tensor:
        return self.variance * (slopes @ self._axes.T).square().sum((1, 2)).mean()

    @property
    def variance(self) -> float:
        return (1 + self._psi**2) * self._phi**2

    def points(self, count: int, random: torch.Generator) -> Tensor:
        return torch.rand(count, 2, generator=random) * self.extent


class NaturalMotions(PairSource):
    """Takes each of the pose space's natural motions once, and reads the motion mostly on the subject.

    Equation 3 mostly restyles a StyleGAN's subject, and what it moves most is the outline. A transformer needs far
    more of those pairs than a CPU can make before it learns how the subject itself moves.
    """

    def __init__(self, generator: Generator) -> None:
        super().__init__(generator)
        space = pose_space(generator)
        self._motions = _NATURAL_STEP * generator.geometry_rows(
            space.motions.changes * space.motions.strengths[:, None] ** _DOMINANCE
        )
        self._subject = space.statistics.steadiness.cpu() ** _SUBJECT_CONTRAST + 1e-12

    def changes(self, start: Tensor, label: Tensor | None, random: torch.Generator) -> Tensor:
        # Random signs cancel the second-order error of the finite differences.
        signs = 2 * torch.randint(2, (len(self._motions), 1, 1), generator=random) - 1
        return signs.to(start) * self._motions

    def mean_square(self, slopes: Tensor) -> Tensor:
        return (self._motions.flatten(1) @ slopes.flatten(1).T).square().mean()

    @property
    def variance(self) -> float:
        return float(self._motions.square().mean() / self._axes.square().sum(0).mean().clamp(min=1e-12))

    def points(self, count: int, random: torch.Generator) -> Tensor:
        weights = _UNIFORM_FRACTION + (1 - _UNIFORM_FRACTION) * self._subject / self._subject.mean()
        cells = torch.multinomial(weights.flatten(), count, replacement=True, generator=random)
        corners = torch.stack([cells % weights.shape[1], cells // weights.shape[1]], dim=1)
        return (corners + torch.rand(count, 2, generator=random)) / max(weights.shape)
