"""Giving a photo's subject the colours of a generated picture, while it keeps its own detail and much of its shading.

Both pictures are reduced to base colours by a joint bilateral filter, which the photo guides. The photo's base is then
exchanged for the other's. Adding the difference between two generated pictures instead would turn whatever the fit had
missed into colour.
"""

import cv2
import numpy as np

from posable.perception.colours import LUMA, hue_bins, lab_of
from posable.photo.maps import smoothstep
from posable.subject.fields import Field

COEFFICIENTS = 5

_REDUCTION = 4  # base colours are filtered on cells of this side
_BASE_BLUR = 0.022  # of the frame
_CLUSTERS = 12
_CLUSTER_WIDTH = 20.0  # in Lab units
_LAB_WEIGHTS = np.array([1, 1.6, 1.6], np.float32)
_WHOLLY_NEW = 18.0  # of 255: a look that is this far from the photo's own keeps nothing of the photo's colours
_NEW_TONES = 0.8  # how much of the look's brightness is taken
_OLD_SHADING = 0.5  # how much of the photo's pattern of light and dark stays
_MOST_LIGHTER = 1.7  # in log-odds. Any more would show the noise in a black subject.
_MOST_DARKER = 2.0
_OLD_VARIATION = 0.3  # how much of the photo's small variations of colour stays
_ACCENT_SHADE = 0.7
_DARK = 12.0  # of 255: added to brightness wherever it divides
_TONE_RANGE = (-6.0, 275.0)  # a little more than black to white, so that those two can still change


