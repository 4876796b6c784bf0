"""The looks of one photo's subject, from the generator's pictures of them in the photo's own pose."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from posable.core.pictures import pixels_on_white
from posable.core.sizes import fitted_size
from posable.edit.state import Edit
from posable.photo.inversion import Inversion
from posable.photo.maps import ramp
from posable.photo.recolouring import COEFFICIENTS, Recolourer
from posable.photo.samples import pixels_of
from posable.pose.drawing import PictureCache
from posable.subject.fields import Field
from posable.subject.masks import oval_mask


class Looks:
    """Recolours one subject. A look is worked out once, on the untouched photo, and then follows any motion."""

    def __init__(self, inversion: Inversion, subject: Field | None, draw: PictureCache) -> None:
        self.subject = subject = subject or oval_mask(inversion.photo.size, inversion.crop)
        self._fitted = inversion.latent
        self._generator = inversion.untuned
        self._geometry = inversion.untuned.columns_of("geometry")
        self._draw = draw
        pixels = pixels_on_white(inversion.crop.cut(inversion.photo.pixels, subject.size, subject.box))
        self._recolourer = Recolourer(pixels, subject, np.ones(36, np.float32))
        self._own = self._colours(self._fitted)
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
        return torch.from_numpy(values)

    def _colours(self, latent: Tensor) -> np.ndarray:
        pixels = pixels_of(self._draw(latent), size := fitted_size(self._generator.shape[::-1], 128))
        return self._recolourer.colours_of(pixels.astype(np.float32), ramp(size, 0.25) ** 4)
