"""Photos with several subjects, or with a tilted one, on the default model."""

import numpy as np
import pytest
from PIL import Image
from support import SHARED, difference, locate_patch, needs_shared

import posable
from posable.web.controller import EditorController
from posable.web.protocol.commands import Paint

LEFT, RIGHT = np.array([110, 130]), np.array([350, 120])
TILT = 35


@pytest.fixture(scope="module")
def model():
    return posable.load()


@pytest.fixture(scope="module")
def opened(model):
    """An editor on two cats, with the smaller and tilted one selected last."""
    scene = Image.new("RGB", (480, 250), (150, 140, 120))
    for seed, centre, side, angle in ((3, LEFT, 190, 0), (11, RIGHT, 150, TILT)):
        cat = posable.Editor(model, seed=seed).image.resize((side, side)).convert("RGBA")
        cat = cat.rotate(angle, Image.BICUBIC, expand=True)
        scene.paste(cat, tuple(centre - cat.width // 2), cat)
    editor = posable.Editor(model, photo=scene)
    assert [each.is_selected for each in editor.subjects] == [True, False]
    editor.select(tuple(RIGHT))
    assert editor.image == scene
    return editor


@pytest.fixture
def editor(model, opened):
    return posable.Editor.resume(model, opened.session.snapshot())


def halves(image):
    return np.asarray(image)[:, :235], np.asarray(image)[:, 235:]


def test_each_is_found_at_its_angle_and_reconstructed_upright(editor, model):
    left, right = editor.subjects
    assert (left.is_selected, right.is_selected) == (False, True)
    assert (left.angle, right.angle) == pytest.approx((0, TILT), abs=8)
    assert right.crop.centre == pytest.approx(RIGHT, abs=12)
    upright = posable.Editor(model, seed=11).image
    assert difference(editor.reconstruction, upright) < 0.7 * difference(editor.reconstruction, upright.rotate(TILT))


def test_a_drag_on_either_lands_and_the_other_keeps_its_edit_also_in_files(editor, model, tmp_path):
    photo = editor.image
    editor.drag([(RIGHT, RIGHT + np.array([7, 0]))])
    first = editor.image
    assert locate_patch(photo, first, RIGHT) == pytest.approx(RIGHT + np.array([7, 0]), abs=2.5)
    assert np.array_equal(halves(first)[0], halves(photo)[0])
    editor.drag([(LEFT, LEFT + np.array([0, 12]))])
    assert locate_patch(photo, editor.image, LEFT) == pytest.approx(LEFT + np.array([0, 12]), abs=2.5)
    assert np.array_equal(halves(editor.image)[1], halves(first)[1])
    assert editor.history[-3:] == ["Drag", "Select", "Drag"]

    editor.save(tmp_path / "both.png")
    editor.save_session(tmp_path / "both.posable")
    again = posable.Editor.resume(model, tmp_path / "both.posable")
    assert np.array_equal(Image.open(tmp_path / "both.png"), editor.image)
    assert (again.image, again.subjects) == (editor.image, editor.subjects)
    again.undo()
    assert again.image == first


def test_a_point_on_no_subject_is_refused(editor, model):
    with pytest.raises(posable.PosableError, match=r"No subject was found at \(470, 245\)"):
        editor.select((470, 245))
    with pytest.raises(posable.PosableError, match="Only a photo"):
        posable.Editor(model).select((1, 1))
    with pytest.raises(posable.PosableError, match="angle runs from -180"):
        editor.open_photo(editor.image, (0, 0, 99, 99), angle=float("nan"))
    assert editor.history == ["Photo", "Select"]


def test_a_latent_poses_the_photos_subject_and_keeps_the_photo(editor):
    editor.rotate(roll=8)
    posed, latent = editor.image, editor.latent
    editor.undo()
    photo = editor.image
    editor.open_latent(latent)
    assert difference(editor.image, posed) < 0.5 * difference(photo, posed)


@pytest.mark.filterwarnings("error")
def test_a_slider_that_would_melt_the_head_stops_short_and_says_so(editor):
    start = editor.slider_values[name := next(each.name for each in editor.sliders if each.title == "Lean in")]
    editor.set_slider(name, start + 0.5)
    images = []
    for value in (4, 6):
        with pytest.warns(posable.OmissionWarning, match="stopped short"):
            editor.set_slider(name, start - value * np.sign(start))
        images.append(editor.image)
    assert difference(*images) < 0.1


@needs_shared
def test_a_real_cat_turns_before_a_background_that_stays_and_a_click_takes_a_part_away(model, monkeypatch):
    monkeypatch.delenv("POSABLE_NO_SAM")
    editor = posable.Editor(model, photo=SHARED / "data/snapshots/cats/03.jpg")
    photo, nose = editor.image, np.array([262, 283])
    background = np.asarray(editor.subject) == 0
    editor.rotate(yaw=10)
    assert locate_patch(photo, editor.image, nose)[0] > nose[0] + 6
    background &= np.asarray(editor.subject) == 0
    assert (np.asarray(photo) != np.asarray(editor.image)).any(2)[background].mean() < 0.02
    editor.undo()
    with pytest.warns(posable.OmissionWarning, match="busy background"):
        editor.rotate(roll=20)
    assert editor.display.renderer.flaw(editor.display.renderer.cleanly_moved(editor.session.edit)) is None
    editor.undo()
    hose = 470, 300
    assert editor.subject.getpixel(hose) == 0
    EditorController(editor).handle(Paint(type="paint", on="subject", points=[hose, hose], radius=1e-4))  # a click
    assert np.count_nonzero(background & (np.asarray(editor.subject) > 127)) > 200
    editor.pick_subject(hose, erase=True)
    assert editor.subject.getpixel(hose) < 128 < editor.subject.getpixel((262, 283))
