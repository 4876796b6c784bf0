"""The small pictures around a tab's own. They compute, so the server calls them off the event loop."""

from dataclasses import replace
from itertools import islice

from PIL import Image

from posable.analysis.cost import is_large
from posable.core.pictures import encoded, to_images
from posable.edit.animation import Animation
from posable.edit.editor import Editor
from posable.edit.photo.source import PREVIEW_SIDE, fitted_size
from posable.edit.renderer import Renderer
from posable.edit.seeds import latent_of

_SIDE = 192
_SWEEP_MILLISECONDS = 1400


def thumbnail(image: Image.Image) -> Image.Image:
    return image.resize(fitted_size(image.size, _SIDE), reducing_gap=2)


def of_seed(editor: Editor, seed: str) -> bytes:
    latent = latent_of(editor.model, int(seed), editor.truncation, editor.label)
    return _webp(thumbnail(to_images(editor.model.synthesize(latent))[0]))


def of_keyframe(editor: Editor, index: str) -> bytes:
    edit = editor.session.keyframe(int(index))
    return _webp(thumbnail(Renderer(editor.model.generator).suiting(edit).image(edit, preview=True)))


def of_slider(editor: Editor, name: str) -> bytes:
    """The model's own picture, swinging to and fro."""
    generator = editor.model.generator
    ends = [replace(edit, fit=None) for edit in editor.sweep(name)]
    count = 2 if is_large(generator) else 12
    way_out = [*map(thumbnail, islice(Animation(generator, ends, count).frames(), count // 2 + 1))]
    first, *others = way_out + way_out[-2:0:-1]
    return _webp(first, append_images=others, duration=_SWEEP_MILLISECONDS // count)


def of_original(editor: Editor, _: str) -> bytes:
    fit = editor.session.history.current.fit
    return _webp(Image.fromarray(fit.photo.preview) if fit else editor.preview)


def of_fit(editor: Editor, _: str) -> bytes:
    return _webp(thumbnail(editor.reconstruction or editor.preview))


def of_mask(editor: Editor, _: str) -> bytes:
    """Black where it is painted."""
    mask = editor.mask or Image.new("L", (1, 1))
    return _webp(mask.resize(fitted_size(mask.size, PREVIEW_SIDE), reducing_gap=1).point(lambda value: 255 - value))


def _webp(image: Image.Image, **options: object) -> bytes:
    return encoded(image, "WEBP", quality=90, method=0, **options)


PREVIEWS = {
    "seed": of_seed,
    "keyframe": of_keyframe,
    "slider": of_slider,
    "original": of_original,
    "fit": of_fit,
    "mask": of_mask,
}
