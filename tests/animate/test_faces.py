"""The trained MobileStyleGAN blinks, and turns without a change of surroundings."""

import importlib

import numpy as np
import pytest
import torch
from foreign import mobilestylegan_wheel
from support import REPOSITORY, difference

import posable
from posable.animate.driving.puppet import Puppet
from posable.animate.driving.tracker import Cue
from posable.animate.timeline import animation_of
from posable.core.grid import adaptive_pool
from posable.edit.state import Scope
from posable.photo import tuning
from posable.pose import statistics
from posable.pose.space import measure_pose_space


@pytest.fixture(scope="module")
def faces(faces_cache):
    """The model, with a pose space that is measured on a sixth of the usual pictures, in a cache of its own."""
    model = posable.load(mobilestylegan_wheel())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSABLE_CACHE", faces_cache)
        patch.setattr(statistics, "_FULL_EFFORT_CHANNELS", 6 * 512)
        patch.syspath_prepend(REPOSITORY)
        list(measure_pose_space(model.generator))
        yield model


def test_faces_come_with_controls_and_a_blink_leaves_the_mouth_and_the_head_alone(faces):
    find = importlib.import_module("benchmarks.judges.face_judge").find
    editor = posable.Editor(faces, seed=104)
    assert [slider.title for slider in editor.sliders[:6]] == ["Smile", "Mouth open", "Blink", "Wink", "Brows", "Gaze"]
    before = find(editor.image)
    editor.set_slider("Blink", 1)
    after = find(editor.image)
    assert after.eyes_open < 0.7 * before.eyes_open
    assert after.mouth_open == pytest.approx(before.mouth_open, abs=0.02)
    assert after.yaw == pytest.approx(before.yaw, abs=2)


def test_tuning_brings_a_trained_stylegan_nearer_to_a_photo_at_its_full_size(faces, monkeypatch):
    monkeypatch.setattr(tuning, "_LARGE_STEPS", 6)
    latent, other = faces.map(faces.z_for([1, 2])).split(1)
    before, wanted = faces.synthesize(torch.cat([latent, latent.lerp(other, 0.3)])).split(1)
    tuned = tuning.with_weights(faces.generator, {})
    list(tuning.tune_to(tuned, adaptive_pool(wanted, 256), latent))
    with torch.no_grad():
        assert (tuned.synthesize(latent) - wanted).abs().mean() < 0.8 * (before - wanted).abs().mean()


def test_a_tilt_keeps_the_pictures_detail(faces):
    editor = posable.Editor(faces, seed=103)
    before = editor.image
    editor.rotate(roll=4)
    old, new = (np.diff(np.float32(each.convert("L"))[300:800, 300:724], 2).var() for each in (before, editor.image))
    assert new > 0.82 * old


def test_a_performance_does_not_take_a_control_past_its_end(faces):
    editor = posable.Editor(faces, seed=104)
    puppet = Puppet(faces.generator, Scope(editor.session.edit, None))
    amounts = np.array([5.0 * (control.name == "Blink") for control in editor.session.controls])
    editor.set_slider("Blink", 1)
    assert torch.allclose(puppet.edit(Cue(np.zeros(3), amounts, np.zeros(1))).latent, editor.latent, atol=1e-5)


def test_an_animated_turn_keeps_the_background_and_turns_the_face(faces):
    editor = posable.Editor(faces, seed=102)
    before = editor.image
    editor.rotate(yaw=-15)
    editor.add_keyframe(0.04)
    editor.undo()
    editor.add_keyframe(0, hold=0.01)
    editor.redo()
    editor.add_keyframe(0.08)
    first, steady = animation_of(editor.session).frames()
    assert first == before

    def differences(box, other):
        return [difference(each.crop(box).reduce(16), other.crop(box).reduce(16)) for each in (steady, editor.image)]

    kept, changed = differences((0, 0, 192, 1024), before)
    assert kept < 0.7 * changed
    face = 380, 420, 640, 800
    assert differences(face, editor.image)[0] < 0.2 * differences(face, before)[1]
