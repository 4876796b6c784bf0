"""Operations on Boolean masks [h, w]."""

import cv2
import numpy as np

_LEAST_DEPTH = 1.8  # cells; a thinner part is only a doubtful outline


def connected_to(mask: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """Return the connected part of a mask that covers most of the seed."""
    count, parts = cv2.connectedComponents(mask.astype(np.uint8))
    return mask & (parts == np.bincount(parts[seed & mask], minlength=count).argmax())


def specks_in(mask: np.ndarray, area: float) -> np.ndarray:
    """Return the connected parts of a mask that have fewer cells than this, and do not touch its edge."""
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    is_speck = statistics[:, cv2.CC_STAT_AREA] < area
    is_speck[np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])] = False
    return mask & is_speck[np.asarray(parts, int)]


def inmost_cells(mask: np.ndarray, count: int) -> list[tuple[int, int]]:
    """Return the rows and columns of up to `count` cells that are deep inside a mask and far from each other."""
    depths = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    rows, columns = np.indices(mask.shape)
    cells: list[tuple[int, int]] = []
    while len(cells) < count and depths.max() >= _LEAST_DEPTH:
        row, column = divmod(int(depths.argmax()), mask.shape[1])
        cells.append((row, column))
        depths = np.minimum(depths, np.hypot(rows - row, columns - column) / 4)
    return cells
