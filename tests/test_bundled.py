"""Checks the default bundled model, whose poses also draw. Most other tests use the quicker cats@1."""

import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, locate_patch

import posable
from posable.core.pictures import to_images

NOSE = (128, 176)
EYES = (96, 136), (160, 136)


@pytest.fixture(scope="module")
def model():
    return posable.load()


def frontal(model, seed):
    editor = posable.Editor(model, seed=seed)
    for name in ("geometry 0", "geometry 1"):
        editor.set_slider(name, 0)
    return editor


def parallax(before, after):
    """Return how much further to the right the nose has gone than the eyes, in pixels. A shift would leave it at 0."""
    nose, *eyes = (locate_patch(before, after, point)[0] - point[0] for point in (NOSE, *EYES))
    return nose - np.mean(eyes)


def test_the_default_is_the_newest_cats_with_all_their_parts(model):
    assert model.source == posable.load("cats@2").source
    assert (model.size, model.card.license[:8]) == ((256, 256), "CC BY-NC")
    assert None not in (model.transformer, model.encoder)
    assert model.source.stat().st_size < 25e6


@pytest.mark.parametrize(("seed", "move"), [(1, 16), (2, -16), (3, 16)])
def test_a_nose_that_is_dragged_sideways_turns_the_head(model, seed, move):
    editor = frontal(model, seed)
    before = editor.image
    target = NOSE[0] + move, NOSE[1]
    editor.drag([(NOSE, target)])
    assert locate_patch(before, editor.image, NOSE) == pytest.approx(target, abs=4)
    assert parallax(before, editor.image) * np.sign(move) > 2
    assert editor.angles.yaw * np.sign(move) > 7


def test_drags_and_rotations_never_turn_a_head_beyond_the_models_range(model):
    dragged, rotated = frontal(model, 1), frontal(model, 1)
    for x in (128, 148, 168):
        dragged.drag([((x, 176), (x + 25, 176))])
    with pytest.warns(posable.OmissionWarning, match="1[0-9] of 90 degrees of yaw") as warned:
        most = rotated.rotate(yaw=90).yaw
    assert warned[0].filename == __file__
    assert rotated.rotate(pitch=-90).pitch > -1  # nothing is left for a nod
    assert 10 < most < 30
    assert dragged.angles.yaw == pytest.approx(rotated.angles.yaw, abs=1)


@pytest.mark.filterwarnings("error::posable.OmissionWarning")
def test_a_rotation_turns_and_tilts_the_head_in_its_latent(model):
    editor = frontal(model, 2)
    before = editor.image
    assert editor.rotate(yaw=-10).yaw == pytest.approx(-10, abs=0.1)
    assert parallax(before, editor.image) < -2
    editor.undo()
    assert editor.rotate(roll=10).roll == pytest.approx(10, abs=0.5)
    across, down = np.subtract(*(locate_patch(before, editor.image, eye) for eye in EYES[::-1]))
    assert np.degrees(np.arctan2(-down, across)) == pytest.approx(10, abs=2.5)
    assert editor.image == to_images(model.synthesize(editor.latent))[0]
    assert editor.history[-1] == "Rotate"


def test_a_model_that_cannot_turn_says_so_and_still_tilts(cats):
    editor = posable.Editor(cats)
    with pytest.raises(posable.PosableError, match="not learned to turn"):
        editor.rotate(yaw=10)
    with pytest.raises(posable.PosableError, match="roll runs from"):
        editor.rotate(roll=float("nan"))
    assert not editor.can_undo
    assert editor.rotate(roll=-8) == pytest.approx((0, 0, -8), abs=0.5)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_raised_head_does_not_smear_the_chest(model, seed):
    def detail_down(image):
        return np.abs(np.diff(np.asarray(image, float)[-14:, 60:196], axis=0)).mean()

    editor = frontal(model, seed)
    before = editor.image
    editor.drag([(NOSE, (NOSE[0], NOSE[1] - 22))])
    assert locate_patch(before, editor.image, NOSE)[1] < NOSE[1] - 15
    assert detail_down(editor.image) > 0.6 * detail_down(before)


def test_a_lid_narrows_the_eye_and_not_the_skull(model):
    def irises(image):
        _, green, blue = np.asarray(image, int)[115:160].transpose(2, 0, 1)
        return np.array([(green - blue > 60)[:, x - 20 : x + 20].sum() for x, _ in EYES])

    editor = frontal(model, 1)  # a white face with yellow eyes
    before = editor.image
    editor.drag([((92, 124), (92, 131))])
    narrowed, other = irises(editor.image) / irises(before)
    assert narrowed < 0.85 * min(other, 1)
    for point in ((128, 60), (190, 50)):
        assert locate_patch(before, editor.image, point) == pytest.approx(point, abs=2)


def test_a_turn_leaves_no_stain_on_a_photos_body(model):
    pixels = np.array(frontal(model, 1).image)
    pixels[205:] = 235
    editor = posable.Editor(model, photo=Image.fromarray(pixels), crop=(0, 0, 256, 256))
    editor.drag([(NOSE, (NOSE[0] - 24, NOSE[1]))])
    assert np.abs(np.asarray(editor.image, int)[230:] - 235).max() < 8


def test_a_session_of_the_first_cats_opens_on_them(model):
    editor = posable.Editor.resume(None, REPOSITORY / "tests/stored/bundled-session-v1/session.posable")
    assert editor.model.source == posable.load("cats@1").source != model.source
