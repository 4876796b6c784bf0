"""Every file that the editor writes shows the edit, and none replaces what the user had."""

import numpy as np
import pytest
import torch
from exports import frames_of
from PIL import Image
from support import CAT_BOX, difference, draw_picture, tiny_model

import posable
from posable.cli.render import render
from posable.cli.sample import sample
from posable.core.card import Card
from posable.core.model import Model
from posable.core.model_file import write_model
from posable.core.pictures import on_white
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2

pytestmark = pytest.mark.filterwarnings("ignore::posable.PoorFitWarning")


@pytest.fixture(scope="module", params=["seed", "small photo", "large photo", "large cut-out"])
def edited(request, cats, photo):
    """An editor whose last step is a drag, the full pictures before and after it, and the box of the cat."""
    editor = posable.Editor(cats, seed=11)
    box = np.array([0, 0, 128, 128])
    if request.param != "seed":
        scale = 1 if request.param == "small photo" else 2
        image = Image.open(photo).resize((640 * scale, 480 * scale))
        if "cut-out" in request.param:
            image.putalpha(Image.new("L", (100, 100), 255).crop((-50, 0, 100, 100)).resize(image.size, Image.NEAREST))
        box = np.multiply(CAT_BOX, scale)
        editor.begin_photo(image, box).step()
        editor.commit()
    before = editor.image
    centre, side = (box[:2] + box[2:]) / 2, box[2] - box[0]
    editor.drag([(centre, centre + np.array([0.08 * side, 0]))])
    return editor, before, editor.image, box


def assert_shows(shown, full, other, box, tolerance):
    """It must match the full picture everywhere, and match it far better than the other one around the cat."""
    size, box = shown.size, tuple(box * shown.width / full.width)
    shown, full, other = (on_white(each).resize(size, Image.LANCZOS).reduce(2) for each in (shown, full, other))
    assert difference(shown, full) < tolerance
    shown, full, other = (each.crop(tuple(edge / 2 for edge in box)) for each in (shown, full, other))
    assert 3 * difference(shown, full) < difference(shown, other)


def test_the_preview_shows_the_edit(edited):
    editor, before, after, box = edited
    assert editor.preview.mode == after.mode
    assert_shows(editor.preview, after, before, box, 1)


@pytest.mark.parametrize(("suffix", "tolerance"), [(".png", 1e-9), (".jpg", 1.5)])
def test_a_saved_picture_shows_the_edit(edited, suffix, tolerance, tmp_path):
    editor, before, after, box = edited
    editor.save(path := tmp_path / f"a{suffix}")
    assert Image.open(path).size == after.size
    assert_shows(Image.open(path), after, before, box, tolerance)


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".mp4"])
def test_an_animation_goes_from_the_picture_before_to_the_one_after(edited, suffix, tmp_path):
    editor, before, after, box = edited
    editor.save_animation(path := tmp_path / f"a{suffix}", seconds=0.2)
    frames = frames_of(path, "RGBA")
    assert_shows(frames[0], before, after, box, 4)
    assert_shows(frames[2], after, before, box, 4)
    is_transparent = after.mode == "RGBA" and suffix != ".mp4"
    assert [frame.getpixel((5, 5))[3] for frame in frames] == [0 if is_transparent else 255] * 5


@pytest.mark.parametrize("edited", ["large photo"], indirect=True)
def test_render_shows_the_edit_of_a_photo(edited, tmp_path):
    editor, before, after, box = edited
    editor.save_session(session := tmp_path / "a.posable")
    for name in ("a.png", "a.gif"):
        render(session, tmp_path / name, seconds=0.2)
    assert np.array_equal(Image.open(tmp_path / "a.png"), after)
    assert_shows(frames_of(tmp_path / "a.gif")[2], after, before, box, 4)


def test_a_four_channel_model_saves_every_format_and_takes_a_photo(tmp_path):
    torch.manual_seed(0)
    config = StyleGAN2Config(mapping=MappingConfig(z_dim=8, widths=(8,)), widths=(8,) * 4, channels=4)
    editor = posable.Editor(Model(StyleGAN2(config).requires_grad_(False), Card()))
    editor.drag([((16, 16), (18, 16))])
    editor.new_look(1)
    for name in ("a.png", "a.jpg"):
        editor.save(tmp_path / name)
    assert (editor.image.mode, editor.image.getchannel("A").getextrema()[0] < 255) == ("RGBA", True)
    assert np.array_equal(Image.open(tmp_path / "a.png"), editor.image)
    assert difference(Image.open(tmp_path / "a.jpg"), on_white(editor.image)) < 4
    for name in ("a.gif", "a.webp", "a.mp4"):
        editor.save_animation(tmp_path / name, seconds=0.2)
        first, _, last, *_ = (on_white(frame) for frame in frames_of(tmp_path / name, "RGBA"))
        assert difference(last, on_white(editor.image)) < difference(first, on_white(editor.image))
    editor.open_photo(draw_picture(0), tune=True)
    assert editor.image == draw_picture(0)
    editor.new_look(2)
    editor.save(tmp_path / "a.png")
    assert np.array_equal(Image.open(tmp_path / "a.png"), editor.image)
    assert editor.image != draw_picture(0)


def test_no_method_replaces_the_users_files_unless_told_to(tmp_path):
    write_model(model := tmp_path / "mine.safetensors", tiny_model())
    editor = posable.Editor(posable.load(model))
    for save, name in ((editor.save, "a.jpg"), (editor.save_animation, "a.gif"), (editor.save_session, model.name)):
        if name != model.name:
            draw_picture(0).save(tmp_path / name)
        editor.new_pose()
        content = (path := tmp_path / name).read_bytes()
        with pytest.raises(posable.PosableError, match="did not write"):
            save(path)
        assert path.read_bytes() == content
        for overwrite in (True, False):
            editor.new_pose()
            save(path, overwrite=overwrite)
            assert content != (content := path.read_bytes())


def test_render_spares_the_photo_that_a_look_came_from_even_if_posable_wrote_it(cats, tmp_path):
    posable.Editor(cats, seed=1).save(lender := tmp_path / "look.png")
    content = lender.read_bytes()
    editor = posable.Editor(cats)
    editor.gestures.begin_borrowing("appearance", lender).step()
    editor.save_session(session := tmp_path / "a.posable")
    with pytest.raises(posable.PosableError, match="original"):
        render(session, lender)
    assert lender.read_bytes() == content


def test_a_mask_file_and_a_session_file_are_inputs_too(cats, tmp_path):
    editor = posable.Editor(cats)
    editor.save_session(session := tmp_path / "session.png")
    editor.save(mask := tmp_path / "mask.png")
    editor.mask = Image.open(mask)
    for save in (lambda: editor.save(mask), lambda: render(session, session)):
        with pytest.raises(posable.PosableError, match="original"):
            save()


def test_sample_spares_a_users_file_of_the_same_name(tmp_path):
    draw_picture(0).save(mine := tmp_path / "seed0001.png")
    with pytest.raises(posable.PosableError, match="--overwrite"):
        sample(tmp_path, seeds="0-1")
    assert list(tmp_path.iterdir()) == [mine]
    assert np.array_equal(Image.open(mine), draw_picture(0))
    sample(tmp_path, seeds="1", overwrite=True)
    sample(tmp_path, seeds="1", truncation=1)
    assert np.array_equal(Image.open(mine), posable.Editor(posable.load(), seed=1, truncation=1).image)
