"""The looks of one photo's subject, from the generator's pictures of them in the photo's own pose."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from posable.core.sizes import fitted_size
from posable.edit.state import Edit
from posable.photo.colouring import colouring_of
from posable.photo.inversion import Inversion
from posable.photo.recolouring import COEFFICIENTS, Drawn, Recolourer
from posable.photo.samples import pixels_of
from posable.pose.drawing import PictureCache
from posable.subject.fields import Field
from posable.subject.masks import oval_mask

_PICTURE_SIDE = 128


class Looks:
    """Recolours one subject. A look is worked out once, on the untouched photo, and then follows any motion."""

    def __init__(self, inversion: Inversion, subject: Field | None, draw: PictureCache) -> None:
        photo, crop, generator = inversion.photo, inversion.crop, inversion.untuned
        self._fitted = inversion.latent
        self._generator = generator
        self._geometry = generator.columns_of("geometry")
        self._draw = draw
        subject = subject or oval_mask(photo.size, crop)
        drawn = Drawn(*map(self._picture, (self._fitted, self._fitted.where(self._geometry, generator.mean_latent()))))
        usual = colouring_of(generator)
        self._recolourer = Recolourer(photo.pixels, crop, subject, inversion.head, drawn, usual, inversion.subject)
        self._whole = PictureCache(partial(self._coefficients, keeps_accents=True))
        # Whoever paints a mask over the eyes wants them to change.
        self._masked = PictureCache(partial(self._coefficients, keeps_accents=False))

    def recolouring(self, edit: Edit, carry: Callable[[Field], np.ndarray], weights: Sequence[np.ndarray]) -> Field:
        """Return the coefficients of an edit's look, given how it moves a field, and its layers' weights."""
        cells = self._recolourer.mask

        def look(cache: PictureCache, offset: Tensor | float) -> np.ndarray:
            return cache(self._fitted.where(self._geometry, edit.latent + offset)).numpy()

        with self._whole.drawing_edit(), self._masked.drawing_edit():
            result = carry(Field(look(self._whole, 0), cells.box)).copy()
            for layer, mask in zip(edit.layers, weights, strict=True):
                if ((layer.after - layer.before) * ~self._geometry).any():
                    change = Field(look(self._masked, layer.after) - look(self._masked, layer.before), cells.box)
                    result += Field.around(mask).on(cells.box, cells.size)[..., None] * carry(change)
        return Field(result, cells.box)

    def _coefficients(self, latent: Tensor, _field: Tensor, *, keeps_accents: bool) -> Tensor:
        if torch.equal(latent, self._fitted):
            return torch.zeros(*self._recolourer.mask.values.shape, COEFFICIENTS)
        is_grey = self._generator.channels == 1
        look = self._recolourer.towards(self._picture(latent), is_grey=is_grey, keeps_accents=keeps_accents)
        return torch.from_numpy(look.values)

    def _picture(self, latent: Tensor) -> np.ndarray:
        return pixels_of(self._draw(latent), fitted_size(self._generator.shape[::-1], _PICTURE_SIDE))
