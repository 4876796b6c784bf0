"""Turning an edit into an image: its layers are blended, and the result is composited into its photo."""

import torch
from PIL import Image
from torch import Tensor

from posable.core.generator import Generator
from posable.core.pictures import to_images
from posable.edit.layering import drawn_for, layer_weights, layered
from posable.edit.photo_changes import PasteBack, pose_of
from posable.edit.state import Edit
from posable.photo.change import Change
from posable.photo.compositing import composite
from posable.pose.cost import sketch_size
from posable.pose.drawing import PictureCache, StageRunner
from posable.pose.field import warped_picture
from posable.pose.sketch import Sketcher, without_grid


class Renderer:
    """Draws edits with one generator. `picture` and `features` give those of a single latent, from caches."""

    def __init__(self, generator: Generator, untuned: "Renderer | None" = None) -> None:
        """`untuned` is the model's own renderer, if `generator` is a copy that was tuned to a photo."""
        self.generator = generator
        self._untuned = untuned
        self._geometry = generator.columns_of("geometry")
        runner = StageRunner(generator)
        self.picture = PictureCache(runner.picture)
        self.features = runner.features
        self._sketches: tuple[Tensor, PictureCache] | None = None
        self._paste_back: PasteBack | None = None

    def for_edit(self, edit: Edit) -> "Renderer":
        """Return the renderer whose generator draws this edit, which may be this one."""
        plain = self._untuned or self
        generator = edit.inversion.generator if edit.inversion else plain.generator
        return next((each for each in (self, plain) if each.generator is generator), None) or Renderer(generator, plain)

    def has_drawn(self, edit: Edit) -> bool:
        """Return whether the edit's full pictures are in the cache."""
        drawn = pose_of(edit) if edit.shown_subject else edit
        return all(self.picture.has(*each) for each in drawn_for(drawn))

    def sketcher(self, like: Tensor) -> PictureCache:
        """Return a cheap stand-in for `picture`, for latents that differ from `like` only in geometry."""
        if self._sketches is None or not torch.equal(self._sketches[0], like):
            size = sketch_size(self.generator)
            features = self.features
            sketch = Sketcher(self.picture(like), features(like, size))

            def draw(latent: Tensor, field: Tensor) -> Tensor:
                picture = without_grid(sketch(features(latent, size)))
                return warped_picture(picture, field) if field.any() else picture

            self._sketches = like, PictureCache(draw)
        return self._sketches[1]

    def image(self, edit: Edit, sketch: PictureCache | None = None, *, preview: bool = False) -> Image.Image:
        """Draw an edit in 8-bit sRGB. `sketch` takes the place of `picture`, and `preview` scales a photo down."""
        if edit.inversion is None:
            draw = sketch or self.picture
            with draw.drawing_edit():
                *_, picture = layered(edit, draw, layer_weights(edit, draw, self._geometry))
            return to_images(picture)[0]
        photo = edit.inversion.photo
        pixels = photo.preview if preview else photo.pixels
        size = pixels.shape[1], pixels.shape[0]
        frame = edit.inversion.frame.scaled(photo.size, size)
        return Image.fromarray(composite(pixels, frame, self.change(edit, sketch), fast=size != photo.size))

    def change(self, edit: Edit, sketch: PictureCache | None = None) -> Change:
        """Return the motion and the colour by which an edit of a photo differs from the photo."""
        assert edit.inversion is not None
        if self._paste_back is None or self._paste_back.inversion is not edit.inversion:
            self._paste_back = PasteBack(edit.inversion, self.picture, (self._untuned or self).picture)
        return self._paste_back.change(edit, sketch)
