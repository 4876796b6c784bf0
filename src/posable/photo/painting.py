"""Drawing what a photo lacks, such as teeth or lids, from the generator's picture and in the photo's own light."""

import cv2
import numpy as np

from posable.perception.colours import LUMA
from posable.perception.flow import warped
from posable.photo.maps import deviation, grown, smoothed, smoothstep
from posable.photo.relighting import (
    SURROUNDINGS,
    blur_between,
    gamma_between,
    grain_between,
    opponents,
    relighting,
    relit,
)
from posable.subject.fields import Field

_SIDE = 256  # of the pictures on which the parts are found and their colours worked out
_PART = 0.06  # of the crop: so near a part that has come or gone, a change that is this much fainter is no part of it
_FAINTEST = 0.5
_MOST_GAIN = 1.4  # of a part's contrast
_UNEXPLAINED = 0.3  # of the subject's contrast: a change of more than this is no mere motion
_FLICKER = 3.0  # times the median change, which is the generator's way of drawing everything a little differently
_REACH = 0.014  # of the crop: the photo's own eye or lip may lie this far from the fitted one
_LINE = 0.018  # of the crop: half the greatest width of a line that is worn, and its least length
_LONG = 0.33
_DARKEST = 0.5  # of the darkest spot of the average subject
_DARKER = 0.4  # as a logarithm: by how much such a line stands out
_FOLDS = (0.008, 0.06)  # of the crop: finer shading would show where the fit is wrong, and broader is only light
_MOST_SHADING = 0.22  # as a logarithm


class Painter:
    """Paints over one crop. Pictures are floats [h, w, 3] in 0..255, all of one size."""

    def __init__(self, seen: np.ndarray, fitted: np.ndarray, usual: np.ndarray, trust: Field, pixel: float) -> None:
        """`usual` is the average subject, facing as the fitted one does, and `trust` weighs where that is the photo's.

        `pixel` is the size of one of the photo's own.
        """
        self._size = seen.shape[1], seen.shape[0]
        self._small = tuple(np.ceil(np.multiply(self._size, min(1, _SIDE / max(self._size)))).astype(int).tolist())
        self._box = trust.box
        self._trust = trust.on(trust.box, self._small)
        weights = trust.on(trust.box, self._size)
        self._blur = blur_between(seen @ LUMA, fitted @ LUMA, weights, pixel)
        self._grain = grain_between(seen @ LUMA, self._blurred(fitted) @ LUMA, weights, pixel)
        self._seen = self._reduced(seen)
        self._fitted = self._reduced(self._blurred(fitted))
        self._contrast = deviation(self._fitted @ LUMA, self._trust)
        lumas = [np.ascontiguousarray(opponents(each)[..., 0]) for each in (self._seen, self._fitted)]
        spots = np.ascontiguousarray(opponents(self._reduced(usual))[..., 0])
        self.worn = Field(_worn(lumas[0], lumas[1], spots, self._trust), self._box)  # it takes no part in an expression
        self._gamma = gamma_between(lumas[0], lumas[1], self._trust)

    def paint(self, posed: np.ndarray, flow: Field) -> np.ndarray | None:
        """Return what a picture shows, if anything, that its flow to the fitted one cannot, as premultiplied RGBA."""
        posed = self._blurred(posed)
        cells = flow.on(self._box, self._small) * np.float32(max(self._small))
        seen, fitted = (warped(each, cells, cv2.INTER_CUBIC) for each in (self._seen, self._fitted))
        drawn = self._reduced(posed)
        opacity = self._opacity(drawn, fitted) * (1 - self.worn.values)
        theirs, ours, before = map(opponents, (seen, drawn, fitted))
        paint = np.zeros((*posed.shape[:2], 4), np.float32)
        paint[..., 3] = cv2.resize(1 - (1 - opacity) * self._shading((ours - before)[..., 0]), self._size)
        if not opacity.any():
            return paint if np.abs(paint).max() > 0.004 else None
        light = relighting(theirs, before, ours, self._trust * (1 - self.worn.values), opacity, self._gamma)
        left, top, width, height = cv2.boundingRect(((opacity := cv2.resize(opacity, self._size)) > 0).astype(np.uint8))
        part = np.s_[top : top + height, left : left + width]
        colours = relit(posed[part], cv2.resize(light, self._size)[part])
        paint[part][..., :3] = (colours + self._grain[part]) * opacity[part][..., None]
        return paint

    def _opacity(self, drawn: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Return weights for the parts that have come or gone. One that has only grown darker or fainter has not."""
        side = max(self._small)
        new, old = (smoothed(each, side / 300) - smoothed(each, SURROUNDINGS * side) for each in (drawn, fitted))
        alike, energy = (smoothed((each * old).sum(2), _REACH * side) for each in (new, old))
        gain = (alike / (energy + 1e-3)).clip(1 / _MOST_GAIN, _MOST_GAIN)
        strength = smoothed(np.abs(new - gain[..., None] * old).mean(2), side / 150) / self._contrast
        flicker = np.quantile(strength, 0.5, weights=self._trust + 1e-9, method="inverted_cdf")
        strength *= self._trust / max(_UNEXPLAINED, _FLICKER * flicker)
        # A part is painted whole, with its fainter ends, or the corners of an eye would stay open.
        strength /= np.maximum(smoothed(grown(strength, _PART * side), _REACH * side) * _FAINTEST, 1)
        sure = grown(smoothstep(2 * strength - 2), 2 * _REACH * side)
        parts = grown(sure * smoothstep(3 * strength - 1.5), _REACH * side)
        opacity = smoothstep(1.6 * smoothed(parts, _REACH * side / 2))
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


def _worn(seen: np.ndarray, fitted: np.ndarray, usual: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return weights for the long dark lines that lie across a photo and not its fit, such as the frame of glasses.

    The pictures are logarithms of luma.
    """
    side = max(seen.shape)
    theirs, ours, spots = (-grown(-grown(each, _LINE * side), _LINE * side) - each for each in (seen, fitted, usual))
    spots = smoothed(spots * trust, _REACH * side / 2)
    trust = trust * (grown(spots, _REACH * side / 2) < _DARKEST * spots.max())  # every subject has eyes there
    lines = (theirs - grown(ours, _REACH * side / 2) > _DARKER) & (trust > 0.1)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(grown(lines.astype(np.uint8), _REACH * side))
    is_long = boxes[:, 2:4].max(1) > _LONG * side
    near = grown((lines & is_long[labels]).astype(np.float32), _REACH * side) * (trust > 0)
    return smoothed(grown(near * smoothstep(2 * theirs / _DARKER - 1), 1), 0.7)
