"""Telling a subject's soft outline from the background that shows through it. Pictures are sRGB floats [h, w, 3]."""

import numpy as np

from posable.photo.maps import distances_from, smoothstep, spread

_OUTSIDE = 0.04  # of the crop: fur may reach so far beyond a mask,
_INSIDE = 0.015  # and the background show so far within it
_DISTINCT = 20.0  # of 255: colours that are nearer than this say nothing of a mixture
_OFF_LINE = 0.35  # of the distance between two colours: a third that lies further from their mixtures is none


def unmixed(
    picture: np.ndarray, mask: np.ndarray, painted: np.ndarray, density: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask with each outline pixel's share of the subject, and the picture as if that share were whole.

    Such a pixel is taken to mix the colours that lie on its two sides, unless it is near where the user has `painted`
    the mask. A crop's side has `density` pixels.
    """
    is_inside = mask > 0.5
    depth, height = distances_from(~is_inside) / (_INSIDE * density), distances_from(is_inside) / (_OUTSIDE * density)
    subject, background = (
        spread(picture, (each > 1).astype(np.float32), _OUTSIDE * density / 2) for each in (depth, height)
    )
    step, excess = subject - background, picture - background
    length = np.linalg.norm(step, axis=2) + 1e-3
    share = (np.einsum("hwc,hwc->hw", excess, step) / length**2).clip(0, 1)
    off_line = np.linalg.norm(excess - share[..., None] * step, axis=2) / length
    trust = smoothstep(length / _DISTINCT - 1) * smoothstep(2 - 2 * off_line / _OFF_LINE)
    trust *= smoothstep(distances_from(painted) / (_OUTSIDE * density) - 1)
    mask = mask + trust * smoothstep(2 - 2 * np.maximum(depth, height)) * (share - mask)
    return mask, (picture + (1 - mask)[..., None] * step * (mask > 0)[..., None]).clip(0, 255)
