"""Giving a photo's subject the colours of a generated picture, while it keeps its own detail and much of its shading.

The subject is sorted into a few main colours. Each takes the colour that the picture has where it lies in the crop, and
keeps that wherever it goes on in the photo. Adding the difference between two generated pictures instead would turn
whatever the fit had missed into colour.
"""

from typing import NamedTuple

import cv2
import numpy as np

from posable.core.pictures import pixels_on_white
from posable.perception.colours import LAB_WEIGHTS, LUMA, lab_of
from posable.photo.accents import accents_of, likely_accents, without_accents
from posable.photo.colouring import Colouring
from posable.photo.maps import closed, distances_from, smoothed, smoothstep
from posable.photo.unmixing import unmixed
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame
from posable.subject.masks import oval_radius

COEFFICIENTS = 5

_MOST_CELLS = 800  # along the longer side of a recolouring
_ROOM = 1.8  # of the crop: what a recolouring covers at least, so that it can follow a head that moves
_DRAWN_SIDE = 64  # of the cells on which a generated picture is read
_BASE_BLUR = 0.025  # of the crop
_OUTLINE = 0.04  # of the crop: so far inside its outline, a drawn subject may still show its background
_CLUSTERS = 12
_CLUSTER_WIDTH = 16.0  # in Lab units
_SAME_COLOUR = 9.0  # likewise
_HIGHLIGHT = 0.05  # of the crop: the radius of a gap in those colours that is taken for one
_STRAY = 0.3  # of the crop: how far the colours of a head's rim go on, as hair does
_VIVIDNESS = (3.0, 20.0)  # the least and the most chroma, in Lab units, by which a colour counts in a mean
_WHOLLY_NEW = 18.0  # of 255: a look that is this far from the photo's own keeps little of the photo's colours
_NEW_TONES = 0.8  # how much of the look's brightness is taken
_OLD_SHADING = 0.7  # how much of the photo's pattern of light and dark stays
_MOST_LIGHTER = 1.1  # in log-odds. Any more would show the noise in a black subject.
_MOST_DARKER = 1.25
_OLD_COLOUR = 0.15  # how much of the photo's own chroma stays
_CAST = 0.7  # how much of the tint that the subject shares with its background is taken for the light's
_DRAWN_CAST = 0.8  # how much of a generated picture's own cast is taken out
_MOST_PIGMENT = 2.0
_HAZE = 40.0  # of 255: the lightest that is taken for black
_DARK = 12.0  # of 255: added to brightness wherever it divides
_TONE_RANGE = (-6.0, 275.0)  # a little more than black to white, so that those two can still change


