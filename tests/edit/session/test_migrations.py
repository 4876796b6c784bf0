"""Sessions that earlier releases saved. `steps.png` shows every step as the release that saved it drew it."""

import json
import zipfile
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image
from support import REPOSITORY, assert_changed_alike, difference, tiny_model

import posable
from posable.animate.timeline import animation_of
from posable.edit.session.unpacking import StoredSession
from posable.pose import space

STORED = REPOSITORY / "tests/stored"


def reopened(name):
    model = posable.load(STORED / "model-v1" if name.startswith("session") else None, precision="float32")
    return posable.Editor.resume(model, STORED / name / "session.posable")


def assert_shows(editor, expected, tolerance=0.1):
    """A generated picture is as it was. A photo is pasted back in today's way, so its change is only like the old."""
    if (photo := editor.session.edit.photo) is None or difference(photo.pixels, expected) == 0:
        assert difference(editor.image, expected) < tolerance
    else:
        assert_changed_alike(photo.pixels, editor.image, expected)


@pytest.mark.parametrize(("name", "tolerance"), [("session-v1", 0.5), ("bundled-session-v1", 0.1)])
def test_version_1_opens_whole_and_can_be_saved_again(name, tolerance, tmp_path):
    editor = reopened(name)
    editor.save_session(tmp_path / "again.posable")
    for each in (editor, posable.Editor.resume(editor.model, tmp_path / "again.posable")):
        assert_shows(each, Image.open(STORED / name / "picture.png"), tolerance)
        assert each.mask.getextrema() == (0, 255)
        steps = np.split(np.asarray(Image.open(STORED / name / "steps.png")), len(each.history), axis=1)
        for index, expected in enumerate(steps):
            each.go_to(index)
            assert_shows(each, expected, tolerance)


def test_version_2_shows_its_photos_steps_and_a_new_look_finds_the_subject(tmp_path):
    (old := reopened("session-v2")).save_session(tmp_path / "again.posable", whole=True)
    editor = posable.Editor.resume(old.model, tmp_path / "again.posable")
    steps = np.split(np.asarray(Image.open(STORED / "session-v2/steps.png")), len(editor.history), axis=1)
    assert editor.history == ["Photo", "Drag", "New look", "New look"]
    for index, expected in enumerate(steps):
        editor.go_to(index)
        assert_shows(editor, expected)
    assert editor.subject.getbbox() == tuple(editor.crop)
    editor.mask = None
    editor.new_look(4)
    assert editor.session.edit.shown_subject is not None


def test_version_1_keeps_its_keyframes_titles_and_how_far_drags_had_gone():
    editor = reopened("session-v1")
    assert (len(editor.session.keyframes), editor.sliders[0].title, editor.can_undo) == (2, "Turn", True)
    expected = torch.from_numpy(np.load(STORED / "session-v1/drag_offsets.npy"))
    assert expected.abs().max() > 0.01
    for step, offset in zip(editor.session.history.steps, expected, strict=True):
        migrated = (step.layers[-1] if step.layers else step).drag_offset
        torch.testing.assert_close(
            torch.zeros_like(offset) if migrated is None else migrated[0], offset, atol=1e-4, rtol=0
        )


def test_sessions_do_not_depend_on_the_solvers_constants(monkeypatch, tmp_path):
    editor = reopened("bundled-session-v1")
    editor.mask = None
    editor.drag([((64, 80), (68, 80))])
    editor.save_session(tmp_path / "new.posable")
    ease = space.pose_space(editor.model.generator).ease
    monkeypatch.setattr(space, "_OTHER_EASE", 0.1)
    old = reopened("bundled-session-v1")
    new = posable.Editor.resume(old.model, tmp_path / "new.posable")
    assert space.pose_space(old.model.generator).ease.norm() < ease.norm()
    assert difference(old.image, Image.open(STORED / "bundled-session-v1/picture.png")) < 0.1
    assert new.image == editor.image
    assert new.drag([((68, 80), (64, 80))]).error < 1


def test_a_session_from_before_balancing_keeps_its_cat_under_truncation():
    editor = reopened("bundled-session-v1")
    editor.mask = None
    editor.go_to(0)
    mean = editor.model.generator.mean_latent()
    before, latent = editor.image, editor.latent
    assert difference(before, posable.Editor(editor.model, seed=3).image) > 3  # the seed has another pose now
    editor.truncation = 0.7001
    assert difference(editor.image, before) < 0.1
    editor.truncation = 0.35
    torch.testing.assert_close(editor.latent, mean.lerp(latent, 0.5), atol=1e-4, rtol=0)
    editor.truncation = 0.7
    assert difference(editor.image, before) < 0.1


def version_3(name):
    source = STORED / "foreign/nvidia-sg2-orig/network.pkl" if name == "stylegan" else "cats@2"
    return posable.Editor.resume(
        posable.load(source, precision="float32"), STORED / f"{name}-session-v3/session.posable"
    )


