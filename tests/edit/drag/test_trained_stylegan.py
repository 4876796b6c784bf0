"""Poses the trained MobileStyleGAN, and checks the pictures with the benchmarks' face mesh."""

import importlib

import numpy as np
import pytest
import torch
from foreign import mobilestylegan_wheel
from PIL import Image
from support import REPOSITORY, difference, locate_patch

import posable
from posable.core.pictures import to_images
from posable.photo import inversion
from posable.pose import statistics
from posable.pose.feature_flow import chained_flow
from posable.pose.space import measure_pose_space

SEED = 104  # a closed mouth, facing ahead


@pytest.fixture(scope="module")
def judge():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(REPOSITORY)
        return importlib.import_module("benchmarks.judges.face_judge")


@pytest.fixture(scope="module")
def faces(faces_cache):
    """The model, with a pose space that is measured on a sixth of the usual pictures."""
    model = posable.load(mobilestylegan_wheel())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSABLE_CACHE", faces_cache)
        patch.setattr(statistics, "_FULL_EFFORT_CHANNELS", 6 * 512)
        list(measure_pose_space(model.generator))
    return model


def perform(judge, editor, name, width=1024, method="auto"):
    """Make a gesture, and return the faces before and after, and the fraction of the distance that is gone."""
    old = judge.find(editor.image)
    gesture = judge.gestures(old, width)[name]
    editor.drag(gesture.moves, gesture.pins, method)
    new = judge.find(editor.image)
    starts, targets = np.array(gesture.moves).transpose(1, 0, 2)
    left = np.linalg.norm(targets - new.points[gesture.landmarks, :2], axis=1).sum()
    return old, new, 1 - left / np.linalg.norm(targets - starts, axis=1).sum()


def face_of_latent(judge, editor):
    return judge.find(to_images(editor.model.synthesize(editor.latent))[0])


def irises(judge, face, image):
    """Count the dark pixels beneath each of a face's upper lids."""
    boxes = [(x - 30, y, x + 30, y + 30) for x, y in face.points[judge.UPPER_LIDS, :2].round()]
    return np.array([(np.asarray(image.crop(box).convert("L")) < 80).sum() for box in boxes])


