"""One step of the drag solver, by linear algebra alone. Offsets are in units of the drag space."""

import numpy as np

_LONGEST_MOVE = 0.1  # of the picture, in one step: about as far as the prediction holds and the tracker follows
_FEW_POINTS = 8
_LONGEST_STEP = 6.0
# How far all drags together may go along the directions that move these points; further out, pictures melt.
# The model's own poses differ by about one unit along each direction, so more points get more room.
_SQUARED_REACH, _SQUARED_REACH_PER_POINT = 48.0, 6.0
_LONGEST_PULL = 24.0  # along all directions


def bounded_step(
    jacobian: np.ndarray, errors: np.ndarray, damping: float, pulled: np.ndarray, given_back: np.ndarray, points: float
) -> tuple[np.ndarray, bool]:
    """The damped least-norm step that stays within reach, and whether that limit held it back.

    `jacobian` is [2K, dimensions] and `errors` [K, 2]. `pulled` is where all drags so far have led. The step first
    takes `given_back` off that, and makes up for what this does to the points.
    """
    lengths = np.linalg.norm(errors, axis=1)
    if len(errors) > _FEW_POINTS:
        # Among many points, some lie where the picture cannot follow. They should not hold the others back.
        trust = np.sqrt(np.minimum(1, 1.5 * (np.median(lengths) + 1e-3) / (lengths + 1e-9)))
        jacobian, errors = jacobian * trust.repeat(2)[:, None], errors * trust[:, None]
    longest = lengths.max()
    wanted = errors.ravel() * _LONGEST_MOVE / max(longest, _LONGEST_MOVE) + jacobian @ given_back
    squares, patterns = np.linalg.eigh(jacobian @ jacobian.T)
    useful = squares > (damping / 100) ** 2
    gains = np.sqrt(squares[useful])
    directions = patterns[:, useful].T @ jacobian / gains[:, None]
    pull, along = gains * (wanted @ patterns[:, useful]), directions @ (pulled - given_back)
    # Where an earlier drag had more room, this one is not made to undo it.
    reach = max(_SQUARED_REACH + _SQUARED_REACH_PER_POINT * points, float(np.square(directions @ pulled).sum()))
    # A row for each strength of a spring towards no pull at all; the weakest one that suffices is taken.
    springs = np.concatenate([[0], np.geomspace(1e-8, 10, 200)])[:, None]
    steps = (pull - springs * along) / (gains**2 + damping**2 + springs)
    weakest = int(np.argmax(np.square(along + steps).sum(1) <= reach * (1 + 1e-9)))
    return capped_step(steps[weakest] @ directions - given_back, pulled), weakest > 0


def capped_step(change: np.ndarray, pulled: np.ndarray) -> np.ndarray:
    return _capped(pulled + _capped(change, _LONGEST_STEP), _LONGEST_PULL) - pulled


def _capped(vector: np.ndarray, length: float) -> np.ndarray:
    return vector * length / max(float(np.linalg.norm(vector)), length)
