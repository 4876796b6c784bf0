"""Finding a subject's accents: small parts with a hue of their own, such as eyes, which a new coat leaves alone.

Lengths are fractions of the crop, and colours are in Lab units.
"""

import cv2
import numpy as np

from posable.perception.colours import hue_bins, lab_of
from posable.photo.maps import closed, distances_from, grown, smoothed, smoothstep, spread
from posable.subject.fields import Field

_WIDEST = 0.09  # the radius of a median that takes accents out of a picture
_BLUR = 0.015
_OUTLINE = 0.03  # a rare hue so near the outline is the light from behind
_SMALLEST = 0.012  # the radius of a part that is an accent by its hue alone
_MOST_VIVID = 3.0  # times the chroma of the coat around it: a part with that hue is still coat
_MOST_DRAWN = 1.3  # likewise, what is kept of a drawn part
_UNLIKE = 4.0  # a chroma that is twice as far from the coat's is another's


def without_accents(picture: np.ndarray) -> np.ndarray:
    """Return an 8-bit picture of a crop in which small parts have the hue of their surroundings, or none."""
    lab = lab_of(picture)
    lab[..., 1:] = _along(lab[..., 1:], _coat_of(picture)[..., 1:], _MOST_DRAWN)
    return 255 * cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)


def likely_accents(average: np.ndarray) -> np.ndarray:
    """Return weights for where accents lie in a pose, from an 8-bit picture of the average subject in it."""
    contrast = np.linalg.norm((lab_of(average) - _coat_of(average))[..., 1:], axis=2)
    return smoothstep(smoothed(contrast, _BLUR * max(average.shape)) / _UNLIKE - 0.6)


def accents_of(lab: Field, mask: np.ndarray, usualness: np.ndarray, likely: np.ndarray) -> np.ndarray:
    """Return weights for what has another hue than the coat around it, if that is rare or accents are likely there."""
    near = smoothstep(2 * grown(likely, _BLUR * lab.density))
    chroma = lab.values[..., 1:]
    is_inside = smoothstep(distances_from(mask < 0.5) / (_OUTLINE * lab.density) - 1)
    candidates = np.maximum(near, is_inside * _rare(lab.values, mask, usualness))
    coat = spread(chroma, mask * (1 - candidates), _WIDEST * lab.density / 2)
    unlike = smoothstep(np.linalg.norm(chroma - _along(chroma, coat, _MOST_VIVID), axis=2) / _UNLIKE - 1)
    is_lit = smoothstep((lab.values[..., 0] - 18) / 12)  # the hue of a shadow is the sky's, or noise
    accents = is_lit * unlike * candidates
    radius = max(1, _SMALLEST * lab.density)
    accents = closed(-closed(-accents, radius), radius)
    return (1.3 * cv2.GaussianBlur(accents, (0, 0), 1.2)).clip(max=1)


def _along(chroma: np.ndarray, coat: np.ndarray, most: float) -> np.ndarray:
    """Return the nearest chroma that has the coat's hue, and is at most so many times as vivid."""
    return ((chroma * coat).sum(2) / (np.square(coat).sum(2) + 1e-3)).clip(0, most)[..., None] * coat


def _coat_of(picture: np.ndarray) -> np.ndarray:
    return lab_of(cv2.medianBlur(picture, 2 * round(_WIDEST * max(picture.shape)) + 1))


def _rare(lab: np.ndarray, mask: np.ndarray, usualness: np.ndarray) -> np.ndarray:
    """Return weights for the clear hues that little of the subject shares."""
    chroma = np.hypot(lab[..., 1], lab[..., 2])
    hue = hue_bins(lab, 36)
    level = (chroma / 2).clip(max=39).astype(int)
    counts = np.bincount((hue * 40 + level).ravel(), mask.ravel(), 36 * 40).reshape(36, 40) / mask.sum()
    at_least = counts[:, ::-1].cumsum(1)[:, ::-1]
    alike = np.sum([np.roll(at_least, shift, axis=0) for shift in range(-2, 3)], axis=0)
    rare = 1 - smoothstep((alike[hue, level * 3 // 5] - 0.03) / 0.04)
    return rare * smoothstep((chroma * usualness - 6) / 5)  # a faint and unusual hue is the light's
