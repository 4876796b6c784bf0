"""The small pictures around the stage, each as a WebP file. They run the model, so they belong on the worker thread."""

from dataclasses import replace
from itertools import islice

from PIL import Image, ImageOps

from posable.animate.timeline import Animation, loop_through
from posable.core.errors import PosableError
from posable.core.pictures import encoded, to_images
from posable.core.sizes import Box, fitted_size
from posable.edit.points import checked_box
from posable.edit.renderer import Renderer
from posable.edit.seeds import latent_of
from posable.editor import Editor
from posable.photo.raster import PREVIEW_SIDE
from posable.pose.cost import is_large

_THUMBNAIL_SIDE = 192
_DETAIL_SIDE = 1600
_SWEEP_MILLISECONDS = 1400


def thumbnail(image: Image.Image) -> Image.Image:
    """Scale a picture down to the size of a tile."""
    return image.resize(fitted_size(image.size, _THUMBNAIL_SIDE), reducing_gap=2)


def seed(editor: Editor, number: int) -> bytes:
    """Draw a seed's picture for the gallery, with the editor's truncation and class."""
    latent = latent_of(editor.model, number, editor.truncation, editor.label)
    return _webp(thumbnail(to_images(editor.model.synthesize(latent))[0]))


def keyframe(editor: Editor, tile_id: str) -> bytes:
    """Draw the tile of the keyframe that has this id in `frames.keys_of`."""
    ids = [key.edit.id for key in editor.session.keyframes]
    if (edit_id := tile_id.partition("-")[0]) not in ids:
        raise PosableError("That keyframe has been removed.")
    edit = editor.session.keyframe(ids.index(edit_id)).edit
    return _webp(thumbnail(Renderer(editor.model.generator).for_edit(edit).image(edit, preview=True)))


def sweep(editor: Editor, slider: str) -> bytes:
    """Animate the model's own picture, without any photo, from one end of a slider to the other and back."""
    generator = editor.model.generator
    ends = [replace(edit, inversion=None) for edit in editor.session.sweep(slider)]
    count = 2 if is_large(generator) else 12
    way_out = [*map(thumbnail, islice(Animation(loop_through(editor.session, ends), count).frames(), count // 2 + 1))]
    first, *others = way_out + way_out[-2:0:-1]
    return _webp(first, append_images=others, duration=_SWEEP_MILLISECONDS // count)


def newest_frame(frame: Image.Image | None) -> bytes:
    """Return the frame that an export has drawn last."""
    return _webp(thumbnail(frame or Image.new("RGBA", (1, 1))))


def original(editor: Editor) -> bytes:
    """Return the open photo as it was before any edit, at the stage's size."""
    inversion = editor.session.edit.inversion
    return _webp(Image.fromarray(inversion.photo.preview) if inversion else editor.preview)


def detail(editor: Editor, box: Box, *, is_edited: bool) -> bytes:
    """Cut the part that a magnified view shows out of the full photo, as it is now or as it was before any edit."""
    left, top, right, bottom = checked_box(box, editor.size).astype(int).ravel().tolist()
    inversion = editor.session.edit.inversion
    if inversion and not is_edited:
        part = Image.fromarray(inversion.photo.pixels[top:bottom, left:right])
    else:
        part = editor.display.image().crop((left, top, right, bottom))
    return _webp(part.resize(fitted_size(part.size, _DETAIL_SIDE), reducing_gap=2))


def reconstruction(editor: Editor) -> bytes:
    """Draw the model's own picture of the open photo's crop."""
    return _webp(thumbnail(editor.reconstruction or editor.preview))


def mask(editor: Editor) -> bytes:
    """Return the mask at the stage's size, in black on white."""
    painted = editor.mask or Image.new("L", (1, 1))
    return _webp(ImageOps.invert(painted.resize(fitted_size(painted.size, PREVIEW_SIDE), reducing_gap=1)))


def subject(editor: Editor) -> bytes:
    """Return the open photo's subject at the stage's size, in black on white."""
    return _webp(ImageOps.invert(editor.display.subject(preview=True) or Image.new("L", (1, 1))))


def _webp(image: Image.Image, **options: object) -> bytes:
    return encoded(image, "WEBP", quality=90, method=0, **options)
