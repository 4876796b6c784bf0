"""Sliding whitened templates over a pyramid of features (the LDA detector of Hariharan et al., 2012)."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from posable.subject.description import Level
from posable.subject.frame import Frame


def as_templates(windows: Tensor) -> Tensor:
    """Remove each window's mean and scale it to length 1, so that it responds to a layout and not to a texture."""
    centred = windows - windows.mean((-2, -1), keepdim=True)
    return F.normalize(centred.flatten(-3), dim=-1).reshape(centred.shape)


def padded(level: Level) -> Tensor:
    """Return the cells over which a template slides. A match may overhang the picture by one."""
    return F.pad(level.cells, (1, 1, 1, 1))


def frame_at(level: Level, responses: Tensor, row: int, column: int) -> Frame:
    """Return the frame that a peak in one template's responses stands for, to a fraction of a cell."""
    peak = np.array([_vertex(responses[row], column), _vertex(responses[:, column], row)])
    grid = np.array(level.cells.shape[:0:-1])
    cells = grid + 3 - responses.shape[::-1]
    return Frame.around((peak - 1 + cells / 2) * level.picture_size / grid, level.side * cells / cells.max())


def _vertex(values: Tensor, top: int) -> float:
    """Return where the parabola through a maximum and its two neighbours peaks. A maximum at either end stays there."""
    if not 0 < top < len(values) - 1:
        return top
    before, at, after = values[top - 1 : top + 2].tolist()
    return top + (after - before) / (2 * (2 * at - before - after) + 1e-9)
