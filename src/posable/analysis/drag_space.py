"""The changes of geometry that a drag chooses among, in units that all cost the same.

The cost of a change is its squared length in standard deviations plus, where the model is small enough to measure
that, how much it stretches the picture. So the cheapest way to move a point takes its surroundings along.

A generator with gates also has natural motions, such as a turn, which need all its slots to change alike. They are the
last dimensions. Their stretching is limited, but costs nothing.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posable.analysis.cache import once_per_generator
from posable.analysis.cost import is_cheap, motion_size
from posable.analysis.disk_cache import cached_on_disk
from posable.analysis.motion import motion_fields
from posable.core.generator import Generator
from posable.core.grid import pixel_centres

_CELLS = 24  # along the longer side of the grid on which motion is measured
_MOST_MEASURED = 256
_STIFFNESS = 1000.0
_NATURAL_RANGE = 2.0  # standard deviations from the mean
_MOST_NATURAL_STRETCH = 0.35  # of what a natural motion stretches, at most this counts as distortion


class DragSpace:
    """Converts between changes of the latent and offsets, which are NumPy vectors of `dimensions` such units."""

    def __init__(self, generator: Generator) -> None:
        self._gates = [slot for slot in generator.slots_of("geometry") if slot.is_gate]
        self._columns = generator.columns_of("geometry").clone()
        for gate in self._gates:
            self._columns[gate.columns] = False
        slots = len(generator.slots_of("geometry")) - len(self._gates)
        axes = generator.latent_stats("geometry").axes
        self._mean = generator.mean_latent()
        self._natural = self._mean[:0]  # [motions, latent_dim]
        if self._gates:
            codes = generator.gated_codes()
            self._natural = codes @ generator.directions("geometry").moves
            self._to_natural = torch.linalg.pinv(axes.cpu().double(), rtol=1e-3) @ codes.cpu().double().pinverse()
        # [h, w, 2, dimensions]: how each unit moves the average picture. Other pictures move much alike.
        self.usual_motion: np.ndarray | None = None
        self._mixing: Tensor | None = None
        self._distortion = np.empty(0)  # [dimensions, 3, cells]
        measurable = is_cheap(generator, motion_size(generator))
        if measurable:
            axes = axes[axes.norm(dim=1).argsort(descending=True)[: _MOST_MEASURED // slots]]
        self._axes = axes
        self._free = slots * len(axes)
        self.dimensions = self._free + len(self._natural)
        if measurable:
            self._charge_for_stretching(generator)

    def change(self, offsets: np.ndarray) -> Tensor:
        """Return the changes [N, latent_dim] of the latent that offsets [N, dimensions] stand for."""
        amounts = self._axes.new_tensor(offsets)
        if self._mixing is not None:
            amounts = amounts @ self._mixing
        free, natural = amounts.tensor_split([self._free], dim=1)
        change = natural @ self._natural
        change[:, self._columns] += (free.unflatten(1, (-1, len(self._axes))) @ self._axes).flatten(1)
        return change

    def per_unit(self, slopes: Tensor) -> np.ndarray:
        """Convert slopes [N, latent_dim] per unit of the latent to slopes per unit of offset."""
        free = (slopes[:, self._columns].unflatten(1, (-1, self._axes.shape[1])) @ self._axes.T).flatten(1)
        slopes = torch.cat([free, slopes @ self._natural.T], dim=1)
        return (slopes if self._mixing is None else slopes @ self._mixing.T).nan_to_num(0, 0, 0).cpu().double().numpy()

    def offset_of(self, change: Tensor | None) -> np.ndarray:
        """Return the offset that comes nearest to a change [1, latent_dim], or zero for None."""
        if change is None:
            return np.zeros(self.dimensions)
        natural = self._natural_amounts(change)
        rest = change[0].cpu().double() - natural @ self._natural.cpu().double()
        rows = rest[self._columns.cpu()].view(-1, self._axes.shape[1])
        amounts = torch.cat([(rows @ self._inverse_axes).flatten(), natural])
        return (amounts if self._mixing is None else torch.linalg.solve(self._mixing.T.cpu().double(), amounts)).numpy()

    def undragged(self, latent: Tensor, offset: np.ndarray) -> np.ndarray:
        """Return how far along each natural motion a latent would be without this offset, in standard deviations."""
        return self._place(latent) - offset[self._free :]

    def room(self, latent: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest offset from a latent that keep its natural motions within their range."""
        place = self._place(latent)
        least, greatest = (-_NATURAL_RANGE - place).clip(max=0), (_NATURAL_RANGE - place).clip(min=0)
        unbounded = np.full(self._free, np.inf)
        return np.r_[-unbounded, least], np.r_[unbounded, greatest]

    def longest_natural(self, offset: np.ndarray) -> float:
        """Return the most that an offset has of any natural motion, in standard deviations."""
        return float(np.abs(offset[self._free :]).max(initial=0))

    def _place(self, latent: Tensor) -> np.ndarray:
        return self._natural_amounts(latent - self._mean).numpy()

    def _natural_amounts(self, change: Tensor) -> Tensor:
        if not self._gates:
            return torch.zeros(0, dtype=torch.double)
        return torch.stack([change[0, gate.columns] for gate in self._gates]).mean(0).cpu().double() @ self._to_natural

    @cached_property
    def _inverse_axes(self) -> Tensor:
        return torch.linalg.pinv(self._axes.cpu().double(), rtol=1e-3)

    def distortion(self, offsets: np.ndarray, undragged: np.ndarray | float = 0.0) -> np.ndarray:
        """Return each offset's worst stretch in the middle of the picture, beyond plain growth, or 0 if unknown.

        The stretch of the natural motions counts too, from where `undragged` says that the drags began. Otherwise a
        drag could add all its own to the near cheek of a turned head, which would tear.
        """
        if self.usual_motion is None:
            return np.zeros(len(offsets))
        free = np.tensordot(offsets[:, : self._free], self._distortion[: self._free], 1)
        natural = np.tensordot(offsets[:, self._free :] + undragged, self._distortion[self._free :], 1)
        own, theirs, both = (np.linalg.norm(each, axis=1) for each in (free, natural, free + natural))
        counted = _MOST_NATURAL_STRETCH * (theirs / _MOST_NATURAL_STRETCH).clip(max=1) ** 2  # a mild one does no harm
        return np.maximum(own, both - theirs + counted).max(1)

    def _charge_for_stretching(self, generator: Generator) -> None:
        def measure() -> tuple[Tensor]:
            return (motion_fields(generator, generator.mean_latent(), self.change(np.eye(self.dimensions)), _CELLS),)

        (fields,) = cached_on_disk(generator, f"usual-motion-{self.dimensions}", 2, measure)
        fields = fields.nan_to_num(0, 0, 0).cpu().double()
        strain = _strain(fields[: self._free]).flatten(1)
        extra_costs, directions = torch.linalg.eigh(_STIFFNESS * strain @ strain.T / strain.shape[1])
        mixing = (directions * (1 + extra_costs.clamp(min=0)).rsqrt()).T
        whole = torch.block_diag(mixing, torch.eye(len(self._natural)))
        free, natural = torch.tensordot(whole, fields, 1).tensor_split([self._free])
        whole[self._free :, : self._free] = _recentring(natural, free) @ mixing
        self._mixing = whole.float().to(generator.device)
        per_unit = torch.tensordot(whole, fields, 1)
        self.usual_motion = per_unit.permute(1, 2, 3, 0).numpy()
        cells = _strain(per_unit)
        middle = (cells[..., 1:-1, 1:-1] if min(cells.shape[2:]) > 2 else cells).flatten(2).clone()
        middle[:, :2] -= middle[:, :2].mean((1, 2), keepdim=True)  # growing as a whole distorts nothing
        self._distortion = middle.numpy()


