"""Seeds, titles, keyframes, animations, and the file that holds them all."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from exports import frames_of
from foreign import checkpoint, load_quietly
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import difference, draw_picture, run_cli, tiny_model

import posable
from posable.animate.timeline import animation_of

TINY = tiny_model()
pytestmark = pytest.mark.filterwarnings("ignore::posable.PoorFitWarning")

ACTIONS = [
    lambda editor: editor.drag([(np.divide(editor.size, 2), np.divide(editor.size, 2) + 2)]),
    lambda editor: editor.set_slider("Pose 1", 2),
    lambda editor: editor.set_slider("Look 2", -1),
    lambda editor: editor.new_look(),
    lambda editor: editor.new_pose(4),
    lambda editor: setattr(editor, "mask", (6, 6, 28, 28)),
    lambda editor: setattr(editor, "mask", None),
    lambda editor: editor.mask or setattr(editor, "truncation", 0.4),
    lambda editor: editor.name_slider("geometry 1", editor.sliders[1].title),
    lambda editor: editor.add_keyframe(),
    lambda editor: editor.undo(),
]


def described(editor):
    parts = editor.image, editor.mask, editor.slider_values, editor.sliders, editor.history, editor.truncation
    return *parts, editor.crop, editor.can_redo, len(editor.session.keyframes)


def worked_on():
    editor = posable.Editor(TINY, photo=draw_picture(0, (40, 32)), crop=(0, 0, 32, 32), tune=True)
    for action in (*ACTIONS[:6], *ACTIONS[:3], ACTIONS[9], ACTIONS[3], ACTIONS[9]):
        action(editor)
    editor.name_slider("Pose 1", "<b>Drehung</b> é")
    return editor


@settings(max_examples=15)
@given(st.lists(st.sampled_from(ACTIONS), max_size=6))
def test_a_session_reopens_whole_and_goes_on_alike(tmp_path_factory, actions):
    editor, path = posable.Editor(TINY, seed=2), tmp_path_factory.getbasetemp() / "any.posable"
    for action in actions:
        action(editor)
    editor.save_session(path)
    assert path.stat().st_size < 20_000
    reopened = posable.Editor.resume(TINY, path)
    for action in (lambda editor: None, ACTIONS[-1], ACTIONS[0], ACTIONS[3]):
        action(editor), action(reopened)
        assert described(reopened) == described(editor)


def test_a_tuned_photo_reopens_and_a_file_holds_no_other_photo(tmp_path):
    editor = worked_on()
    editor.save_session(tmp_path / "a.posable")
    assert described(posable.Editor.resume(TINY, tmp_path / "a.posable")) == described(editor)
    editor.mask = None
    editor.new_picture()
    with pytest.warns(posable.OmissionWarning, match="2 keyframes"):
        editor.save_session(tmp_path / "b.posable")
    assert not [name for name in zipfile.ZipFile(tmp_path / "b.posable").namelist() if name.endswith(".png")]


def test_a_whole_session_holds_every_photo_and_stays_whole_when_saved_again(tmp_path):
    editor = worked_on()
    last_on_photo = editor.image, editor.mask
    editor.open_photo(draw_picture(1), (0, 0, 32, 32))
    editor.save_session(path := tmp_path / "all.posable", whole=True)
    path = path.rename(tmp_path / "from a friend.posable")
    again = posable.Editor.resume(TINY, path)
    for seed in (1, 2):
        again.new_look(seed)
        again.save_session(path)
    reopened = posable.Editor.resume(TINY, path)
    assert described(reopened) == described(again)
    reopened.go_to(len(editor.history) - 2)
    assert (reopened.image, reopened.mask) == last_on_photo


def test_another_model_a_later_version_and_damage_are_named(tmp_path):
    worked_on().save_session(good := tmp_path / "good.posable")
    with pytest.raises(posable.PosableError, match="another model"):
        posable.Editor.resume(tiny_model(levels=3), good)
    files = {name: zipfile.ZipFile(good).read(name) for name in zipfile.ZipFile(good).namelist()}
    record = json.loads(files["session.json"])
    changes = [({"version": 99}, "Upgrade"), ({"position": 99}, "damaged"), ({"inversions": []}, "damaged")]
    for area, cause in (("../../secret.png", "damaged"), (record["inversions"][0]["photo"], "wrong size")):
        changes.append(({"masks": [{"inversion": 0, "area": area}]}, cause))
    variants = [({"session.json": json.dumps(record | change)}, cause) for change, cause in changes]
    variants += [({name: files[name][:40]}, "damaged") for name in files]
    for variant, cause in variants:
        with zipfile.ZipFile(tmp_path / "bad.posable", "w") as archive:
            for name, data in (files | variant).items():
                archive.writestr(name, data)
        with pytest.raises(posable.PosableError, match=cause):
            posable.Editor.resume(TINY, tmp_path / "bad.posable")
    for path, cause in ((tmp_path / "none", "Cannot read"), (__file__, "not a session")):
        with pytest.raises(posable.PosableError, match=cause):
            posable.Editor.resume(TINY, path)


def test_truncation_and_class_keep_the_seeds_and_what_was_done():
    model = load_quietly(checkpoint("nvidia-sg3-options"))
    editor, other = posable.Editor(model, seed=1), posable.Editor(model, seed=1, truncation=1, label=1)
    for each in (editor, other):
        each.new_look(5)
        each.set_slider("Pose 1", each.slider_values[each.sliders[0].name] + 1)
    editor.truncation = 0
    editor.truncation, editor.label = 1, 1
    torch.testing.assert_close(editor.latent, other.latent)
    assert editor.slider_values == pytest.approx(other.slider_values, abs=1e-4)
    with pytest.raises(posable.PosableError, match="classes"):
        editor.label = 99
    assert editor.history == ["Seed 1", "New look", "Pose 1", "Variety", "Variety", "Class 1"]


def test_titles_come_from_the_model_and_then_from_the_user():
    name = posable.Editor(TINY).sliders[0].name
    editor = posable.Editor(replace(TINY, card=TINY.card.model_copy(update={"slider_titles": {name: "Turn"}})))
    editor.name_slider("Turn", "Nod")
    editor.set_slider("Nod", 1.5)
    assert (editor.slider_values[name], editor.history[-1]) == (1.5, "Nod")
    editor.name_slider(name, " ")
    assert editor.sliders[0].title == "Turn"


@pytest.mark.parametrize("source", ["sefa", "latentclr"])
def test_other_directions_can_be_the_sliders(source, tmp_path):
    editor = posable.Editor(TINY, sliders=source)
    before = editor.image
    editor.set_slider("Look 1", 3)
    editor.save_session(tmp_path / "a.posable")
    assert editor.sliders[0].name.startswith(source)
    assert posable.Editor.resume(TINY, tmp_path / "a.posable").image == editor.image != before


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".mp4"])
def test_an_animation_passes_through_its_keyframes(cats, suffix, tmp_path):
    editor, stops = posable.Editor(cats), []
    for seed in (1, 2):
        editor.new_picture(seed)
        editor.add_keyframe()
        stops.append(editor.image)
    editor.save_animation(tmp_path / f"a{suffix}", seconds=0.32)
    frames = frames_of(tmp_path / f"a{suffix}")
    assert len(frames) == 8
    assert max(difference(frames[0], stops[0]), difference(frames[4], stops[1])) < 5
    assert min(difference(frames[2], stop) for stop in stops) > 8


def test_a_masked_step_fades_in_and_a_slider_sweeps(cats):
    editor = posable.Editor(cats)
    with pytest.raises(posable.PosableError, match="nothing to animate"):
        animation_of(editor.session)
    before, editor.mask = editor.image, (0, 0, 64, 128)
    editor.new_look(3)
    first, half, last, *_ = animation_of(editor.session, seconds=0.2).frames()
    assert (first, last) == (before, editor.image)
    assert 0 < difference(half, before) < difference(last, before)
    low, _, high, *_ = animation_of(editor.session, "Look 8", 0.2).frames()
    assert low != high
    assert np.array_equal(np.asarray(low)[:, 64:], np.asarray(before)[:, 64:])


def test_render_replays_a_picture_and_an_animation(cats, tmp_path):
    editor = posable.Editor(cats, seed=4)
    editor.drag([((64, 80), (70, 80))])
    editor.save_session(session := tmp_path / "cat.posable")
    assert run_cli("render", session, "--out", tmp_path / "cat.png").returncode == 0
    assert np.array_equal(Image.open(tmp_path / "cat.png"), editor.image)
    assert run_cli("render", session, "--out", tmp_path / "cat.webp", "--seconds", 0.4).returncode == 0
    assert difference(frames_of(tmp_path / "cat.webp")[5], editor.image) < 5


def test_jupyter_gets_the_picture(tmp_path):
    editor = posable.Editor(TINY)
    (tmp_path / "shown").write_bytes(editor._repr_png_())
    assert np.array_equal(Image.open(tmp_path / "shown"), editor.image)
