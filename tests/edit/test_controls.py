"""Named controls from rigs, and sliders from a step or a direction: each does its gesture on other pictures."""

import numpy as np
import pytest
import torch
from support import REPOSITORY, difference, locate_patch, tiny_model

import posable
from posable.pose import controls, rigs

RIG = """
size = 256
[[control]]
name = "Nose"
moves = [{ from = [128, 172], to = [138, 172] }]
pins = [[90, 128], [166, 128]]
"""


@pytest.fixture(autouse=True)
def own_work_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_WORK", str(tmp_path / "work"))


@pytest.fixture(scope="module")
def rigged():
    return posable.load("cats@2")


@pytest.fixture(scope="module")
def stylegan():
    return posable.load(REPOSITORY / "tests/stored/foreign/nvidia-sg2-orig/network.pkl", precision="float32")


def test_a_bundled_rig_goes_only_to_the_model_that_it_fits(rigged, cats, stylegan):
    assert [slider.title for slider in posable.Editor(rigged).sliders[2:5]] == ["Lean in", "Squint", "Ears"]
    assert rigs.rig_for(cats.generator) == rigs.rig_for(stylegan.generator) == ()


def test_a_control_moves_its_part_of_another_cat_and_a_session_can_always_undo_it(rigged, tmp_path, monkeypatch):
    editor = posable.Editor(rigged, seed=103)
    before = editor.image
    assert editor.slider_values["Ears"] == 0
    editor.set_slider("Ears", 1)
    assert locate_patch(before, editor.image, (225, 30))[1] == pytest.approx(30 + 12, abs=4)  # the rig's move
    assert locate_patch(before, editor.image, (128, 160)) == pytest.approx((128, 160), abs=2)
    editor.save_session(tmp_path / "a.posable")

    direction = editor.sliders[4].direction
    monkeypatch.setattr(controls, "_fit", None)
    assert torch.equal(posable.Editor(posable.load("cats@2")).sliders[4].direction, direction)
    monkeypatch.setattr(controls, "direction_of", lambda *_: 2 * direction)
    again = posable.Editor.resume(rigged, tmp_path / "a.posable")
    again.set_slider("Ears", 0)
    assert difference(again.image, before) < 0.01


def test_an_added_slider_may_take_a_controls_title(rigged):
    editor = posable.Editor(rigged)
    mine = editor.add_slider("Ears", direction=editor.sliders[0].direction)
    assert [slider.name for slider in editor.sliders if slider.title == "Ears"] == [mine.name]
    editor.remove_slider("Ears")
    assert "Ears" in editor.slider_values


def test_a_users_rig_works_on_other_seeds_and_replaces_its_earlier_self(cats, tmp_path):
    (rig := tmp_path / "rig.toml").write_text(RIG, "utf-8-sig", newline="\r\n")
    editor = posable.Editor(cats, seed=11)
    before = editor.image
    (first,) = editor.add_rig(rig)
    editor.set_slider("Nose", 1)
    assert locate_patch(before, editor.image, (64, 86)) == pytest.approx((69, 86), abs=2)
    rig.write_text(RIG + "strength = 2")
    (second,) = editor.add_rig(rig)
    assert editor.session.added_sliders == (second,)
    torch.testing.assert_close(second.direction, 2 * first.direction)
    assert len([*tmp_path.glob("work/titles/*/*.json")]) == 1


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (RIG.replace("pins", "pin"), "control 1 pin: a rig has no such setting"),
        (RIG.replace("size = 256", ""), r"\(166, 128\), which is not on a picture of 128 by 128"),
        (RIG.replace("138", "128"), "moves nothing"),
        (RIG.replace("138", "nan"), "finite"),
        (RIG + RIG.replace("size = 256", ""), "two controls named 'Nose'"),
        (RIG.replace("]]\nname", "]\nname"), "line 3"),
        ("", "control: field required"),
    ],
)
def test_a_mistake_in_a_rig_is_named(cats, text, problem, tmp_path):
    (rig := tmp_path / "rig.toml").write_text(text)
    with pytest.raises(posable.PosableError, match=problem):
        posable.Editor(cats).add_rig(rig)


def test_the_last_step_becomes_a_slider_with_its_pose_field(stylegan, tmp_path):
    editor, other = (posable.Editor(stylegan, seed, sliders="own") for seed in (1, 2))
    before = editor.image
    editor.rotate(roll=15)
    editor.add_slider("Lean")
    editor.save_session(tmp_path / "a.posable")
    editor = posable.Editor.resume(stylegan, tmp_path / "a.posable")
    editor.set_slider("Lean", 0)
    assert difference(editor.image, before) < 0.01
    editor.new_picture(2)
    editor.set_slider("Lean", 1)
    other.rotate(roll=15)
    assert difference(editor.image, other.image) < 0.01 < 1 < difference(editor.image, before)


def test_a_masked_step_becomes_a_slider_that_keeps_to_its_place(cats):
    editor = posable.Editor(cats, seed=11)
    before, name = editor.image, editor.sliders[0].name
    editor.set_slider(name, editor.slider_values[name] + 1)
    whole = editor.image
    editor.undo()
    editor.mask = left = (0, 0, 64, 128)
    editor.set_slider(name, editor.slider_values[name] + 1)
    editor.add_slider("Half")
    editor.undo()
    editor.mask = None
    editor.set_slider("Half", 1)

    def changed(image, box):
        return difference(image.crop(box), before.crop(box))

    right = (72, 0, 128, 128)
    assert changed(editor.image, left) / changed(whole, left) > 1.5 * changed(editor.image, right) / changed(
        whole, right
    )


def test_a_direction_in_w_moves_every_row_and_stays_whole_under_a_new_look(stylegan, tmp_path):
    rows, width = stylegan.generator.w_shape
    np.save(tmp_path / "age.npy", direction := np.random.default_rng(0).normal(size=(1, width)).astype(np.float32))
    editor, plain = (posable.Editor(stylegan, seed=1, sliders="own") for _ in range(2))
    editor.add_slider("Age", direction=tmp_path / "age.npy")
    editor.set_slider("Age", 2)
    for each in (editor, plain):
        each.new_look(5)
    torch.testing.assert_close(editor.latent - plain.latent, 2 * torch.from_numpy(direction).repeat(1, rows))
    for each in (editor, plain):
        each.new_pose(6)
    torch.testing.assert_close(editor.latent, plain.latent)


def test_what_cannot_become_a_slider_is_refused():
    editor = posable.Editor(tiny_model())
    for arguments, problem in [
        ({}, "no last step"),
        ({"direction": np.zeros(3)}, "shape"),
        ({"direction": 0 * editor.latent}, "all zeros"),
        ({"low": "pictures"}, "both"),
    ]:
        with pytest.raises(posable.PosableError, match=problem):
            editor.add_slider("Mine", **arguments)
    assert editor.session.added_sliders == ()