@once_per_generator
def drag_space(generator: Generator) -> DragSpace:
    return DragSpace(generator)


def _recentring(natural: Tensor, free: Tensor) -> Tensor:
    """Return the amounts [natural, free] of the free motion fields that keep each natural one from going sideways.

    Pictures are often aligned by a part, such as the eyes. Then a turn would swing the outline about that part.
    """
    is_outline = (pixel_centres(natural.shape[1:3], natural.device).norm(dim=0) - 0.7).abs() < 0.2
    shifts = F.pad(natural[:, is_outline, :1].mean(1), (0, 1))[:, None, None].expand_as(natural).flatten(1)
    motions = free.flatten(1)
    normal = motions @ motions.T
    ridge = (0.01 * normal.trace() + 1e-12) * torch.eye(len(normal))
    return -torch.linalg.solve(normal + ridge, motions @ shifts.T).T


def _strain(fields: Tensor) -> Tensor:
    """Return each field's stretch along both axes and its shear, as [fields, 3, h, w] on a coarser grid."""
    rows, columns = (max(2, side // 3) for side in fields.shape[1:3])
    coarse = F.adaptive_avg_pool2d(fields.permute(0, 3, 1, 2), (rows, columns)).permute(0, 2, 3, 1)
    down, across = torch.gradient(coarse, spacing=1 / max(coarse.shape[1:3]), dim=(1, 2))
    return torch.stack([across[..., 0], down[..., 1], (across[..., 1] + down[..., 0]) / 2**0.5], dim=1)