def test_faces_turn_smile_and_blink_and_a_photo_turns_with_them(judge, faces, faces_cache, monkeypatch, tmp_path):
    """One test, so that only one of the test processes measures the pose space."""
    editor = posable.Editor(faces, SEED)
    before = editor.image
    old, new, removed = perform(judge, editor, "turn")
    assert removed > 0.65 and abs(new.yaw - old.yaw) > 8
    # The turn is the latent's work, and it is about the head's own axis, so the face's outline hardly swings.
    aligned = face_of_latent(judge, editor)
    assert abs(aligned.yaw - old.yaw) > 8
    swing, aligned_swing = (abs((face.points - old.points)[judge.CHEEKS, 0].mean()) for face in (new, aligned))
    assert swing < aligned_swing / 2
    editor.undo()

    hair = (0, 0, 1024, 250)
    old, new, removed = perform(judge, editor, "smile")
    assert removed > 0.6 and abs(new.yaw - old.yaw) < 3
    smile_outside = difference(before.crop(hair), editor.image.crop(hair))
    editor.undo()

    old, new, _ = perform(judge, editor, "blink")
    assert new.eyes_open < 0.8 * old.eyes_open and abs(new.pitch - old.pitch) < 5
    assert face_of_latent(judge, editor).eyes_open < 0.8 * old.eyes_open
    blinking = editor.image
    editor.undo()

    old, new, _ = perform(judge, editor, "lid")
    closed, other = irises(judge, old, editor.image) / irises(judge, old, before)
    assert new.each_eye_open[0] < 0.87 * old.each_eye_open[0] and closed < 0.25 and other > 0.6
    editor.undo()

    editor.drag([((170, 520), (100, 520))])  # the hair, outwards
    new = face_of_latent(judge, editor)
    assert abs(new.yaw - old.yaw) < 1 and abs(new.pitch - old.pitch) < 1
    editor.undo()

    assert editor.rotate(yaw=20, roll=15) == pytest.approx((20, 0, 15), abs=0.5)
    new = judge.find(editor.image)
    assert new.roll - old.roll == pytest.approx(15, abs=3) and new.yaw - old.yaw == pytest.approx(20, abs=6)
    editor.undo()
    editor.rotate(pitch=10)
    assert old.pitch - judge.find(editor.image).pitch > 7
    editor.undo()

    # The model has only seen aligned faces, so a shift of the whole face is the pose field's work.
    editor.transform((280, 350, 780, 930), move=(40, 0))
    assert locate_patch(before, editor.image, (512, 620)) == pytest.approx((552, 620), abs=3)
    assert difference(before, to_images(faces.synthesize(editor.latent))[0]) < 1
    editor.undo()

    # A pointer that circles far out of reach is still answered at every step.
    drag = editor.begin_drag([(512, 700)], [(370, 490), (655, 490)])
    latents = set()
    for angle in np.linspace(0, 1.5, 4):
        drag.aim([(512 + 200 * np.cos(angle), 700 - 200 * np.sin(angle))])
        drag.step()
        latents.add(editor.latent.numpy().tobytes())
    assert len(latents) == 4
    editor.gestures.cancel()

    editor.set_slider("pose 0", editor.slider_values["pose 0"] + 1.5)
    assert abs(judge.find(editor.image).yaw - old.yaw) > 10
    assert smile_outside < difference(before.crop(hair), editor.image.crop(hair)) / 4

    monkeypatch.setenv("POSABLE_CACHE", faces_cache)
    trained = posable.train_transformer(mobilestylegan_wheel(), tmp_path / "run", steps=20)
    old, new, removed = perform(judge, posable.Editor(trained, SEED), "turn", method="transformer")
    assert removed > 0.5 and abs(new.yaw - old.yaw) > 8
    # Its pairs hold no blink, so left to itself it would draw another person.
    editor = posable.Editor(trained, SEED)
    old, new, _ = perform(judge, editor, "blink", method="transformer")
    assert new.eyes_open < 0.8 * old.eyes_open
    assert difference(editor.image, before) < 2 * difference(blinking, before)

    # The photo is a face that the model has drawn, with a red mark on its cheek that the model cannot draw.
    monkeypatch.setattr(inversion, "_STEPS_WITHOUT_ENCODER", 30)
    photo = Image.new("RGB", (700, 640), (90, 140, 90))
    photo.paste(before.resize((512, 512)), (90, 70))
    photo.paste((255, 0, 0), (270, 372, 282, 384))
    editor = posable.Editor(faces, photo=photo, crop=(90, 70, 602, 582))
    assert editor.image == photo
    old, new, removed = perform(judge, editor, "turn", 512)
    assert removed > 0.5 and abs(new.yaw - old.yaw) > 6
    red, green, _ = np.asarray(editor.image, float).transpose(2, 0, 1)
    mark = np.argwhere(red - green > 180).mean(0)[::-1]
    nearest = np.linalg.norm(old.points[:, :2] - (276, 378), axis=1).argmin()
    assert mark - (276, 378) == pytest.approx((new.points - old.points)[nearest, :2], abs=12)


@pytest.mark.parametrize("seed", range(3))
def test_chained_flow_follows_a_shift_of_many_cells(seed):
    random = torch.Generator().manual_seed(seed)
    waves = 12 * torch.randn(24, 2, generator=random)
    places = torch.stack(torch.meshgrid(*[torch.arange(32) / 32] * 2, indexing="xy"), dim=-1)
    shift = 0.15 * torch.nn.functional.normalize(torch.randn(1, 2, generator=random))

    def features(latent):
        return ((places - latent[0]) @ waves.T).sin().permute(2, 0, 1)[None]

    flow = chained_flow(features, 0 * shift, shift, steps=6)
    torch.testing.assert_close(flow[10:22, 10:22], shift.expand(12, 12, 2), atol=0.006, rtol=0)
