"""One edit, made on many photos."""

import gc
import shutil
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image
from support import CAT_BOX, difference, draw_picture, locate_patch, tiny_model
from typer.testing import CliRunner

import posable
from posable.cli.app import app
from posable.edit.photo import inversion
from posable.edit.photo.source import Photo
from posable.edit.transfer import transferred


@pytest.fixture(scope="module")
def model():
    return tiny_model(levels=3)


@pytest.fixture
def slid(model, monkeypatch):
    """An editor with one slider moved. Its photos are hardly fitted, as these tests are about files."""
    monkeypatch.setattr(inversion, "_STEPS_WITHOUT_ENCODER", 1)
    editor = posable.Editor(model)
    editor.set_slider(editor.sliders[0].name, 5)
    return editor


def test_the_command_makes_the_drag_on_a_photo_and_goes_on_past_a_broken_one(cats, photo, tmp_path):
    editor = posable.Editor(cats, seed=7)
    editor.drag([((64, 84), (72, 84))])
    editor.save_session(tmp_path / "edit.posable")
    (tmp_path / "photos/2024").mkdir(parents=True)
    (tmp_path / "photos/0 broken.jpg").write_bytes(photo.read_bytes()[:100])
    shutil.copy(photo, tmp_path / "photos/2024/cat.jpg")
    arguments = [tmp_path / "edit.posable", tmp_path / "photos", "--out", tmp_path / "out"]
    result = CliRunner().invoke(app, ["apply", *map(str, arguments)])
    assert "0 broken.jpg failed: it is" in result.stderr
    assert "wrote 1 of 2" in result.stdout
    assert isinstance(result.exception, posable.PosableError)
    before, after = Image.open(photo), Image.open(tmp_path / "out/2024/cat.jpg")
    nose = np.add(CAT_BOX[:2], (128, 168))
    assert locate_patch(before, after, nose) - nose == pytest.approx((16, 0), abs=5)  # its cat is twice the size
    assert difference(*(each.crop((0, 0, 200, 480)) for each in (before, after))) < 2


def test_a_new_look_is_taken_as_it_is_and_sliders_as_offsets(model):
    editor = posable.Editor(model, seed=1)
    editor.new_pose(2)
    editor.new_picture(3)  # another subject, on which no new pose was taken
    editor.new_look(4)
    editor.truncation = 0.5
    slider = editor.sliders[0]
    editor.set_slider(slider.name, editor.slider_values[slider.name] + 2)
    other = posable.Editor(model, seed=9, truncation=0.5)
    found = transferred(editor.session, other.session.edit)
    other.new_look(4)
    other.set_slider(slider.name, other.slider_values[slider.name] + 2)
    torch.testing.assert_close(found.latent, other.latent)
    assert found.slider_values == pytest.approx(other.session.edit.slider_values, abs=1e-4)


def test_a_masked_change_stays_masked(cats):
    editor = posable.Editor(cats, seed=7)
    editor.mask = (0, 0, 128, 45)
    editor.new_look(3)
    other = posable.Editor(cats, seed=11)
    before = np.asarray(other.image)
    other.gestures.apply(transferred(editor.session, other.session.edit))
    assert difference(before[:25], np.asarray(other.image)[:25]) > 5
    assert difference(before[70:], np.asarray(other.image)[70:]) == 0


def test_names_are_kept_and_nothing_of_the_users_is_replaced_or_held(slid, tmp_path):
    for seed, name in enumerate(["a.JPG", "a.webp", "b.tiff", "theirs.png"]):
        draw_picture(seed).save(tmp_path / name)
    (out := tmp_path / "out").mkdir()
    (out / "theirs.png").write_bytes(b"theirs")
    gc.collect()
    held = []

    def count_photos(result, total):
        held.append(sum(type(each) is Photo for each in gc.get_objects()))

    results = posable.apply(slid, tmp_path, out, on_photo=count_photos)
    assert [each.output and each.output.name for each in results] == ["a.JPG", "a.webp.png", "b.png", None]
    assert "did not write" in results[-1].problem
    assert (out / "theirs.png").read_bytes() == b"theirs"
    assert difference(Image.open(out / "b.png"), draw_picture(2)) > 0
    assert max(held) == held[0]
    with pytest.raises(posable.PosableError, match="photos themselves"):
        posable.apply(slid, tmp_path, tmp_path, overwrite=True)
    with pytest.raises(posable.PosableError, match="nothing to apply"):
        posable.apply(posable.Editor(slid.model), tmp_path, out)


def test_no_output_lands_outside_its_folder_or_on_a_photo(slid, tmp_path):
    (tmp_path / "photos/photos").mkdir(parents=True)
    draw_picture(0).save(file := tmp_path / "photos/photos/a.png")
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for name in ("../a.png", f"{tmp_path}/b.png"):
            archive.writestr(name, file.read_bytes())
    results = [
        *posable.apply(slid, tmp_path / "photos.zip", tmp_path / "out"),
        *posable.apply(slid, tmp_path / "photos", tmp_path, overwrite=True),
    ]
    assert [each.output for each in results] == [None] * 3
    assert [*tmp_path.rglob("*.png")] == [file]
