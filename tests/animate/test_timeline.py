"""Keys have times, easing and holds, some set only a slider, and another picture can take them over."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from exports import frames_of
from PIL import Image
from support import REPOSITORY, difference, draw_picture, tiny_model

import posable
from posable.animate.timeline import animation_of, timeline_of
from posable.cli.render import render
from posable.core.model_file import write_model
from posable.subject.crop import Crop
from posable.subject.frame import Frame

TINY = tiny_model()


@pytest.fixture(autouse=True)
def own_work_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_WORK", str(tmp_path / "work"))


@pytest.fixture
def model_file(tmp_path):
    write_model(path := tmp_path / "tiny.safetensors", TINY)
    return str(path)


def with_two_sliders(seed=1):
    editor = posable.Editor(TINY, seed)
    directions = [slider.direction for slider in editor.sliders[:2]]
    for title, direction in zip(("Nod off", "Blink"), directions, strict=True):
        editor.add_slider(title, direction=direction)
    return editor


def key(editor, title, value, time, **options):
    editor.set_slider(title, value)
    editor.add_keyframe(time, **options)


def values_at(editor, title, *times):
    values = []
    for time in times:
        editor.go_to_time(time)
        values.append(editor.slider_values[editor.session.added_slider(title).name])
    return values


def overlapping():
    """A slow move of 5 seconds, with a blink in the middle of it."""
    editor = with_two_sliders()
    key(editor, "Nod off", 0, 0)
    key(editor, "Nod off", 2, 5, easing="linear")
    for value, time in ((0, 1.8), (1, 2), (0, 2.2)):
        key(editor, "Blink", value, time, only="Blink")
    return editor


@pytest.mark.parametrize(
    ("easing", "quarter"), [("smooth", 0.146), ("linear", 0.25), ("ease-in", 0.076), ("ease-out", 0.383), ("step", 0)]
)
def test_a_key_is_held_and_then_eased_to_the_next(easing, quarter):
    editor = with_two_sliders()
    key(editor, "Blink", 1, 4, easing=easing)
    key(editor, "Blink", 0, 1, hold=1)
    assert values_at(editor, "Blink", 0, 2, 2.5, 4, 9) == pytest.approx([0, 0, quarter, 1, 1], abs=1e-3)


def test_a_blink_overlaps_a_slow_move_and_five_seconds_are_125_frames(model_file, tmp_path):
    overlapping().save_session(tmp_path / "a.posable")
    editor = posable.Editor.resume(TINY, tmp_path / "a.posable")
    assert values_at(editor, "Blink", 1, 1.9, 2, 3) == pytest.approx([0, 0.5, 1, 0])
    assert values_at(editor, "Nod off", 1, 1.9, 2, 3) == pytest.approx([0.4, 0.76, 0.8, 1.2])
    render(tmp_path / "a.posable", tmp_path / "frames", model_file)
    files = sorted((tmp_path / "frames").iterdir())
    plain = with_two_sliders()
    plain.set_slider("Nod off", 0.8)
    plain.set_slider("Blink", 1)
    assert len(files) == 125
    assert difference(Image.open(files[50]), plain.image) < 0.01 < difference(Image.open(files[45]), plain.image)
    editor.go_to_keyframe(2)
    assert difference(editor.image, plain.image) < 0.01


def test_a_key_can_set_an_angle_alone():
    editor = posable.Editor(posable.load(REPOSITORY / "tests/stored/foreign/nvidia-sg2-orig/network.pkl"))
    editor.add_keyframe(0)
    editor.add_keyframe(2)
    latent = editor.latent
    editor.rotate(roll=20)
    editor.new_look(3)
    editor.add_keyframe(1, only=["Tilt"])
    editor.go_to_time(0.5)
    assert editor.angles.roll == pytest.approx(10, abs=0.1)
    assert torch.equal(editor.latent, latent)


def test_keys_without_times_loop_until_one_gets_a_time():
    editor = with_two_sliders()
    for value in (0, 1):
        key(editor, "Blink", value, None)
    assert values_at(editor, "Blink", 1.5, 3) == pytest.approx([1, 0])
    editor.change_keyframe(0, time=2, hold=0.5)
    editor.add_keyframe()
    assert [each.time for each in editor.keyframes] == [1.5, 2, 3.5]
    key(editor, "Blink", 0.3, 2)
    assert (len(editor.keyframes), values_at(editor, "Blink", 2)) == (3, pytest.approx([0.3]))
    assert animation_of(editor.session, seconds=1).count == 25


def test_mistakes_leave_the_keys_as_they_were():
    editor = overlapping()
    keys = editor.keyframes
    for mistake, problem in [
        (lambda: editor.add_keyframe(-1), "time runs from 0"),
        (lambda: editor.add_keyframe(float("nan")), "time runs from 0"),
        (lambda: editor.add_keyframe(1, easing="bouncy"), "Unknown easing"),
        (lambda: editor.add_keyframe(1, hold=-1), "hold in seconds"),
        (lambda: editor.add_keyframe(1, only="Sneeze"), "no slider named"),
        (lambda: editor.change_keyframe(0, time=5), "Another keyframe"),
        (lambda: editor.copy_motion(posable.Editor(TINY)), "no keyframes"),
        (lambda: editor.copy_motion(posable.Editor(tiny_model(levels=3))), "another model"),
        (lambda: animation_of(editor.session, between=(0, 1)), "Only a slider"),
    ]:
        with pytest.raises(posable.PosableError, match=problem):
            mistake()
    assert editor.keyframes == keys
    editor.remove_slider("Blink")
    assert values_at(editor, "Nod off", 2) == pytest.approx([0.8])


def test_another_seed_takes_the_motion_and_stays_itself(model_file, tmp_path):
    source = overlapping()
    source.save_session(tmp_path / "wave.posable")
    editor = posable.Editor(TINY, seed=2)
    editor.save_session(tmp_path / "other.posable")
    own, theirs = editor.latent, posable.Editor(TINY, seed=1).latent
    editor.copy_motion(tmp_path / "wave.posable")
    for time in (0, 1.9, 4):
        moved, wanted = (timeline_of(each.session).at(time).latent for each in (editor, source))
        torch.testing.assert_close(moved - own, wanted - theirs)
    render(tmp_path / "other.posable", tmp_path / "a.gif", model_file, motion=tmp_path / "wave.posable", seconds=0.4)
    editor.save_animation(tmp_path / "b.gif", seconds=0.4)
    assert np.array_equal(frames_of(tmp_path / "a.gif"), frames_of(tmp_path / "b.gif"))


def test_a_sweep_takes_its_range():
    editor = with_two_sliders()
    frames = [*animation_of(editor.session, "Blink", 0.24, between=(0.5, 2)).frames()]
    for number, value in ((0, 0.5), (3, 2)):
        editor.set_slider("Blink", value)
        assert difference(frames[number], editor.image) < 0.01


@pytest.mark.filterwarnings("ignore::posable.PoorFitWarning")
def test_a_photos_other_subject_moves_between_keys_too():
    editor = posable.Editor(TINY, photo=draw_picture(0, (96, 40)), crop=(0, 0, 40, 40))
    first = editor.session.edit
    editor.add_keyframe(0)
    other = replace(first, inversion=replace(first.inversion, crop=Crop(Frame(50, 0, 90, 40))))
    editor.gestures.apply(replace(other, others=(first,)))
    editor.set_slider("Look 1", 3)
    moved = editor.latent
    editor.add_keyframe(1, easing="linear")
    halfway = timeline_of(editor.session).at(0.5)
    assert torch.equal(halfway.latent, first.latent)
    torch.testing.assert_close(halfway.others[0].latent, (first.latent + moved) / 2)
