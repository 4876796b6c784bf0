"""Drawing what a photo lacks, such as teeth or lids, from the generator's picture and in the photo's own light."""

from typing import NamedTuple

import cv2
import numpy as np

from posable.perception.colours import LUMA
from posable.perception.flow import warped
from posable.photo.maps import deviation, grown, quantile, smoothed, smoothstep
from posable.photo.relighting import (
    SURROUNDINGS,
    blur_between,
    gamma_between,
    grain_between,
    opponents,
    relighting,
    relit,
    sharpening,
)
from posable.photo.worn import REACH, worn_lines
from posable.subject.fields import Field

_SIDE = 256  # of the pictures on which the parts are found and their colours worked out
_PART = 0.06  # of the crop: so near a part that has come or gone, a change that is this much fainter is no part of it
_FAINTEST = 0.5
_MOST_GAIN = 1.4  # of a part's contrast
_UNEXPLAINED = 0.3  # of the subject's contrast: a change of more than this is no mere motion
_FLICKER = 3.0  # times the median change, which is the generator's way of drawing everything a little differently
_MOST_SQUEEZE = 2.5  # of an area: a part that shrinks by more has gone
_UNLIKE = 0.15  # as a logarithm of luma: by this much, the typical subject shows another part than the fitted one
_FOLDS = (0.008, 0.06)  # of the crop: finer shading would show where the fit is wrong, and broader is only light
_MOST_SHADING = 0.22  # as a logarithm


class Pictures(NamedTuple):
    """One crop of a photo, and the generator's pictures of it. They are floats [h, w, 3] in 0..255."""

    seen: np.ndarray
    fitted: np.ndarray
    typical: np.ndarray  # a crisper subject, which lies over the fitted one, and from whose poses the paint is taken
    usual: np.ndarray  # the average subject, facing as the fitted one does


class Painter:
    """Paints over one crop."""

    def __init__(self, pictures: Pictures, trust: Field, pixel: float) -> None:
        """`trust` weighs where the drawn subject is the photo's. `pixel` is the size of one of the photo's own."""
        seen, typical = pictures.seen, pictures.typical
        self._size = seen.shape[1], seen.shape[0]
        self._small = tuple(np.ceil(np.multiply(self._size, min(1, _SIDE / max(self._size)))).astype(int).tolist())
        self._box = trust.box
        self._trust = trust.on(trust.box, self._small)
        weights = trust.on(trust.box, self._size)
        self._blur = blur_between(seen @ LUMA, typical @ LUMA, weights, pixel)
        blurred = Pictures(seen, *map(self._blurred, pictures[1:]))
        self._grain = grain_between(seen @ LUMA, blurred.typical @ LUMA, weights, pixel)
        self._whole = seen, blurred.typical
        small = Pictures(*map(self._reduced, blurred))
        self._seen, self._typical = small.seen, small.typical
        self._contrast = deviation(self._typical @ LUMA, self._trust)
        lumas = Pictures(*(np.ascontiguousarray(opponents(each)[..., 0]) for each in small))
        self.worn = Field(worn_lines(lumas.seen, lumas.fitted, lumas.usual, self._trust), self._box)
        self._gamma = gamma_between(lumas.seen, lumas.typical, self._trust)
        unlike = lumas.typical - lumas.fitted
        unlike = np.abs(unlike - smoothed(unlike, SURROUNDINGS * max(self._small)))
        self._is_alike = (grown(unlike, 1) < _UNLIKE).astype(np.float32)

    def paint(self, posed: np.ndarray, flow: Field) -> np.ndarray | None:
        """Return what a picture shows, if anything, that its flow to the typical one cannot, as premultiplied RGBA."""
        posed = self._blurred(posed)
        cells = flow.on(self._box, self._small) * np.float32(max(self._small))
        seen, typical = (warped(each, cells, cv2.INTER_CUBIC) for each in (self._seen, self._typical))
        drawn = self._reduced(posed)
        opacity = self._opacity(drawn, typical, cells) * (1 - self.worn.values)
        theirs, ours, before = map(opponents, (seen, drawn, typical))
        paint = np.zeros((*posed.shape[:2], 4), np.float32)
        paint[..., 3] = cv2.resize(1 - (1 - opacity) * self._shading((ours - before)[..., 0]), self._size)
        if not opacity.any():
            return paint if np.abs(paint).max() > 0.004 else None
        trust = self._trust * (1 - self.worn.values) * warped(self._is_alike, cells)
        light = relighting(theirs, before, ours, trust, opacity, self._gamma)
        left, top, width, height = cv2.boundingRect(((opacity := cv2.resize(opacity, self._size)) > 0).astype(np.uint8))
        part = np.s_[top : top + height, left : left + width]
        light = cv2.resize(light, self._size)[part]
        lumas = [np.ascontiguousarray(opponents(each[part])[..., 0]) for each in (*self._whole, posed)]
        light[..., 0] += sharpening(lumas, lumas[-1] + light[..., 0], opacity[part], max(self._size))
        colours = relit(posed[part], light)
        paint[part][..., :3] = (colours + self._grain[part]) * opacity[part][..., None]
        return paint

    def _opacity(self, drawn: np.ndarray, moved: np.ndarray, flow: np.ndarray) -> np.ndarray:
        """Return weights for the parts that have come or gone. One that has only grown darker or fainter has not."""
        side = max(self._small)
        new, old = (smoothed(each, side / 300) - smoothed(each, SURROUNDINGS * side) for each in (drawn, moved))
        alike, energy = (smoothed((each * old).sum(2), REACH * side) for each in (new, old))
        gain = (alike / (energy + 1e-3)).clip(1 / _MOST_GAIN, _MOST_GAIN)
        strength = smoothed(np.abs(new - gain[..., None] * old).mean(2), side / 150) / self._contrast
        flicker = quantile(strength, self._trust, 0.5)
        strength *= self._trust / max(_UNEXPLAINED, _FLICKER * flicker)
        # The photo's own eye would not vanish into a crease just as the drawn one does.
        down, across = np.gradient(smoothed(flow, 1), axis=(0, 1))
        squeeze = (1 + across[..., 0]) * (1 + down[..., 1]) - across[..., 1] * down[..., 0]
        strength = np.maximum(strength, 1.5 * smoothstep(squeeze - _MOST_SQUEEZE + 0.5) * self._trust)
        # A part is painted whole, with its fainter ends, or the corners of an eye would stay open.
        strength /= np.maximum(smoothed(grown(strength, _PART * side), REACH * side) * _FAINTEST, 1)
        parts, faint = smoothstep(2 * strength - 2), smoothstep(3 * strength - 1.3)
        for _ in range(round(_PART / REACH)):
            parts = grown(parts, REACH * side) * faint
        parts = grown(parts, REACH * side)
        opacity = smoothstep(1.6 * smoothed(parts, REACH * side / 2))
        return np.where(opacity > 0.004, opacity, 0) * smoothstep(2 * self._trust)

    def _shading(self, change: np.ndarray) -> np.ndarray:
        """Return the factors by which new folds and hollows shade the photo, from the drawing's change of log luma."""
        side = max(self._small)
        folds = smoothed(change, _FOLDS[0] * side) - smoothed(change, _FOLDS[1] * side)
        return np.exp(_MOST_SHADING * np.tanh(self._gamma * folds / _MOST_SHADING) * self._trust)

    def _blurred(self, picture: np.ndarray) -> np.ndarray:
        return smoothed(picture, self._blur) if self._blur else picture

    def _reduced(self, values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, self._small, interpolation=cv2.INTER_AREA)