def colour_change(colours: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return what to add to sRGB values [h, w, 3]: an offset, and multiples of their luma and of themselves."""
    luma = cv2.transform(colours, LUMA[None])
    return coefficients[..., :3] + (coefficients[..., 3] * luma)[..., None] + coefficients[..., 4:] * colours


class Recolourer:
    """Recolours the subject in 8-bit pixels that lie on the grid of its mask."""

    def __init__(self, pixels: np.ndarray, subject: Field, hues: np.ndarray) -> None:
        """`hues` says how usual each hue is on the generator's subjects, from 0 to 1."""
        self._pixels = pixels.astype(np.float32)
        self._subject = subject
        self._hues = hues
        self._mask = subject.values / np.float32(255)
        width, height = (max(1, side // _REDUCTION) for side in subject.size)
        self._small = width, height
        lab = lab_of(cv2.GaussianBlur(self._pixels, (0, 0), 1))
        self._memberships = _memberships(lab * _LAB_WEIGHTS, self._mask)
        self._accents = _accents(lab, self._mask)
        self._base = self._filtered(self._reduced(self._pixels), self._reduced(self._mask))

    def colours_of(self, picture: np.ndarray, subject: np.ndarray) -> np.ndarray:
        """Return the base colours of a generated picture, from where it and the photo both show their subject."""
        box = self._subject.box
        weights = Field.around(np.pad(subject, 1), (1, 1)).on(box, self._small) * self._reduced(self._mask)
        weights = cv2.erode(weights, np.ones((5, 5), np.uint8))
        return self._filtered(Field.around(picture).on(box, self._small), weights)

    def towards(self, new: np.ndarray, fitted: np.ndarray, *, is_grey: bool, keeps_accents: bool) -> np.ndarray:
        """Return the coefficients [h, w, 5] of `colour_change` that lead from the fitted base colours to new ones.

        A small change shifts the photo's colours, so that a slider begins smoothly. A large one replaces them.
        """
        novelty = float(smoothstep(np.array(self._mean(np.abs(new - fitted).mean(2)) / _WHOLLY_NEW)))
        luma = self._pixels @ LUMA
        toned, slope = self._toned(luma, new @ LUMA, fitted @ LUMA, novelty)
        ratio = (toned + _DARK) / (luma + _DARK)
        kept = ratio if is_grey else (1 - novelty) * ratio + novelty * _OLD_VARIATION
        result = toned[..., None] + kept[..., None] * (self._pixels - luma[..., None])
        if not is_grey:
            result += self._chroma(new, toned) - (1 - novelty) * self._chroma(fitted, toned)
            result -= novelty * _OLD_VARIATION * _tint(self._base) * (luma + _DARK)[..., None]
        # A larger photo has detail within a cell, which the two gains carry.
        coefficients = np.dstack([result - self._pixels, slope - kept, kept - 1])
        coefficients[..., :3] -= (coefficients[..., 3] * luma)[..., None] + coefficients[..., 4:] * self._pixels
        if keeps_accents:
            coefficients *= 1 - novelty * self._accents[..., None]
            # They darken with their surroundings, or they would glow.
            coefficients[..., 4] += novelty * self._accents * _ACCENT_SHADE * (ratio.clip(max=1) - 1)
        return (coefficients * self._mask[..., None]).astype(np.float32)

    def _toned(
        self, luma: np.ndarray, new: np.ndarray, fitted: np.ndarray, novelty: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the new luma and its slope. It shifts in log-odds, so pupils stay dark and highlights bright."""
        own = _log_odds(self._base @ LUMA)
        level = self._mean(own)
        error = _NEW_TONES * (_log_odds(fitted) - level) - (1 - _OLD_SHADING) * (own - level)
        shift = _NEW_TONES * (_log_odds(new) - _log_odds(fitted)) + novelty * error
        shift *= self._mask  # an outline that is partly background would glow
        limit = np.where(shift > 0, np.float32(_MOST_LIGHTER), np.float32(_MOST_DARKER))
        odds = np.exp(_log_odds(luma) + limit * np.tanh(shift / limit))
        low, high = _TONE_RANGE
        toned = (high * odds + low) / (1 + odds)
        return toned, (toned - low) * (high - toned) / ((luma - low) * (high - luma))

    def _chroma(self, base: np.ndarray, luma: np.ndarray) -> np.ndarray:
        """Return the chroma that base colours have at another luma. An unusual hue is a cast of light, and is muted."""
        own = base @ LUMA
        usual = self._hues[hue_bins(lab_of(base), len(self._hues))]
        usual = cv2.GaussianBlur(usual, (0, 0), 0.01 * self._subject.density)
        strength = np.minimum(luma + _DARK, 1.1 * (own + _DARK) * ((255 - luma).clip(min=0) / (265 - own)) ** 0.7)
        return _tint(base) * (strength * usual)[..., None]

    def _filtered(self, colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Average small colours over nearby cells where the photo is alike, and return them at the mask's size.

        Where no such cell has any weight, wider and wider surroundings fill in.
        """
        blur = _BASE_BLUR * self._subject.density / _REDUCTION
        weighted = np.dstack([colours, np.ones_like(weights)]) * (weights[..., None] + 1e-6)
        anywhere = 1e-3 * (cv2.GaussianBlur(weighted, (0, 0), 4 * blur) + 0.01 * weighted.mean((0, 1)))
        result = np.zeros_like(self._pixels)
        for membership in self._memberships:
            part = weighted * self._reduced(membership)[..., None]
            sums = cv2.GaussianBlur(part, (0, 0), blur) + 0.02 * cv2.GaussianBlur(part, (0, 0), 3 * blur)
            sums += 2e-3 * part.mean((0, 1)) + anywhere
            result += membership[..., None] * cv2.resize(sums[..., :3] / sums[..., 3:], self._subject.size)
        return result.clip(0, 255)

    def _reduced(self, values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, self._small, interpolation=cv2.INTER_AREA)

    def _mean(self, values: np.ndarray) -> float:
        return float((values * self._mask).sum() / self._mask.sum())


def _log_odds(luma: np.ndarray) -> np.ndarray:
    return np.log((luma - _TONE_RANGE[0]) / (_TONE_RANGE[1] - luma))


def _tint(colours: np.ndarray) -> np.ndarray:
    """Return the chroma of colours per unit of brightness."""
    return (colours + _DARK) / (colours @ LUMA + _DARK)[..., None] - 1


def _memberships(lab: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return how much each pixel belongs to each of the subject's main colours, [clusters, h, w], by k-means."""
    samples = lab[mask > 0.5]
    samples = samples[:: len(samples) // 3000 + 1]
    count = min(_CLUSTERS, len(samples))
    # Beginning from bands of lightness needs no random numbers, so a look is the same each time.
    labels = (samples[:, 0].argsort().argsort() * count // len(samples)).astype(np.int32)[:, None]
    centres = samples
    if len(samples) > count:
        criteria = cv2.TERM_CRITERIA_MAX_ITER, 10, 0
        centres = cv2.kmeans(samples, count, labels, criteria, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
    closeness = np.tensordot(centres, lab, (1, 2)) - np.square(centres).sum(1)[:, None, None] / 2
    weights = np.exp(((closeness - closeness.max(0)) / _CLUSTER_WIDTH**2).clip(min=-30))
    return weights / weights.sum(0)


def _accents(lab: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return weights that mark the subject's accents, such as eyes or a tongue: clear hues that little of it shares."""
    chroma = np.hypot(lab[..., 1], lab[..., 2])
    hue = hue_bins(lab, 36)
    level = (chroma / 2).clip(max=39).astype(int)
    counts = np.bincount((hue * 40 + level).ravel(), mask.ravel(), 36 * 40).reshape(36, 40) / mask.sum()
    at_least = counts[:, ::-1].cumsum(1)[:, ::-1]
    alike = np.sum([np.roll(at_least, shift, axis=0) for shift in range(-2, 3)], axis=0)
    accents = (1 - smoothstep((alike[hue, level * 3 // 5] - 0.03) / 0.04)) * smoothstep((chroma - 6) / 5)
    accents = cv2.morphologyEx(accents, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    return (1.3 * cv2.GaussianBlur(accents, (0, 0), 1.2)).clip(max=1)
