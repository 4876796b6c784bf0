"""The looks of one photo's subject, from the generator's pictures of them in the photo's own pose."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from posable.edit.state import Edit
from posable.photo.inversion import Inversion
from posable.photo.maps import smoothstep
from posable.photo.recolouring import COEFFICIENTS, Recolourer
from posable.photo.segmentation import drawn_subject, on_white
from posable.photo.subject_probe import probe_for
from posable.pose.drawing import PictureCache
from posable.subject.fields import Field
from posable.subject.frame import cut

MARGIN = 0.35


class Looks:
    """Recolours one subject. A look is worked out once, on the untouched photo, and then follows any motion."""

    def __init__(self, inversion: Inversion, subject: Field, draw: PictureCache) -> None:
        self.subject = subject
        self._fitted = inversion.latent
        self._generator = inversion.untuned
        self._geometry = inversion.untuned.columns_of("geometry")
        self._draw = draw
        pixels = on_white(cut(inversion.photo.pixels, subject.box_in(inversion.crop.frame), subject.size))
        self._recolourer = Recolourer(pixels, subject, probe_for(self._generator).hues.cpu().numpy())
        self._own = self._colours(self._fitted)
        self._reach = _reach(subject, inversion.crop.frame.extent / inversion.crop.frame.extent.max())
        self._whole = PictureCache(partial(self._coefficients, keeps_accents=True))
        # Whoever paints a mask over the eyes wants them to change.
        self._masked = PictureCache(partial(self._coefficients, keeps_accents=False))

    def recolouring(self, edit: Edit, carry: Callable[[Field], np.ndarray], weights: Sequence[np.ndarray]) -> Field:
        """Return the coefficients of an edit's look, given its flow on the subject's cells and its layers' weights."""
        subject = self.subject

        def look(cache: PictureCache, offset: Tensor | float) -> np.ndarray:
            return cache(self._fitted.where(self._geometry, edit.latent + offset)).numpy()

        with self._whole.drawing_edit(), self._masked.drawing_edit():
            result = carry(Field(look(self._whole, 0), subject.box)).copy()
            for layer, mask in zip(edit.layers, weights, strict=True):
                if ((layer.after - layer.before) * ~self._geometry).any():
                    change = carry(
                        Field(look(self._masked, layer.after) - look(self._masked, layer.before), subject.box)
                    )
                    result += Field.around(mask).on(subject.box, subject.size)[..., None] * change
        return Field(result, subject.box)

    def _coefficients(self, latent: Tensor, _field: Tensor, *, keeps_accents: bool) -> Tensor:
        if torch.equal(latent, self._fitted):
            return torch.zeros(*self.subject.values.shape, COEFFICIENTS)
        is_grey = self._generator.channels == 1
        values = self._recolourer.towards(
            self._colours(latent), self._own, is_grey=is_grey, keeps_accents=keeps_accents
        )
        return torch.from_numpy(values * self._reach)

    def _colours(self, latent: Tensor) -> np.ndarray:
        return self._recolourer.colours_of(*drawn_subject(self._generator, self._draw(latent)))


def _reach(subject: Field, frame: np.ndarray) -> np.ndarray:
    """Return weights [h, w, 1] that are 1 in a frame of these normalised sides, and fade out across its margin."""
    lines = []
    for start, end, count, side in zip(subject.box[:2], subject.box[2:], subject.size, frame, strict=True):
        places = np.linspace(start, end, count) / side
        lines.append(smoothstep((MARGIN + np.minimum(places, 1 - places) - 0.02) / (0.7 * MARGIN)))
    return np.outer(lines[1], lines[0])[..., None]
