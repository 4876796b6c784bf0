"""The changes of geometry that a drag chooses among, in units that all cost the same.

The cost of a change is its squared length in standard deviations plus, where the model is small enough to measure
that, how much it stretches the picture. So the cheapest way to move a point takes its surroundings along.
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

_CELLS = 24  # along the longer side of the grid on which motion is measured
_MOST_MEASURED = 256
_STIFFNESS = 1000.0


class DragSpace:
    """Converts between changes of the latent and offsets, which are NumPy vectors of `dimensions` such units."""

    def __init__(self, generator: Generator) -> None:
        self._columns = generator.columns_of("geometry")
        slots = len(generator.slots_of("geometry"))
        axes = generator.latent_stats("geometry").axes
        # [h, w, 2, dimensions]: how each unit moves the average picture. Other pictures move much alike.
        self.usual_motion: np.ndarray | None = None
        self._mixing: Tensor | None = None
        self._distortion = np.empty(0)  # [dimensions, 3, cells]
        measurable = is_cheap(generator, motion_size(generator))
        if measurable:
            axes = axes[axes.norm(dim=1).argsort(descending=True)[: _MOST_MEASURED // slots]]
        self._axes = axes
        self.dimensions = slots * len(axes)
        if measurable:
            self._charge_for_stretching(generator)

    def change(self, offsets: np.ndarray) -> Tensor:
        """Return the changes [N, latent_dim] of the latent that offsets [N, dimensions] stand for."""
        amounts = self._axes.new_tensor(offsets)
        if self._mixing is not None:
            amounts = amounts @ self._mixing
        change = amounts.new_zeros(len(amounts), len(self._columns))
        change[:, self._columns] = (amounts.unflatten(1, (-1, len(self._axes))) @ self._axes).flatten(1)
        return change

    def per_unit(self, slopes: Tensor) -> np.ndarray:
        """Convert slopes [N, latent_dim] per unit of the latent to slopes per unit of offset."""
        slopes = (slopes[:, self._columns].unflatten(1, (-1, self._axes.shape[1])) @ self._axes.T).flatten(1)
        return (slopes if self._mixing is None else slopes @ self._mixing.T).nan_to_num(0, 0, 0).cpu().double().numpy()

    def offset_of(self, change: Tensor | None) -> np.ndarray:
        """Return the offset that comes nearest to a change [1, latent_dim], or zero for None."""
        if change is None:
            return np.zeros(self.dimensions)
        rows = change[0, self._columns].view(-1, self._axes.shape[1]).cpu().double()
        amounts = (rows @ self._inverse_axes).flatten()
        return (amounts if self._mixing is None else torch.linalg.solve(self._mixing.T.cpu().double(), amounts)).numpy()

    @cached_property
    def _inverse_axes(self) -> Tensor:
        return torch.linalg.pinv(self._axes.cpu().double(), rtol=1e-3)

    def distortion(self, offsets: np.ndarray) -> np.ndarray:
        """Return each offset's worst stretch in the middle of the picture, beyond plain growth, or 0 if unknown."""
        if self.usual_motion is None:
            return np.zeros(len(offsets))
        return np.linalg.norm(np.tensordot(offsets, self._distortion, 1), axis=1).max(1)

    def _charge_for_stretching(self, generator: Generator) -> None:
        def measure() -> tuple[Tensor]:
            return (motion_fields(generator, generator.mean_latent(), self.change(np.eye(self.dimensions)), _CELLS),)

        (fields,) = cached_on_disk(generator, f"usual-motion-{self.dimensions}", 1, measure)
        fields = fields.nan_to_num(0, 0, 0).cpu().double()
        cells = _strain(fields)
        strain = cells.flatten(1)
        extra_costs, directions = torch.linalg.eigh(_STIFFNESS * strain @ strain.T / strain.shape[1])
        mixing = (directions * (1 + extra_costs.clamp(min=0)).rsqrt()).T
        self._mixing = mixing.float().to(generator.device)
        self.usual_motion = torch.einsum("uv,vhwa->hwau", mixing, fields).numpy()
        middle = (cells[..., 1:-1, 1:-1] if min(cells.shape[2:]) > 2 else cells).flatten(2).clone()
        middle[:, :2] -= middle[:, :2].mean((1, 2), keepdim=True)  # growing as a whole distorts nothing
        self._distortion = torch.tensordot(mixing, middle, 1).numpy()


@once_per_generator
def drag_space(generator: Generator) -> DragSpace:
    return DragSpace(generator)


def _strain(fields: Tensor) -> Tensor:
    """Return each field's stretch along both axes and its shear, as [fields, 3, h, w] on a coarser grid."""
    rows, columns = (max(2, side // 3) for side in fields.shape[1:3])
    coarse = F.adaptive_avg_pool2d(fields.permute(0, 3, 1, 2), (rows, columns)).permute(0, 2, 3, 1)
    down, across = torch.gradient(coarse, spacing=1 / max(coarse.shape[1:3]), dim=(1, 2))
    return torch.stack([across[..., 0], down[..., 1], (across[..., 1] + down[..., 0]) / 2**0.5], dim=1)
