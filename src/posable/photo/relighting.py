"""Giving a drawing the light, sharpness and grain of a photo. Pictures are floats [h, w, 3] in 0..255."""

from collections.abc import Sequence

import cv2
import numpy as np

from posable.perception.colours import LUMA
from posable.photo.maps import deviation, quantile, smoothed, smoothstep, spread

SURROUNDINGS = 0.025  # of the picture: the scale on which a part takes the photo's colours

_DARK = 8.0  # of 255: added before logarithms, where it keeps black from counting for too much
_GREY = 0.05  # a chroma, in logarithms, that is too faint to have a hue
_BLURS = (0.5, 0.75, 1.0, 1.4, 2.0, 2.8, 4.0)  # pixels
_OPPONENTS = np.array([LUMA, [0.7, -0.7, 0], [0.4, 0.4, -0.8]], np.float32)
_MOST_GAMMA = 1.4  # by which the drawing's contrast is changed to the photo's
_ALIKE = (0.2, 0.04, 0.05, 0.09, 0.09)  # the deviations of log luma, both chromas, x and y within one kind of part
_CORRECTED = (0.5, 1, 1)  # a fit that lies a little beside the photo errs in luma too, but towards the mean
_BANDS = (0.002, 0.004, 0.008, 0.016)  # of the picture: the deviations of the blurs that part its detail
_MOST_SHARPENING = 2.5
_SAMPLES = 1500
_LEAST_EVIDENCE = 0.5  # in samples: a colour with less, such as that of new teeth, takes no correction


def opponents(picture: np.ndarray) -> np.ndarray:
    """Return a picture's log luma and its two chromas, in which a change of light is a shift."""
    return np.log(picture.clip(min=0) + _DARK) @ _OPPONENTS.T


def gamma_between(seen: np.ndarray, fitted: np.ndarray, weights: np.ndarray) -> float:
    """Return the power that gives a drawing the contrast of a photo, from their logarithms of luma."""
    broad = 2 * SURROUNDINGS * max(seen.shape)
    theirs, ours = (deviation(each - smoothed(each, broad), weights) for each in (seen, fitted))
    return float(np.clip(theirs / ours, 1 / _MOST_GAMMA, _MOST_GAMMA))


def relighting(
    seen: np.ndarray, fitted: np.ndarray, drawn: np.ndarray, trust: np.ndarray, opacity: np.ndarray, gamma: float
) -> np.ndarray:
    """Return what to add to a drawing's `opponents`, where it has any opacity, to bring it into a photo's light.

    All are given as `opponents`. First its surroundings are matched. Then each colour takes the error that the fit made
    on like colours nearby, so that lips keep the photo's own red.
    """
    side = max(trust.shape)
    alike = trust * (1 - opacity) ** 2
    theirs, ours, before = (spread(each, alike, SURROUNDINGS * side) for each in (seen, drawn, fitted))
    relit = _matched(drawn, theirs, ours, gamma)
    errors = (seen - _matched(fitted, theirs, before, gamma)) * np.array(_CORRECTED, np.float32)
    places = np.dstack(np.meshgrid(*(np.arange(each, dtype=np.float32) / side for each in trust.shape[::-1])))
    known, wanted = trust > 0.5, cv2.dilate(opacity, np.ones((3, 3))) > 0
    if known.any():
        chosen = np.random.default_rng(0).integers(known.sum(), size=_SAMPLES)
        samples = np.dstack([fitted, places])[known][chosen] / np.array(_ALIKE, np.float32)
        queries = np.dstack([drawn - ours + before, places])[wanted] / np.array(_ALIKE, np.float32)
        closeness = queries @ samples.T - (np.square(queries).sum(1)[:, None] + np.square(samples).sum(1)) / 2
        weights = np.exp(closeness.clip(min=-30))
        relit[wanted] += weights @ errors[known][chosen] / (weights.sum(1, keepdims=True) + _LEAST_EVIDENCE)
    # Teeth are as white in a beard or a dark face as anywhere, so they take the light of the photo's brightest parts.
    brightest = [quantile(each[..., 0], trust, 0.99) for each in (seen, fitted)]
    lacking = drawn[..., 0] + brightest[0] - brightest[1] - relit[..., 0]
    relit[..., 0] += _whiteness(drawn, ours) * lacking.clip(min=0)
    return relit - drawn


