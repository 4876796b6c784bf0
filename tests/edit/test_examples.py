"""Sliders that are made from two sets of example pictures."""

import numpy as np
import pytest
import torch
from support import difference, draw_picture, locate_patch, tiny_model, write_pictures

import posable
from posable.edit import examples
from posable.edit.session.kept_sliders import KeptSliders
from posable.edit.transfer import transferred
from posable.photo import inversion
from posable.web.work_folder import WorkFolder

NOSE = np.array([64, 84])


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """A work folder of its own, so that no other test meets these sliders."""
    monkeypatch.setenv("POSABLE_WORK", str(tmp_path / "work"))
    return tmp_path / "work"


@pytest.fixture(scope="module")
def model():
    return tiny_model(levels=3)


@pytest.fixture
def editor(model, tmp_path, monkeypatch):
    """An editor with a slider "Mine", which is hardly fitted."""
    monkeypatch.setattr(inversion, "_STEPS_WITHOUT_ENCODER", 1)
    monkeypatch.setattr(examples, "_STEPS", 2)
    editor = posable.Editor(model)
    editor.add_slider(" Mine ", write_pictures(tmp_path / "low", 2), [draw_picture(5)])
    return editor


def test_examples_of_a_turn_give_a_pose_slider_that_turns_another_cat(cats):
    editor = posable.Editor(cats)
    sets = [], []
    for seed in range(3):
        editor.new_picture(seed)
        sets[0].append(editor.image)
        editor.drag([(NOSE, NOSE + np.array([10, 0]))], pins=[(24, 70), (104, 70)])
        sets[1].append(editor.image)
    editor.new_picture(7)
    before = editor.image
    parts = []
    assert editor.add_slider("Right", *sets, on_progress=parts.append).kind == "geometry"
    assert sum(parts) == pytest.approx(1)
    assert 0 <= min(parts) < max(parts) < 0.1
    assert editor.image == before
    editor.set_slider("Right", 2)
    assert locate_patch(before, editor.image, NOSE) - NOSE == pytest.approx((10, 0), abs=4)


def test_examples_of_darker_fur_give_a_look_slider_that_darkens_another_cat(cats):
    editor = posable.Editor(cats)
    pictures = []
    for seed in range(20, 32):
        editor.new_look(seed)
        pictures.append(editor.image)
    pictures.sort(key=np.mean)
    editor.new_picture(7)
    before = editor.image
    assert editor.add_slider("Dark", pictures[-4:], pictures[:4]).kind == "appearance"
    editor.set_slider("Dark", 2)
    assert np.mean(editor.image) < np.mean(before) - 20


def test_a_session_keeps_the_slider_and_its_value(editor, model, tmp_path):
    (slider,) = [each for each in editor.sliders if each.title == "Mine"]
    start = editor.latent
    assert editor.slider_values[slider.name] == 0
    editor.set_slider("Mine", 3)
    assert torch.allclose(editor.latent, start + 3 * slider.direction, atol=1e-6)
    editor.name_slider("Mine", "Renamed")
    editor.save_session(tmp_path / "mine.posable")
    again = posable.Editor.resume(model, tmp_path / "mine.posable")
    assert again.sliders == editor.sliders
    assert again.slider_values[slider.name] == 3
    again.set_slider("Renamed", 0)
    assert difference(again.image, posable.Editor(model).image) < 0.1


def test_the_model_keeps_every_slider_of_a_title_until_it_is_removed(editor, model, work):
    kept = KeptSliders(work, model.generator)
    (older,) = kept.read()
    newer = (other := posable.Editor(model)).add_slider("Mine", [draw_picture(1)], [draw_picture(2)])
    (next(work.glob("titles/*/")) / "damaged.json").write_text("{")
    assert set(kept.read()) == {older, newer}
    WorkFolder(work).add_kept_sliders(editor.session)
    titles = {slider.name: slider.title for slider in editor.sliders}
    assert (titles[older.name], titles[newer.name]) == ("Mine", "Mine 2")
    other.remove_slider("Mine")
    assert kept.read() == (older,)
    posable.Editor(model).remove_slider("Mine")
    assert kept.read() == ()


def test_a_renamed_slider_frees_its_title_and_a_removed_one_leaves_none_behind(editor, model, work, tmp_path):
    (first,) = editor.session.added_sliders
    editor.name_slider("Mine", "Renamed")
    WorkFolder(work).rename_sliders(model, editor.session.titles)
    second = editor.add_slider("Mine", [draw_picture(1)], [draw_picture(2)])
    editor.remove_slider("Renamed")
    assert editor.add_slider("Daylight", tmp_path / "low", [draw_picture(5)]).name == first.name
    WorkFolder(work).add_kept_sliders((in_page := posable.Editor(model)).session)
    for each in (editor, in_page):
        titles = {slider.name: slider.title for slider in each.sliders}
        assert (titles[first.name], titles[second.name]) == ("Daylight", "Mine")


def test_a_damaged_example_is_left_out_with_a_warning(editor, tmp_path):
    (whole,) = editor.session.added_sliders
    editor.remove_slider("Mine")
    (tmp_path / "low/broken.png").write_bytes(b"no picture")
    with pytest.warns(posable.OmissionWarning, match=r"without 1 of its examples.*broken\.png"):
        assert editor.add_slider("Mine", tmp_path / "low", [draw_picture(5)]) == whole


def test_work_goes_on_after_a_slider_that_was_set_is_removed(editor, model):
    plain = posable.Editor(model)
    editor.set_slider("Mine", 3)
    shown = editor.image
    editor.remove_slider("Mine")
    assert editor.image == shown
    assert editor.slider_values == plain.slider_values
    assert torch.allclose(transferred(editor.session, plain.session.edit).latent, editor.latent)
    editor.truncation = 0.3
    assert editor.image != shown


def test_bad_examples_are_refused_and_change_nothing(editor, tmp_path):
    sliders = editor.sliders
    one = [draw_picture(0)]
    (tmp_path / "empty").mkdir()
    (tmp_path / "low/broken.png").write_bytes(b"no picture")
    for title, low, message in [
        ("Mine", one, "belongs to another"),
        (" ", one, "a title"),
        ("New", one, "show the same"),
        ("New", [], "one or more"),
        ("New", one * 501, "500 pictures at most"),
        ("New", tmp_path / "empty", "holds no pictures"),
        ("New", [tmp_path / "low/broken.png"], "broken.png"),
    ]:
        with pytest.raises(posable.PosableError, match=message):
            editor.add_slider(title, low, one)
    with pytest.raises(posable.PosableError, match="model's own"):
        editor.remove_slider(sliders[-1].name)
    assert editor.sliders == sliders
