"""Drawing what a photo lacks, such as teeth or lids, from the generator's picture and in the photo's own light."""

import cv2
import numpy as np

from posable.perception.colours import LUMA
from posable.perception.flow import warped
from posable.photo.maps import grown, smoothed, smoothstep, spread
from posable.subject.fields import Field

_SIDE = 256  # of the pictures on which the parts are found and their colours worked out
_UNEXPLAINED = (0.45, 0.9)  # of the subject's contrast: a change of more than this is no mere motion
_FLICKER = 3.0  # times the median change, which is the generator's way of drawing everything a little differently
_REACH = 0.014  # of the crop: the photo's own eye or lip may lie this far from the fitted one
_SURROUNDINGS = 0.025  # of the crop: the scale on which a part takes the photo's colours
_STRANGE = 2.5  # times the fit's median error
_FOLDS = (
    0.008,
    0.06,
)  # of the crop: finer shading would show where the fit is wrong, and broader is only light
_MOST_SHADING = 0.3  # as a logarithm
_MOST_GAMMA = 1.4  # by which the drawing's contrast is changed to the photo's
_DARK = 8.0  # of 255: added before logarithms, where it keeps black from counting for too much
_GREY = 0.05  # a chroma, in logarithms, that is too faint to have a hue
_BLURS = (0.5, 0.75, 1.0, 1.4, 2.0, 2.8, 4.0)  # pixels
_OPPONENTS = np.array([LUMA, [0.7, -0.7, 0], [0.4, 0.4, -0.8]], np.float32)


class Painter:
    """Paints over one crop. Pictures are floats [h, w, 3] in 0..255, all of one size."""

    def __init__(self, seen: np.ndarray, fitted: np.ndarray, trust: Field, pixel: float) -> None:
        """`trust` weighs where the fitted picture stands for the photo. `pixel` is the size of one of the photo's."""
        self._size = seen.shape[1], seen.shape[0]
        self._small = tuple(np.ceil(np.multiply(self._size, min(1, _SIDE / max(self._size)))).astype(int).tolist())
        self._box = trust.box
        self._trust = trust.on(trust.box, self._small)
        weights = trust.on(trust.box, self._size)
        self._blur = _blur_between(seen @ LUMA, fitted @ LUMA, weights, pixel)
        self._grain = _grain_between(seen @ LUMA, self._blurred(fitted) @ LUMA, weights, pixel)
        self._seen = self._reduced(seen)
        self._fitted = self._reduced(self._blurred(fitted))
        self._contrast = _deviation(self._fitted @ LUMA, self._trust)
        lumas = (_opponents(each)[..., 0] for each in (self._seen, self._fitted))
        broad = _FOLDS[1] * max(self._small)
        theirs, ours = (_deviation(each - smoothed(each, broad), self._trust) for each in lumas)
        self._gamma = float(np.clip(theirs / ours, 1 / _MOST_GAMMA, _MOST_GAMMA))

    def paint(self, posed: np.ndarray, flow: Field) -> np.ndarray | None:
        """Return what a picture shows, if anything, that its flow to the fitted one cannot, as premultiplied RGBA."""
        posed = self._blurred(posed)
        cells = flow.on(self._box, self._small) * np.float32(max(self._small))
        seen, fitted = (warped(each, cells, cv2.INTER_CUBIC) for each in (self._seen, self._fitted))
        drawn = self._reduced(posed)
        strength = self._strength(drawn - fitted)
        opacity = self._opacity(strength)
        theirs, ours, before = map(_opponents, (seen, drawn, fitted))
        strangeness = self._strangeness(theirs[..., 0], before[..., 0], opacity)
        opacity *= 1 - _reaching_in(strangeness * (strength < 1), opacity)
        paint = np.zeros((*posed.shape[:2], 4), np.float32)
        paint[..., 3] = cv2.resize(1 - (1 - opacity) * self._shading((ours - before)[..., 0]), self._size)
        if not opacity.any():
            return paint if np.abs(paint).max() > 0.004 else None
        alike = self._trust * (1 - opacity) ** 2 * (1 - strangeness)
        light = [spread(each, alike, _SURROUNDINGS * max(self._small)) for each in (theirs, ours)]
        left, top, width, height = cv2.boundingRect(((opacity := cv2.resize(opacity, self._size)) > 0).astype(np.uint8))
        part = np.s_[top : top + height, left : left + width]
        colours = _relit(posed[part], np.dstack([cv2.resize(each, self._size)[part] for each in light]), self._gamma)
        paint[part][..., :3] = (colours + self._grain[part]) * opacity[part][..., None]
        return paint

    def _strength(self, difference: np.ndarray) -> np.ndarray:
        """Return how surely a difference is more than motion, from 0 to 1, compared with the subject as a whole."""
        side = max(self._small)
        broad = smoothed(difference, 3 * _SURROUNDINGS * side)  # a change of light reveals nothing
        strength = smoothed(np.abs(smoothed(difference - broad, side / 300)).mean(2), side / 150) / self._contrast
        flicker = np.quantile(strength, 0.5, weights=self._trust + 1e-9, method="inverted_cdf")
        low, high = np.multiply(_UNEXPLAINED, max(1, _FLICKER * flicker / _UNEXPLAINED[0]))
        return smoothstep((strength - low) / (high - low))

    def _opacity(self, strength: np.ndarray) -> np.ndarray:
        reach = _REACH * max(self._small)
        opacity = smoothstep(1.6 * smoothed(grown(strength * self._trust, reach), reach / 2))
        return np.where(opacity > 0.004, opacity, 0) * smoothstep(2 * self._trust)

    def _strangeness(self, seen: np.ndarray, fitted: np.ndarray, opacity: np.ndarray) -> np.ndarray:
        """Return weights for what the photo has and the fit lacks, such as glasses, from their logarithms of luma."""
        weights = self._trust * (1 - opacity)
        errors = seen - self._gamma * fitted
        errors = errors - spread(errors[..., None], weights, 2 * _SURROUNDINGS * max(self._small))[..., 0]
        usual = np.quantile(np.abs(errors), 0.5, weights=weights + 1e-9, method="inverted_cdf")
        return smoothstep(np.abs(errors) / (_STRANGE * usual + 1e-3) - 1)

    def _shading(self, change: np.ndarray) -> np.ndarray:
        """Return the factors by which new folds and hollows shade the photo, from the drawing's change of log luma."""
        side = max(self._small)
        folds = smoothed(change, _FOLDS[0] * side) - smoothed(change, _FOLDS[1] * side)
        return np.exp(_MOST_SHADING * np.tanh(self._gamma * folds / _MOST_SHADING) * self._trust)

    def _blurred(self, picture: np.ndarray) -> np.ndarray:
        return smoothed(picture, self._blur) if self._blur else picture

    def _reduced(self, values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, self._small, interpolation=cv2.INTER_AREA)