def colour_change(colours: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return what to add to sRGB values [h, w, 3]: an offset, and multiples of their luma and of themselves."""
    luma = cv2.transform(colours, LUMA[None])
    return coefficients[..., :3] + (coefficients[..., 3] * luma)[..., None] + coefficients[..., 4:] * colours


class Drawn(NamedTuple):
    """The generator's pictures of a photo's pose."""

    fitted: np.ndarray  # in the photo's own look
    average: np.ndarray  # in the average look


class Recolourer:
    """Recolours one subject of an untouched photo. Pictures are 8-bit RGB, of any size, in the photo's own pose."""

    def __init__(
        self,
        pixels: np.ndarray,
        crop: Crop,
        subject: Field,
        head: Field | None,
        drawn: Drawn,
        usual: Colouring,
        found: Field | None = None,
    ) -> None:
        """`found` is the subject's mask before the user's corrections."""
        bounds = np.array([subject.support() or subject.box, Frame.around(crop.box.centre, _ROOM * crop.box.extent)])
        corners = np.clip([bounds.min(0)[:2], bounds.max(0)[2:]], subject.box[:2], subject.box[2:])
        box = Frame(*corners.ravel().tolist())
        density = min(subject.density, _MOST_CELLS / box.extent.max())
        width, height = (box.extent * density).round().clip(min=2).astype(int).tolist()
        self._seen = pixels_on_white(crop.cut(pixels, (width, height), box)).astype(np.float32)
        mask, first = (each.on(box, (width, height)) / np.float32(255) for each in (subject, found or subject))
        mask, self._pixels = unmixed(self._seen, mask, np.abs(mask - first) > 0.5, density)
        self.mask = Field(mask, box)
        self._usual = usual
        places = self.mask.places
        radius = oval_radius(crop, places).astype(np.float32)
        head_weights = smoothstep((1 - radius) / 0.2) if head is None else head.at(places) / np.float32(255)
        self._head = np.minimum(head_weights, self.mask.values)
        # In a hazy photo, pupils are not black, and would be lightened with the coat.
        darkest, middle = np.quantile((self._pixels @ LUMA)[self._head >= self._head.max() / 2], [0.003, 0.5]).tolist()
        self._black = min(darkest, middle / 3, _HAZE)
        self._nearness = smoothstep((1.15 - radius) / 0.5)

        # What is read of a generated picture lies on a small grid over the crop.
        columns, rows = (crop.box.extent * _DRAWN_SIDE).round().clip(min=2).astype(int).tolist()
        self._drawn = Field(np.zeros((rows, columns)), crop.box)
        shown = self._in_crop(self._head) * (oval_radius(crop, self._drawn.places) < 1)
        inside = distances_from(np.pad(shown < 0.5, 1, constant_values=True))[1:-1, 1:-1] / _DRAWN_SIDE
        self._weights = smoothstep(inside / _OUTLINE - 0.5) + np.float32(1e-4) * shown + np.float32(1e-7)

        lab = lab_of(smoothed(self._pixels, max(1, 0.006 * density)))
        likely = Field(likely_accents(drawn.average), crop.box).on(box, self.mask.size) * self._head
        likely *= smoothstep((0.75 - radius) / 0.15)  # further out, the fit lies too far from the photo
        self._accents = accents_of(Field(lab, box), mask, usual.usualness(lab), likely)
        self._weights *= 1 - 0.9 * self._in_crop(self._accents)
        lab *= LAB_WEIGHTS
        centres = _main_colours(self._in_crop(lab), self._weights)
        squares = np.square(lab).sum(2) - 2 * np.tensordot(centres, lab, (1, 2))
        squares += np.square(centres).sum(1)[:, None, None]
        memberships = np.exp(((squares.min(0) - squares) / (2 * _CLUSTER_WIDTH**2)).clip(min=-30))
        self._memberships = memberships / memberships.sum(0)
        self._drawn_memberships = [self._in_crop(each) * self._weights for each in self._memberships]
        if not usual.has_one_coat:
            self.mask = Field(self._covered(squares, crop), box)
        self._cast = self._shared_tint(1 - mask)
        self._base = self._base_colours(self._in_crop(self._pixels))
        self._fitted = drawn.fitted
        self._fitted_colours: dict[bool, np.ndarray] = {}  # by `keeps_accents`

    def towards(self, picture: np.ndarray, *, is_grey: bool = False, keeps_accents: bool = True) -> Field:
        """Return the coefficients [h, w, 5] of `colour_change` that lead from the fitted picture's look to this one's.

        A small change shifts the photo's colours, so that a slider begins smoothly. A large one replaces them.
        """
        mask = self.mask.values
        if keeps_accents not in self._fitted_colours:
            self._fitted_colours[keeps_accents] = self._look_colours(self._fitted, keeps_accents)
        new, fitted = self._look_colours(picture, keeps_accents), self._fitted_colours[keeps_accents]
        novelty = float(smoothstep(np.array(self._mean(np.abs(new - fitted).mean(2)) / _WHOLLY_NEW)))
        luma = self._pixels @ LUMA
        toned, slope = self._toned(luma, new @ LUMA, fitted @ LUMA, novelty)
        # New and old chroma are only ever mixed. Taking a ginger coat's from its pink nose would leave lilac.
        replaced = np.zeros_like(luma) if is_grey else novelty * (1 - _OLD_COLOUR) * np.ones_like(luma)
        if keeps_accents:
            replaced *= 1 - self._accents
            toned += 0.5 * self._accents * (luma - toned)
        kept = (1 - replaced) * np.minimum((toned + _DARK) / (luma + _DARK), 1.2)
        own = self._pixels - luma[..., None]
        result = toned[..., None] + kept[..., None] * own
        if not is_grey:
            chroma = self._chroma(new, toned)
            result += (1 - novelty) * (chroma - self._chroma(fitted, toned))
            chroma += self._cast * np.minimum(toned, 2 * (255 - toned)).clip(min=0)[..., None]
            result += replaced[..., None] * chroma
            if keeps_accents:
                result += novelty * self._warming(own, chroma)
        # A larger photo has detail within a cell, which the two gains carry.
        coefficients = np.dstack([result - self._pixels, slope - kept, kept - 1])
        coefficients[..., :3] -= (
            coefficients[..., 3:4] * (self._seen @ LUMA)[..., None] + coefficients[..., 4:] * self._seen
        )
        return Field((coefficients * mask[..., None]).astype(np.float32), self.mask.box)

    def _warming(self, own: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return the chroma that accents gain with a warmer coat, beside which an unchanged pink would look lilac."""
        own_size, new_size = (np.linalg.norm(each, axis=2) + 1e-3 for each in (own, new))
        gain = max(0, 1 - self._mean(own_size) / self._mean(new_size))
        is_akin = smoothstep((own * new).sum(2) / (own_size * new_size) / 0.3)  # blue eyes stay blue
        return (gain * is_akin * self._accents)[..., None] * new

    def _shared_tint(self, background: np.ndarray) -> np.ndarray:
        """Return the light's chroma per unit of luma, judged by what the head and its background have in common."""
        means = (np.tensordot(each, self._seen, 2) / (each.sum() + 1) + _DARK for each in (self._head, background))
        head, around = (mean / (mean @ LUMA) - 1 for mean in means)
        return _CAST * around * np.clip(head @ around / (around @ around + 1e-6), 0, 1)

    def _covered(self, squares: np.ndarray, crop: Crop) -> np.ndarray:
        """Return the head, and those parts of the rest that have its colours: a neck and hands, but no clothes."""
        is_middle = oval_radius(crop, self._drawn.places) < 0.55
        shares = np.array([each[is_middle].sum() / each.sum() for each in self._drawn_memberships])
        shares /= self._weights[is_middle].sum() / self._weights.sum()  # 1 for a colour that is everywhere
        near = smoothstep(1 - distances_from(self._head > 0.5) / (_STRAY * self.mask.density))
        reaches = np.maximum(smoothstep(2 * shares - 0.8)[:, None, None], near)
        alike = (reaches * smoothstep(2 - np.sqrt(squares.clip(min=0)) / _SAME_COLOUR)).max(0)
        alike = closed(alike, _HIGHLIGHT * self.mask.density)
        return np.maximum(self._head, self.mask.values * smoothed(alike, 0.01 * self.mask.density))

    def _toned(
        self, luma: np.ndarray, new: np.ndarray, fitted: np.ndarray, novelty: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the new luma and its slope. It shifts in log-odds, so pupils stay dark and highlights bright."""
        own = _log_odds(self._base @ LUMA)
        level = self._mean(own)
        error = _NEW_TONES * (_log_odds(fitted) - level) - (1 - _OLD_SHADING) * (own - level)
        shift = _NEW_TONES * (_log_odds(new) - _log_odds(fitted)) + novelty * error
        limit = np.where(shift > 0, np.float32(_MOST_LIGHTER), np.float32(_MOST_DARKER))
        low, high = self._black + _TONE_RANGE[0], _TONE_RANGE[1]
        lit = luma.clip(min=self._black)
        odds = (lit - low) / (high - lit) * np.exp(limit * np.tanh(shift / limit))
        toned = (high * odds + low) / (1 + odds)
        return toned + (luma - lit), (toned - low) * (high - toned) / ((lit - low) * (high - lit))

    def _chroma(self, base: np.ndarray, luma: np.ndarray) -> np.ndarray:
        """Return the chroma that base colours have at another luma. An unusual hue is a cast of light, and is muted."""
        usual = smoothed(self._usual.usualness(lab_of(base)), 0.01 * self.mask.density)
        reflectance = (base + _DARK) / (256 + _DARK)
        # More pigment raises reflectance to a power. Merely dimming ginger would make it olive.
        power = np.log((luma.clip(0, 255) + _DARK) / (256 + _DARK)) / np.log(reflectance @ LUMA)
        tinted = reflectance ** power.clip(max=_MOST_PIGMENT)[..., None]
        return (tinted / (tinted @ LUMA)[..., None] - 1) * ((luma + _DARK) * usual)[..., None]

    def _look_colours(self, picture: np.ndarray, keeps_accents: bool) -> np.ndarray:
        # A drawn picture's own eyes and nose never lie quite on the photo's, and would stain the coat beside them.
        return self._base_colours(without_accents(picture) if keeps_accents else picture)

    def _base_colours(self, picture: np.ndarray) -> np.ndarray:
        """Return each cell's mean colour in a picture, from where the photo is alike. In the head, near cells count."""
        colours = cv2.resize(picture.astype(np.float32), self._drawn.size, interpolation=cv2.INTER_AREA)
        lab = lab_of(colours)
        chroma = np.tensordot(self._weights, lab[..., 1:], 2) / self._weights.sum()
        lab[..., 1:] -= _DRAWN_CAST * self._usual.cast_of(chroma)
        colours = 255 * cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)
        # Ginger and white fur would average to beige.
        vividness = np.hypot(lab[..., 1], lab[..., 2]) * self._usual.usualness(lab) ** 2
        vividness = vividness.clip(*_VIVIDNESS)
        weighted = np.dstack([colours * vividness[..., None], vividness])
        overall = (weighted * self._weights[..., None]).mean((0, 1))
        blur = _BASE_BLUR * _DRAWN_SIDE
        means, markings = [], np.zeros_like(colours)
        for membership in self._drawn_memberships:
            part = weighted * membership[..., None]
            anywhere = part.mean((0, 1)) + overall / _CLUSTERS
            means.append(mean := anywhere[:3] / anywhere[3])
            sums = smoothed(part, blur) + 0.05 * smoothed(part, 3 * blur) + 0.02 * anywhere
            markings += (membership / self._weights)[..., None] * (sums[..., :3] / sums[..., 3:] - mean)
        markings = Field(markings, self._drawn.box).on(self.mask.box, self.mask.size) * self._nearness[..., None]
        return (np.tensordot(self._memberships, np.array(means), (0, 0)) + markings).clip(0, 255)

    def _in_crop(self, values: np.ndarray) -> np.ndarray:
        blurred = smoothed(values, 0.4 * self.mask.density / _DRAWN_SIDE)
        return Field(blurred, self.mask.box).on(self._drawn.box, self._drawn.size)

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self._head + 1e-4 * self.mask.values + 1e-9))


def _log_odds(luma: np.ndarray) -> np.ndarray:
    return np.log((luma - _TONE_RANGE[0]) / (_TONE_RANGE[1] - luma))


def _main_colours(lab: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the main colours [clusters, 3] of the cells that have weight, by k-means."""
    samples = lab[weights >= weights.max() / 2]
    if len(samples) <= _CLUSTERS:
        return samples
    # Beginning from bands of lightness needs no random numbers, so a look is the same each time.
    labels = (samples[:, 0].argsort().argsort() * _CLUSTERS // len(samples)).astype(np.int32)[:, None]
    criteria = cv2.TERM_CRITERIA_MAX_ITER, 10, 0
    return cv2.kmeans(samples, _CLUSTERS, labels, criteria, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