def _whiteness(colours: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Return weights for the `opponents` that are greyer than those around them, and no darker."""
    chroma, usual = (np.hypot(each[..., 1], each[..., 2]) for each in (colours, around))
    return smoothstep((0.8 - chroma / (usual + 1e-3)) / 0.3) * smoothstep((colours - around)[..., 0] / 0.2 + 0.5)


def sharpening(pictures: Sequence[np.ndarray], lit: np.ndarray, weights: np.ndarray, side: float) -> np.ndarray:
    """Return what to add to a relit part, so that no band of its detail has less contrast than in the photo.

    This is Shih et al.'s transfer of local contrast (SIGGRAPH 2014), with one gain for the whole part. All are
    logarithms of luma: the `pictures` are the photo's, the fit's and the drawing's. `side` is that of the crop.
    """
    theirs, ours, drawn, now = (
        -np.diff([luma, *(smoothed(luma, each * side) for each in _BANDS)], axis=0) for luma in (*pictures, lit)
    )
    wanted, had = ((weights * np.square(bands)).sum((1, 2), keepdims=True) + 1e-9 for bands in (theirs, ours))
    gains = np.sqrt(wanted / had).clip(max=_MOST_SHARPENING)
    drawn *= np.where(drawn < 0, gains, np.minimum(gains, np.sqrt(gains)))  # or highlights would burn out
    return np.where(np.abs(drawn) > np.abs(now), drawn - now, 0).sum(0)


def relit(picture: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return a picture with a change of its `opponents`."""
    return ((picture.clip(min=0) + _DARK) * np.exp(change @ np.linalg.inv(_OPPONENTS).T) - _DARK).clip(0, 255)


def _matched(colours: np.ndarray, theirs: np.ndarray, ours: np.ndarray, gamma: float) -> np.ndarray:
    """Map colours so that `ours` become `theirs`.

    Chroma is turned and scaled about grey. Shifting it would give teeth the fit's error of skin tone.
    """
    chroma, wanted, own = (each[..., 1] + 1j * each[..., 2] for each in (colours, theirs, ours))
    faint = _GREY**2 * np.minimum(np.abs(wanted) / (np.abs(own) + 1e-6), 1)
    gain = (wanted * own.conj() + faint) / (np.abs(own) ** 2 + _GREY**2)
    gain /= np.maximum(np.abs(gain), 1)  # a stronger chroma than the drawing's comes from the light, and tints all
    chroma = wanted + gain * (chroma - own)
    lighter = colours[..., 0] - ours[..., 0]
    luma = theirs[..., 0] + lighter * np.where(lighter < 0, gamma, min(gamma, 1))  # or light parts would burn out
    return np.dstack([luma, chroma.real, chroma.imag]).astype(np.float32)


def blur_between(seen: np.ndarray, fitted: np.ndarray, weights: np.ndarray, pixel: float) -> float:
    """Return the blur that leaves a drawing's edges as sharp as the photo's, by the ratio of two bands of detail."""

    def sharpness(luma: np.ndarray) -> float:
        fine, middle, coarse = (smoothed(luma, pixel * each) for each in (0.4, 1.2, 3))
        edges = weights * (middle - coarse)  # grain is everywhere, and says nothing of the focus
        return float((edges * (fine - middle)).sum() / ((edges * (middle - coarse)).sum() + 1e-6))

    wanted = sharpness(seen)
    blurs = np.multiply(_BLURS, pixel).tolist()
    return max((blur for blur in blurs if sharpness(smoothed(fitted, blur)) >= wanted), default=0.0)


def grain_between(seen: np.ndarray, fitted: np.ndarray, weights: np.ndarray, pixel: float) -> np.ndarray:
    """Return the noise [h, w, 1] that gives a drawing as much of the finest detail as the photo has."""

    def finest(luma: np.ndarray) -> float:
        return quantile(np.abs(luma - smoothed(luma, 1.5 * pixel)), weights, 0.5)

    noise = smoothed(np.random.default_rng(0).standard_normal(seen.shape, np.float32), 0.6 * pixel)
    return (noise * np.sqrt(max(finest(seen) ** 2 - finest(fitted) ** 2, 0)) / finest(noise))[..., None]