def _reaching_in(strange: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Return the strange things that reach into the paint from outside it, and so lie in front of what is painted."""
    reached = strange * (opacity == 0)
    for _ in range(round(4 * _SURROUNDINGS * max(strange.shape))):
        reached = np.minimum(cv2.dilate(reached, np.ones((3, 3))), strange)
    return smoothed(grown(reached, 1), 0.7).clip(max=1)


def _relit(picture: np.ndarray, light: np.ndarray, gamma: float) -> np.ndarray:
    """Map a drawing's colours so that its surroundings' become the photo's. `light` holds the photo's and then its own.

    Chroma is turned and scaled about grey. Shifting it would give teeth the fit's error of skin tone.
    """
    own = _opponents(picture)
    chroma, theirs, ours = (each[..., 1] + 1j * each[..., 2] for each in (own, light[..., :3], light[..., 3:]))
    faint = _GREY**2 * np.minimum(np.abs(theirs) / (np.abs(ours) + 1e-6), 1)
    gain = (theirs * ours.conj() + faint) / (np.abs(ours) ** 2 + _GREY**2)
    gain /= np.maximum(np.abs(gain), 1)  # a stronger chroma than the drawing's comes from the light, and tints all
    chroma = theirs + gain * (chroma - ours)
    mapped = np.dstack([light[..., 0] + gamma * (own[..., 0] - light[..., 3]), chroma.real, chroma.imag]).astype(
        np.float32
    )
    return (np.exp(mapped @ np.linalg.inv(_OPPONENTS).T) - _DARK).clip(0, 255)


def _opponents(picture: np.ndarray) -> np.ndarray:
    return np.log(picture.clip(min=0) + _DARK) @ _OPPONENTS.T


def _blur_between(seen: np.ndarray, fitted: np.ndarray, weights: np.ndarray, pixel: float) -> float:
    """Return the blur that leaves a drawing's edges as sharp as the photo's, by the ratio of two bands of detail."""

    def sharpness(luma: np.ndarray) -> float:
        fine, middle, coarse = (smoothed(luma, pixel * each) for each in (0.4, 1.2, 3))
        edges = weights * (middle - coarse)  # grain is everywhere, and says nothing of the focus
        return float((edges * (fine - middle)).sum() / ((edges * (middle - coarse)).sum() + 1e-6))

    wanted = sharpness(seen)
    blurs = np.multiply(_BLURS, pixel).tolist()
    return max((blur for blur in blurs if sharpness(smoothed(fitted, blur)) >= wanted), default=0.0)


def _grain_between(seen: np.ndarray, fitted: np.ndarray, weights: np.ndarray, pixel: float) -> np.ndarray:
    """Return the noise [h, w, 1] that gives a drawing as much of the finest detail as the photo has."""

    def finest(luma: np.ndarray) -> float:
        detail = np.abs(luma - smoothed(luma, 1.5 * pixel))
        return float(np.quantile(detail, 0.5, weights=weights + 1e-9, method="inverted_cdf"))

    noise = smoothed(np.random.default_rng(0).standard_normal(seen.shape, np.float32), 0.6 * pixel)
    return (noise * np.sqrt(max(finest(seen) ** 2 - finest(fitted) ** 2, 0)) / finest(noise))[..., None]


def _deviation(values: np.ndarray, weights: np.ndarray) -> float:
    total = weights.sum() + 1e-9
    return float(np.sqrt((weights * np.square(values - (weights * values).sum() / total)).sum() / total + 1e-9))