@pytest.mark.parametrize("name", ["bundled", "photo", "stylegan"])
def test_version_3_opens_whole_and_can_be_saved_again(name, tmp_path):
    """Each has a drag, a pin, a slider, a new look, and a masked slider and drag. Its keyframes end `steps.png`."""
    (old := version_3(name)).save_session(tmp_path / "again.posable")
    editor = posable.Editor.resume(old.model, tmp_path / "again.posable")
    look = next(slider for slider in editor.sliders if slider.kind == "appearance")
    assert (editor.sliders[0].title, len(editor.session.marks.pins)) == ("Turn", 1)
    assert editor.slider_values[look.name] == pytest.approx(3, abs=1e-4)
    assert editor.mask.getextrema() == (0, 255)
    replaced = [step.replaced_kinds(editor.model.generator) for step in editor.session.history.steps]
    assert replaced[-4:] == [[], *[["appearance"]] * 3]
    sheet = np.asarray(Image.open(STORED / f"{name}-session-v3/steps.png"))
    *steps, first, second = np.split(sheet, len(editor.history) + 2, axis=1)
    for index, expected in enumerate(steps):
        editor.go_to(index)
        assert_shows(editor, expected)
    for index, expected in enumerate([first, second]):
        editor.go_to_keyframe(index)
        assert_shows(editor, expected)


def test_version_4_keeps_its_slider_from_examples_and_loops_through_its_keyframes(tmp_path):
    """It has a drag, a tilt by the pose field, a slider and a masked look. `steps.png` ends with its 12 frames."""
    model = posable.load(STORED / "foreign/nvidia-sg2-orig/network.pkl", precision="float32")
    posable.Editor.resume(model, STORED / "stylegan-session-v4/session.posable").save_session(tmp_path / "a.posable")
    editor = posable.Editor.resume(model, tmp_path / "a.posable")
    assert [key.time for key in editor.keyframes] == [None] * 3
    assert editor.slider_values[editor.session.added_slider("Mine").name] == 2
    pictures = np.split(np.asarray(Image.open(STORED / "stylegan-session-v4/steps.png")), len(editor.history) + 12, 1)
    for frame, expected in zip(animation_of(editor.session, seconds=0.48).frames(), pictures[-12:], strict=True):
        assert difference(frame, expected) < 0.1
    for index, expected in enumerate(pictures[:-12]):
        editor.go_to(index)
        assert difference(editor.image, expected) < 0.1


def test_version_5_keeps_its_timed_keys():
    """Its keys have a hold and easing, and one sets only a slider. `frames.png` holds its 10 frames."""
    model = posable.load(STORED / "foreign/nvidia-sg2-orig/network.pkl", precision="float32")
    editor = posable.Editor.resume(model, STORED / "stylegan-session-v5/session.posable")
    keys = [(key.time, key.easing, key.hold, len(key.only)) for key in editor.keyframes]
    assert keys == [(0, "smooth", 0.08, 0), (0.2, "linear", 0, 1), (0.4, "ease-out", 0, 0)]
    pictures = np.split(np.asarray(Image.open(STORED / "stylegan-session-v5/frames.png")), 10, 1)
    for frame, expected in zip(animation_of(editor.session, steady=False).frames(), pictures, strict=True):
        assert difference(frame, expected) < 0.1


def as_version_3(editor, path, steps=slice(None)):
    """Reopen the editor's work from a record of some of its steps that has only what version 3 stored."""
    editor.save_session(path, whole=True, overwrite=True)
    with zipfile.ZipFile(path) as archive:
        record = json.loads(archive.read("session.json"))
        record["keyframes"] = [key["edit"] for key in record["keyframes"]]
        for edit in (*record["steps"], *record["keyframes"]):
            del edit["origin"]
            for beneath, layer in pairwise(edit["layers"]):  # each test's layers are nested, and move one slider
                layer["slider_values"][0][2] += beneath["slider_values"][0][2]
        record |= {"version": 3, "steps": record["steps"][steps], "position": len(record["steps"][steps]) - 1}
        stored = StoredSession(lambda name: json.dumps(record) if name == "session.json" else archive.read(name), "it")
        return stored.unpack(editor.model)


def test_version_3_learns_from_its_history_which_halves_were_exchanged(tmp_path):
    editor = posable.Editor(model := tiny_model(), seed=1)
    editor.add_keyframe()
    editor.new_look(2)
    editor.add_keyframe()
    editor.truncation = 0.5
    editor.go_to_keyframe(0)
    editor.new_pose(3)
    editor.new_picture(4)
    editor.go_to_keyframe(1)
    expected = [[], ["appearance"], ["appearance"], [], ["geometry"], [], ["appearance"]]
    for session in (editor.session, as_version_3(editor, tmp_path / "a.posable")):
        assert [step.replaced_kinds(model.generator) for step in session.history.steps] == expected
    alone = as_version_3(editor, tmp_path / "a.posable", slice(-1, None))
    assert alone.edit.replaced_kinds(model.generator) == ["appearance"]


def test_version_3_keeps_a_sliders_value_in_nested_masks(tmp_path):
    editor = posable.Editor(tiny_model())
    for side, value in ((32, 1), (24, 3), (12, -2)):
        editor.mask = (0, 0, side, side)
        editor.set_slider("Look 1", value)
    old = posable.Editor.resume(None, as_version_3(editor, tmp_path / "a.posable"))
    assert old.slider_values[next(each.name for each in old.sliders if each.title == "Look 1")] == pytest.approx(-2)
    old.set_slider("Look 1", -2)
    assert difference(old.image, editor.image) < 0.01
