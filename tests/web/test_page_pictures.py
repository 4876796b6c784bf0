"""Every picture that the page shows or saves, compared with the full picture, in a real Chromium."""

import io
from functools import cache
from typing import NamedTuple

import av
import numpy as np
import pytest
import torch
from browsing import Tab
from editor_client import serving_here
from PIL import Image, ImageDraw, ImageSequence
from playwright.sync_api import expect
from support import difference, draw_picture, locate_patch

import posable
from posable.core.card import Card
from posable.core.model import Model
from posable.core.pictures import encoded, on_white, to_images
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2

LOSSY = 5  # the mean error, of 255, that JPEG, WebP, GIF and MP4 stay under


class Subject(NamedTuple):
    model: Model
    photo: Image.Image | None
    nose: tuple[float, float]  # as fractions of the picture's sides


def scene_with_cat(cats, size):
    """Return a photo of a generated cat on a gradient. The cat's nose is at about (0.5, 0.62) of its sides."""
    photo = Image.merge("RGB", [Image.linear_gradient("L").rotate(90 * turn).resize(size) for turn in range(3)])
    side = size[1] * 2 // 3
    photo.paste(posable.Editor(cats, seed=11).image.resize((side, side)), ((size[0] - side) // 2, side // 4))
    return photo


def cut_out(photo):
    alpha = Image.new("L", photo.size)
    ImageDraw.Draw(alpha).ellipse(
        (0.22 * photo.width, 0.12 * photo.height, 0.78 * photo.width, 0.9 * photo.height), 255
    )
    return Image.merge("RGBA", [*photo.split(), alpha])


def stylegan(**settings):
    torch.manual_seed(0)
    config = StyleGAN2Config(mapping=MappingConfig(z_dim=8, widths=(8,)), **settings)
    return Model(StyleGAN2(config).requires_grad_(False), Card())


@cache
def four_channel_model():
    return stylegan(widths=(8,) * 5, channels=4)


@pytest.fixture(params=["seed", "large photo", "transparent photo", "four channels", "four channels and a photo"])
def subject(request, cats):
    if request.param.startswith("four channels"):
        photo = draw_picture(0, (96, 96)) if "photo" in request.param else None
        return Subject(four_channel_model(), photo, (0.5, 0.5))
    photos = {
        "large photo": scene_with_cat(cats, (1400, 1050)),
        "transparent photo": cut_out(scene_with_cat(cats, (400, 300))),
    }
    return Subject(cats, photos.get(request.param), (0.5, 0.62))


def error(shown, full):
    """Return the mean difference from the full picture, at the shown size, over white and in alpha."""
    shown = shown.convert("RGBA")
    full = full.convert("RGBA").resize(shown.size)
    return max(difference(on_white(shown), on_white(full)), difference(shown.getchannel("A"), full.getchannel("A")))


def assert_shows(shown, full, other, tolerance=LOSSY):
    """Check that a picture is the `full` one, and is nearer to it than to `other`, the picture before or after."""
    assert error(shown, full) < min(tolerance, error(shown, other))


def frames_of(path, suffix):
    if suffix != "MP4":
        return [frame.convert("RGBA") for frame in ImageSequence.Iterator(Image.open(path))]
    with av.open(io.BytesIO(path.read_bytes())) as video:
        return [frame.to_image().reduce(2) for frame in video.decode(video=0)]  # H.264 stores colour at half size


def fetched(tab, selector):
    """Return the file behind an image on the page, which may be an animation."""
    source = tab.page.locator(selector).evaluate("image => image.src")
    return Image.open(io.BytesIO(tab.page.context.request.get(source).body()))


def test_the_stage_the_tiles_the_previews_and_every_download_show_the_full_picture(context, tmp_path, subject):
    with serving_here(tmp_path, subject.model) as address:
        tab = Tab(context, address)
        page = tab.page
        if subject.photo:
            tab.hand_over("drop", "photo.png", encoded(subject.photo, "PNG"))
        tab.settle()
        unedited_stage = tab.pixels_of("#picture")
        tab.panel("Animate")
        tab.press("Add keyframe")
        x, y = subject.nose
        tab.pull((x, y), (x + 0.04, y))
        tab.settle()
        in_motion = tab.pixels_of("#picture")
        page.mouse.up()
        tab.press("New look, same pose")
        tab.press("Add keyframe")

        # The library draws the full pictures from the page's own session.
        editor = posable.Editor.resume(subject.model, tab.download("Save session"))
        edited = editor.image
        editor.undo()
        dragged = editor.image
        editor.go_to_keyframe(0)
        unedited = editor.image
        assert error(edited, unedited) > 1
        assert np.array_equal(unedited, subject.photo or posable.Editor(subject.model).image)
        if subject.model.encoder:  # a trained model, whose drags land
            nose = np.multiply(subject.nose, unedited.size)
            # Within a box around the nose, so that the matched patch leaves out the eyes, which move less in a turn.
            reach = unedited.width // 4
            boxes = [each.crop((*(nose - reach), *(nose + reach))) for each in (unedited, dragged)]
            moved = (locate_patch(*boxes, (reach, reach)) - reach) / unedited.width
            assert moved == pytest.approx((0.04, 0), abs=0.01)
            assert_shows(in_motion, dragged, unedited, tolerance=error(dragged, unedited))

        exact = 0.5 if max(edited.size) > 1024 else 0.01
        assert_shows(unedited_stage, unedited, edited, exact)
        assert_shows(tab.pixels_of("#picture"), edited, unedited, 3 * exact)
        assert_shows(tab.pixels_of("#keyframes img >> nth=0"), unedited, edited)
        assert_shows(tab.pixels_of("#keyframes img >> nth=1"), edited, unedited)
        assert np.array_equal(Image.open(tab.download("Save PNG")), edited)
        if subject.photo:
            assert_shows(tab.pixels_of("#before img"), unedited, edited)
            assert error(tab.pixels_of("#fit img"), editor.reconstruction) < LOSSY
            jpeg = Image.open(tab.download("Save JPEG"))
            assert jpeg.size == edited.size
            assert_shows(jpeg, on_white(edited), on_white(unedited))

        page.get_by_label("Seconds").fill("0.2")
        for kind in ("GIF", "WebP", "MP4"):
            page.get_by_label("Format").select_option(label=kind)
            frames = frames_of(tab.download("Save animation"), kind)
            stops = [written_as(kind, each) for each in (unedited, edited)]
            assert len(frames) == 5
            assert_shows(frames[0], *stops)
            assert_shows(frames[2], *stops[::-1])

        tab.panel("Gallery")
        assert error(tab.pixels_of("#seeds img >> nth=3"), posable.Editor(subject.model, seed=3).image) < LOSSY

        tab.panel("Sliders")
        page.locator("#geometry .slider").first.hover()
        expect(page.locator("#slider_preview img")).to_be_visible()
        sweep = [frame.convert("RGBA") for frame in ImageSequence.Iterator(fetched(tab, "#slider_preview img"))]
        editor.go_to_keyframe(1)
        draw = editor.display.renderer.picture
        ends = [draw(edit.latent, edit.pose_field) for edit in editor.session.sweep(editor.sliders[0].name)]
        low, high = to_images(torch.cat(ends))
        assert_shows(sweep[0], low, high)
        assert_shows(sweep[len(sweep) // 2], high, low)

        tab.wait_until_kept()
        tab.press("Library")
        assert_shows(tab.pixels_of("#recent img"), edited, unedited, tolerance=1.5)


def written_as(kind, picture):
    """Return the picture with the transparency that a format can hold: none in MP4, and on or off in GIF."""
    if kind == "WebP" or picture.mode != "RGBA":
        return picture
    flat = on_white(picture)
    if kind == "GIF":
        flat.putalpha(picture.getchannel("A").point(lambda alpha: 255 * (alpha >= 128)))
    return flat


def sketch_and_picture(tab):
    """Move the first pose slider, and return what the stage shows before and after it is let go."""
    slider = tab.page.locator("#geometry [type=range]").first
    slider.evaluate("input => { input.value = 3; input.dispatchEvent(new Event('input')); }")
    sketch = tab.picture()
    slider.dispatch_event("change")
    return sketch, tab.picture()


@pytest.mark.parametrize("has_photo", [False, True])
def test_a_sketch_is_like_the_full_picture(context, tmp_path, cats, monkeypatch, has_photo):
    with serving_here(tmp_path, cats) as address:
        tab = Tab(context, address)
        if has_photo:
            tab.hand_over("drop", "photo.png", encoded(scene_with_cat(cats, (1400, 1050)), "PNG"))
        before = tab.picture()
        monkeypatch.setattr("posable.edit.gestures.is_large", lambda _: True)  # only a trained model sketches well
        sketch, after = sketch_and_picture(tab)
        assert error(sketch, after) > 1
        assert_shows(*(each.resize((32, 32)) for each in (sketch, after, before)), tolerance=3 * LOSSY)


def test_a_large_wide_stylegan_is_sketched_until_release_and_saved_in_full(context, tmp_path):
    with serving_here(tmp_path, stylegan(widths=(8,) * 8, constant=(2, 4))) as address:
        tab = Tab(context, address)
        before = tab.picture()
        box = tab.page.locator("#picture").bounding_box()
        assert (before.size, round(box["width"] / box["height"], 1)) == ((512, 256), 2)
        sketch, after = sketch_and_picture(tab)
        assert before != after != sketch
        tab.pull((0.5, 0.5), (0.55, 0.5))
        tab.page.mouse.up()
        assert Image.open(tab.download("Save PNG")).convert("RGB") == tab.picture()
