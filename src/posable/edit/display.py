"""The images of a session's current edit, each drawn once."""

from typing import Literal

from PIL import Image
from torch import Tensor

from posable.core.pictures import to_images
from posable.edit.renderer import Renderer
from posable.edit.session.session import Session
from posable.edit.state import Edit
from posable.edit.subject import subject_image
from posable.photo.raster import PREVIEW_SIDE

_Form = Literal["image", "preview", "sketch", "subject", "subject preview"]


class Display:
    """Draws whichever edit is current. The images that it returns are its own, so callers must not change them."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._renderer = Renderer(session.model.generator)
        self._edit_id = ""
        self._images: dict[_Form, Image.Image] = {}

    @property
    def edit(self) -> Edit:
        return self._session.edit

    @property
    def renderer(self) -> Renderer:
        """The renderer for the current edit, whose photo may have a tuned generator."""
        self._renderer = self._renderer.for_edit(self.edit)
        return self._renderer

    def image(self) -> Image.Image:
        return self._drawn("image")

    def preview(self) -> Image.Image:
        is_scaled = self.edit.inversion and max(self._session.viewport.size) > PREVIEW_SIDE
        return self._drawn("preview" if is_scaled else "image")

    def sketch(self, like: Tensor | None) -> Image.Image | None:
        """Return a sketch in the colours of the latent `like`, or None if the full picture is as quick to get."""
        if like is None or not self._session.history.has_draft or self.renderer.has_drawn(self.edit):
            return None
        return self._drawn("sketch", like)

    def reconstruction(self) -> Image.Image | None:
        inversion = self.edit.inversion
        return to_images(self.renderer.picture(inversion.latent))[0] if inversion else None

    def subject(self, *, preview: bool = False) -> Image.Image | None:
        """Return the mask of a photo's subject where it now lies, at the size of `image` or of `preview`."""
        if self.edit.inversion is None:
            return None
        form: _Form = "subject preview" if preview else "subject"
        self._forget_other_edits()
        if form not in self._images:
            self._images[form] = subject_image(self.edit, self.renderer.change(self.edit), preview=preview)
        return self._images[form]

    def _forget_other_edits(self) -> None:
        if self.edit.id != self._edit_id:
            self._edit_id = self.edit.id
            self._images = {}

    def _drawn(self, form: _Form, like: Tensor | None = None) -> Image.Image:
        edit = self.edit
        self._forget_other_edits()
        if form not in self._images:
            sketch = None if like is None else self.renderer.sketcher(like)
            self._images[form] = self.renderer.image(edit, sketch, preview=form != "image")
        return self._images[form]
