"""One step of the drag solver, and how far drags may go. Offsets are in units of the drag space."""

from functools import partial

import numpy as np
from torch import Tensor

from posable.analysis.drag_space import DragSpace

_LONGEST_MOVE = 0.1  # of the picture, in one step: about as far as the prediction holds and the tracker follows
LONGEST_STEP = 6.0
_FEW_POINTS = 8
_SPRINGS = np.concatenate([[0], np.geomspace(1e-7, 1, 80)])[:, None]
_FRACTIONS = np.concatenate([np.linspace(1, 0.025, 40), np.geomspace(0.01, 1e-4, 7), [0]])[:, None]


class Limits:
    """Bounds all drags on one pose together, which so far have led to `drag_offset` and `latent`.

    Beyond the bounds, pictures melt. The model's own poses differ by about one unit along each direction, so more
    points get more room. A drag is never made to undo an earlier one that had more.
    """

    def __init__(self, space: DragSpace, latent: Tensor, drag_offset: np.ndarray, points: float) -> None:
        self._distortion_of = partial(space.distortion, undragged=space.undragged(latent, drag_offset))
        self.drag_offset = drag_offset
        self.reach = (48 + 6 * points) ** 0.5  # along the directions that move these points
        self._length = max(14, self.reach, float(np.linalg.norm(drag_offset)))  # along all directions
        self._distortion = max(min(0.36 + 0.008 * points, 0.5), self._distortion_of(drag_offset[None])[0])

    def allow(self, changes: np.ndarray) -> np.ndarray:
        """Return whether each of the changes [N, dimensions] stays within the limits."""
        ends = self.drag_offset + changes
        slack = 1 + 1e-9
        is_near = np.linalg.norm(ends, axis=1) <= self._length * slack
        return is_near & (self._distortion_of(ends) <= self._distortion * slack)

    def fraction_allowed(self, change: np.ndarray) -> float:
        """Return the largest fraction of a change that stays within the limits."""
        return float(_FRACTIONS[np.argmax(self.allow(_FRACTIONS * change)), 0])


def bounded_step(
    jacobian: np.ndarray, errors: np.ndarray, asked: int, damping: float, given_back: np.ndarray, limits: Limits
) -> tuple[np.ndarray, bool]:
    """Return the damped least-norm step that stays within the limits, and whether they held it back.

    `jacobian` is [2K, dimensions] and `errors` [K, 2]. The first `asked` points are what the user asked for, and any
    others hold a mask's rim. The step first takes `given_back` off the offset, and makes up for what that does.
    """
    lengths = np.linalg.norm(errors, axis=1)
    if asked > _FEW_POINTS:
        # Among many points, some lie where the picture cannot follow. They should not hold the others back.
        trust = np.sqrt(np.minimum(1, 1.5 * (np.median(lengths[:asked]) + 1e-3) / (lengths + 1e-9)))
        jacobian = jacobian * trust.repeat(2)[:, None]
        errors = errors * trust[:, None]
    wanted = errors.ravel() * _LONGEST_MOVE / max(lengths.max(), _LONGEST_MOVE) + jacobian @ given_back
    squares, patterns = np.linalg.eigh(jacobian @ jacobian.T)
    useful = squares > (damping / 100) ** 2
    gains = np.sqrt(squares[useful])
    directions = patterns[:, useful].T @ jacobian / gains[:, None]
    along = directions @ (limits.drag_offset - given_back)
    # A row for each strength of a spring that draws the offset back to zero. The weakest that suffices is taken.
    steps = (gains * (wanted @ patterns[:, useful]) - _SPRINGS * along) / (gains**2 + damping**2 + _SPRINGS)
    reach = max(limits.reach, float(np.linalg.norm(directions @ limits.drag_offset)))
    changes = steps @ directions - given_back
    changes *= LONGEST_STEP / np.linalg.norm(changes, axis=1, keepdims=True).clip(min=LONGEST_STEP)
    is_in_reach = np.linalg.norm(along + steps, axis=1) <= reach * (1 + 1e-9)
    weakest = int(np.argmax(is_in_reach & limits.allow(changes)))
    fraction = limits.fraction_allowed(changes[weakest])
    return fraction * changes[weakest], weakest > 0 or fraction < 1
