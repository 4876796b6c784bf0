"""Turning an edit into an image: its layers are blended, and the result is composited into its photo."""

from collections.abc import Callable
from dataclasses import replace
from weakref import proxy

import torch
from PIL import Image
from torch import Tensor

from posable.core.generator import Generator
from posable.core.pictures import to_images
from posable.edit.layering import drawn_for, layer_weights, layered
from posable.edit.photo_changes import PhotoChanges, pose_of
from posable.edit.state import Edit, Scope
from posable.photo.change import Change
from posable.photo.compositing import composite
from posable.pose.angles import Angles
from posable.pose.cost import sketch_size
from posable.pose.drawing import PictureCache, StageCache
from posable.pose.field import Pose, warped_picture
from posable.pose.rotation import rotated
from posable.pose.sketch import Sketcher, without_grid
from posable.pose.solver import Witness
from posable.subject.crop import Crop

STOPPED_SHORT = "The edit stopped short, as the photo lacks what a further turn or change of shape would show."

_AT_THE_LIMIT = 1.03  # the search for a limit ends this near it
_UNDONE = (0.25, 0.5, 0.7, 0.85)


class Renderer:
    """Draws edits with one generator. `picture` and `features` give those of a single latent, from caches."""

    def __init__(self, generator: Generator, untuned: "Renderer | None" = None) -> None:
        """`untuned` is the model's own renderer, if `generator` is a copy that was tuned to a photo."""
        self.generator = generator
        self._untuned = untuned
        self._geometry = generator.columns_of("geometry")
        runner = StageCache(generator)
        self.picture = PictureCache(runner.picture)
        self.features = runner.features
        self._sketches: tuple[Tensor, PictureCache] | None = None
        self._changes: PhotoChanges | None = None
        self._others: dict[Edit, Change] = {}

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
        for crop, change in self.changes(edit, sketch):
            pixels = composite(pixels, crop.scaled(photo.size, size), change, fast=size != photo.size)
        return Image.fromarray(pixels)

    def changes(self, edit: Edit, sketch: PictureCache | None = None) -> list[tuple[Crop, Change]]:
        """Return what an edit does to each subject of its photo, in the order of composing."""
        plain = self._untuned or self
        kept = {each: plain._others.get(each) or self._change_aside(each) for each in edit.others}
        plain._others = kept
        return [
            (each.inversion.crop, kept.get(each) or self.change(edit, sketch)) for each in edit.parts if each.inversion
        ]

    def _change_aside(self, edit: Edit) -> Change:
        """Work out a change with a renderer of its own, so that this one keeps what it has for the selected subject."""
        renderer = Renderer((self._untuned or self).generator).for_edit(edit)
        return renderer.change(edit)

    def change(self, edit: Edit, sketch: PictureCache | None = None) -> Change:
        """Return what an edit does to the selected subject of its photo."""
        return self.changes_for(edit).change(edit, sketch)

    def limit_for(self, edit: Edit) -> Callable[[Pose], bool] | None:
        """Return what tells whether an edit's photo has the pixels for a pose. A generated picture needs none."""
        if edit.inversion is None:
            return None
        motion = self.changes_for(edit).paste_back.motion
        start = min(1, motion.room_to_turn(edit.pose_in(None)))
        return lambda pose: motion.room_to_turn(pose) >= start

    def rotated(self, edit: Edit, pose: Pose, by: Angles) -> Pose:
        """Rotate a pose of an edit's subject. In a photo it tilts on its neck, and turns as far as the pixels allow."""
        place = self.changes_for(edit).paste_back.layers.joint if edit.inversion else None
        joint = None if place is None else torch.from_numpy(place)
        return rotated((self._untuned or self).generator, pose, edit.seeded, by, self.limit_for(edit), joint)

    def witness_for(self, scope: Scope, points: Tensor) -> Witness | None:
        """Return what finds points of a photo again after a drag. In a generated picture, the solver does."""
        return self.changes_for(scope.edit).witness(scope.pose, points) if scope.edit.inversion else None

    def stops_short(self, edit: Edit) -> bool:
        """Return whether an edit's photo has been turned or reshaped as far as it can be."""
        if edit.inversion is None:
            return False
        motion = self.changes_for(edit).paste_back.motion
        pose = pose_of(edit).pose_in(None)
        return motion.room_to_turn(pose) < _AT_THE_LIMIT or motion.room_to_reshape(pose) < 1

    def flaw(self, edit: Edit) -> str | None:
        """Say what, if anything, is likely to spoil an edit's photo."""
        return self.changes_for(edit).paste_back.flaw(pose_of(edit).pose_in(None)) if edit.inversion else None

    def shortfall(self, edit: Edit) -> str | None:
        """Say that an edit's photo stopped short, or else what is likely to spoil it."""
        return STOPPED_SHORT if self.stops_short(edit) else self.flaw(edit)

    def cleanly_moved(self, edit: Edit) -> Edit:
        """Return an edit whose new pose has no more tilt and shift than its photo can show without a flaw."""
        if edit.inversion is None:
            return edit
        paste_back = self.changes_for(edit).paste_back
        moving = paste_back.motion.field_change(pose_of(edit).pose_in(None))
        result = edit
        for undone in _UNDONE:
            if not paste_back.flaw_of_moving(pose_of(result).pose_in(None)):
                break
            latent, seeded = (each - undone * moving for each in (edit.latent, edit.seeded))
            result = replace(edit, latent=latent, seeded=seeded, pose_field=(1 - undone) * edit.pose_field)
        return result

    def changes_for(self, edit: Edit) -> PhotoChanges:
        """Return what works out the changes to an edit's photo."""
        assert edit.inversion is not None
        if self._changes is None or not self._changes.is_for(edit):
            self._changes = PhotoChanges(
                edit.inversion, edit.shown_subject, proxy(self), (self._untuned or self).picture
            )
        return self._changes
