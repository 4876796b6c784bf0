"""Reading human faces in footage."""

import io
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, SHARED

import posable
from posable.animate.driving import face_tracker
from posable.animate.driving.animation import DrivenAnimation
from posable.animate.driving.following import first_subject
from posable.animate.footage import open_footage
from posable.perception.face_mesh import FaceMesh

CONTROLS = "Mouth open", "Smile", "Blink", "Brows", "Gaze"


@pytest.fixture(scope="module")
def model():
    return posable.load()


@pytest.fixture(scope="module")
def faces():
    """One generated face: at rest, turned by 15 degrees, looking up, and then with each of `CONTROLS` at 1."""
    strip = Image.open(REPOSITORY / "tests/stored/generated-gestures.webp")
    pictures = (strip.crop((left, 0, left + 256, 256)) for left in range(0, strip.width, 256))
    return dict(zip(("rest", "turn", "nod", *CONTROLS), pictures, strict=True))


@pytest.fixture
def with_a_faces_controls(monkeypatch):
    monkeypatch.setattr(face_tracker, "controls_of", lambda _: [SimpleNamespace(name=name) for name in CONTROLS])


def in_scene(face, corner=(500, 60), angle=0):
    scene = Image.new("RGB", (800, 450), (70, 110, 150))
    scene.paste(face.rotate(angle, Image.Resampling.BICUBIC), corner)
    return scene


def test_a_small_face_is_found_anywhere_and_a_cat_is_none(faces, model):
    mesh = FaceMesh()
    for corner in (0, 0), (650, 300):
        found = mesh.find(np.asarray(in_scene(faces["rest"].resize((140, 140)), corner)))
        assert found[:, :2].mean(0) - corner == pytest.approx((70, 82), abs=8)
    assert mesh.find(np.asarray(posable.Editor(model, 3).image)) is None


@pytest.mark.usefixtures("with_a_faces_controls")
def test_each_gesture_is_read_as_itself(faces, model):
    tracker = first_subject(model.generator, open_footage([in_scene(faces["rest"])] * 2)).tracker
    cues = {name: tracker.follow(np.asarray(in_scene(face))).cue for name, face in faces.items()}
    assert cues["turn"].angles == pytest.approx((15, 0, 0), abs=4.5)
    assert cues["nod"].angles == pytest.approx((0, 10, 0), abs=4)
    for index, name in enumerate(CONTROLS):
        assert cues[name].controls.argmax() == index, name
        assert cues[name].controls[index] > 0.3, name
    tilted = tracker.find(np.asarray(in_scene(faces["rest"], (40, 150), angle=20)))
    assert tilted.cue.angles == pytest.approx((0, 0, 20), abs=3)
    assert np.abs(tilted.cue.controls).max() < 0.3
    assert tilted.crop.angle == pytest.approx(20, abs=2)


@pytest.mark.usefixtures("with_a_faces_controls")
def test_a_clip_that_begins_in_a_blink_or_a_word_is_not_taken_to_be_at_rest(faces, model):
    for name in "Blink", "Mouth open":
        tracker = first_subject(model.generator, open_footage([faces[name], *[faces["rest"]] * 5], 1)).tracker
        first, later = (tracker.follow(np.asarray(faces[each])).cue.controls for each in (name, "rest"))
        assert first[CONTROLS.index(name)] > 0.7
        assert later[CONTROLS.index(name)] == pytest.approx(0, abs=0.25)


def test_a_person_turns_a_cat_after_a_fade_from_black(faces, model):
    black = Image.new("RGB", (800, 450))
    footage = open_footage([black, black, *map(in_scene, [faces["rest"]] * 4 + [faces["turn"]] * 6)], 12 / 25)
    animation = DrivenAnimation(posable.Editor(model, 12).session, footage)
    yaws = [cue.angles[0] for cue in animation.cues()]
    assert len(yaws) == 12
    assert yaws[:3] == pytest.approx([0, 0, 0], abs=0.5)
    assert yaws[-1] == pytest.approx(15, abs=4.5)
    assert "not found in 2 of the 12 frames" in animation.warnings[0]


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared folder's London heads")
def test_real_stills_that_jump_far_are_followed_and_given_time(model):
    with zipfile.ZipFile(SHARED / "data/heads-256.zip") as heads:
        person = min(name for name in heads.namelist() if name.startswith("neutral_front/0")).partition("/")[2]
        views = "neutral_front", "neutral_left_3quarter", "neutral_right_3quarter"
        stills = [Image.open(io.BytesIO(heads.read(f"{view}/{person}"))) for view in views]
    animation = DrivenAnimation(posable.Editor(model).session, open_footage(stills))
    yaws = np.array([cue.angles[0] for cue in animation.cues()])
    assert len(yaws) == animation.count == 3 + 2 * 15
    assert yaws.min() < -22
    assert yaws.max() > 22
