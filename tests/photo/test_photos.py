import gc
import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from foreign import checkpoint, load_quietly, loaded_reshaped
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import CAT_BOX, difference, draw_picture, locate_patch, tiny_model

import posable
from posable.photo.finding import find_subjects
from posable.photo.source import open_photo
from posable.subject.frame import Frame, checked_frame

TINY = tiny_model()
EYE = np.array([420, 190])
pytestmark = pytest.mark.filterwarnings("ignore::posable.PoorFitWarning")


@pytest.fixture(scope="module")
def fitted(cats, photo):
    return posable.Editor(cats, photo=photo)


@pytest.fixture
def editor(cats, fitted):
    return posable.Editor.resume(cats, fitted.session.snapshot())


def grain(image, point):
    x, y = np.round(point).astype(int)
    return np.abs(cv2.Laplacian(np.asarray(image.convert("L"), float), cv2.CV_64F))[
        y - 30 : y + 30, x - 30 : x + 30
    ].mean()


def seen(editor):
    return Image.fromarray(editor.session.viewport.crop.cut(np.asarray(editor.image), (128, 128)))


def changed(before, after):
    return (np.asarray(before) != np.asarray(after)).any(2)


def test_it_finds_the_cat_and_with_no_edit_is_the_photo(editor, photo):
    assert editor.crop.centre == pytest.approx(Frame(*CAT_BOX).centre, abs=15)
    assert 256 <= editor.crop.extent[0] < 320  # it leaves some room
    assert editor.image == posable.read_image(photo)
    wanted, average = seen(editor), posable.Editor(editor.model, truncation=0)
    assert difference(editor.reconstruction, wanted) < 0.7 * difference(average.image, wanted)
    assert not editor.can_undo
    assert not editor.session.edit.inversion.is_poor


@pytest.mark.parametrize("method", ["auto", "transformer"])
def test_a_drag_lands_keeps_the_grain_and_leaves_the_far_parts_alone(editor, method):
    before, target = editor.image, np.add(EYE, (14, 6))
    result = editor.drag([(EYE, target)], pins=[(20, 400)], method=method)
    assert np.linalg.norm(locate_patch(before, editor.image, EYE) - target) < 4
    assert np.linalg.norm(result.points[0] - target) == pytest.approx(result.error, abs=1e-3)
    assert grain(editor.image, target) > 0.75 * grain(before, EYE)
    assert not changed(before, editor.image)[:, :200].any()
    editor.undo()
    assert editor.image == before


def test_the_transformer_is_given_the_average_latent(editor, cats):
    given = []
    with cats.transformer.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])):
        editor.drag([(EYE, np.add(EYE, (3, 0)))], method="transformer")
    torch.testing.assert_close(given, [cats.generator.geometry_rows(cats.generator.mean_latent())])


def test_looks_and_sliders_show_and_leave_no_seam(editor):
    before = editor.image
    editor.new_look(seed=2)
    gap = np.abs(np.asarray(editor.image, float) - np.asarray(before)).mean(2)
    left, top, right, bottom = np.add(CAT_BOX, (-5, -5, 5, 5))
    assert gap[top:bottom, left:right].mean() > 8
    assert max(gap[top : top + 2].max(), gap[:, left : left + 2].max(), gap[bottom:].max(), gap[:, right:].max()) <= 2
    editor.undo()
    editor.set_slider(editor.sliders[0].name, editor.slider_values[editor.sliders[0].name] + 2)
    assert difference(editor.image.crop(editor.crop), before.crop(editor.crop)) > 5


def test_nothing_changes_outside_a_mask_even_over_an_earlier_drag(editor):
    editor.drag([(EYE, np.add(EYE, (8, 0)))])
    before, editor.mask = editor.image, (300, 120, 470, 260)
    editor.drag([((425, 190), (425, 200))])
    editor.new_look(seed=5)
    rows, columns = np.nonzero(changed(before, editor.image))
    assert 300 <= columns.min() < columns.max() < 470
    assert 120 <= rows.min() < rows.max() < 260


def test_tuning_fits_better_and_touches_only_its_own_copy(cats, photo, fitted):
    weights = {name: value.clone() for name, value in cats.generator.state_dict().items()}
    editor, stages = posable.Editor(cats), {}
    fitting = editor.begin_photo(photo, fitted.crop, tune=True)
    while not fitting.ended:
        fitting.step()
        if fitting.progress == 1:
            stages[fitting.stage] = difference(editor.reconstruction, seen(editor))
    assert stages["encoder"] > stages["latent"] > 1.5 * stages["tuning"]
    torch.testing.assert_close(cats.generator.state_dict(), weights, atol=0, rtol=0)
    editor.undo()
    assert editor.image == posable.Editor(cats).image


def test_stopping_keeps_the_last_finished_stage(cats, photo):
    editor = posable.Editor(cats)
    editor.begin_photo(photo)
    editor.commit()
    assert (editor.crop, editor.can_undo) == (None, False)
    fitting = editor.begin_photo(photo, CAT_BOX)
    for _ in range(3):
        fitting.step()
    editor.commit()
    assert fitting.ended
    assert (editor.session.edit.inversion.stage, editor.history[-1]) == ("encoder", "Photo")


def test_without_an_encoder_the_fit_is_still_near(cats, photo):
    editor = posable.Editor(replace(cats, encoder=None), photo=photo, crop=CAT_BOX)
    assert difference(editor.reconstruction, editor.image.crop(CAT_BOX).resize((128, 128))) < 22


@pytest.mark.parametrize(
    "build",
    [
        lambda: load_quietly(checkpoint("nvidia-sg2-ada-grey")),
        lambda: load_quietly(checkpoint("restyle-e4e")),
        lambda: loaded_reshaped("nvidia-sg2-state-dict", 2, 4),
    ],
)
def test_grey_wide_and_published_models_take_photos(build):
    model, picture = build(), draw_picture(0, (90, 70))
    with torch.inference_mode():
        editor = posable.Editor(model, photo=picture)
        assert editor.image == picture
        editor.drag([(editor.crop.centre, editor.crop.centre + 2)])
        editor.new_look(1)
    assert editor.crop.extent[0] / editor.crop.extent[1] == pytest.approx(model.size[0] / model.size[1])
    assert (editor.image.size, editor.image.mode) == ((90, 70), "RGB")
    assert editor.image != picture


@pytest.mark.filterwarnings("default::posable.PoorFitWarning")
def test_a_photo_of_something_else_is_called_a_poor_fit(cats):
    tiles = np.kron(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8), np.ones((20, 20, 1), np.uint8))
    with pytest.warns(posable.PoorFitWarning, match="crop"):
        posable.Editor(cats, photo=Image.fromarray(tiles))


def test_a_blank_picture_and_the_sky_are_poor_from_the_first_stage_and_a_dark_cat_is_not(cats):
    sky = np.linspace((70, 130, 220), (180, 210, 240), 128)[:, None].repeat(128, axis=1).astype(np.uint8)
    dark_cat = posable.Editor(cats, seed=11).image.point(lambda level: level // 4)
    verdicts = []
    for picture in (Image.new("RGB", (128, 128), "white"), Image.fromarray(sky), dark_cat):
        fitting = posable.Editor(cats).begin_photo(picture, (0, 0, 128, 128))
        fitting.step()
        verdicts.append((fitting.stage, fitting.is_poor))
    assert verdicts == [("encoder", True), ("encoder", True), ("encoder", False)]


def test_bad_input_is_named_and_keeps_the_edit(editor, tmp_path):
    editor.new_pose(1)
    before = editor.image
    (tmp_path / "notes.jpg").write_text("no picture")
    Image.new("1", (9000, 8000)).save(tmp_path / "huge.png")
    for mistake, cause in (
        (lambda: editor.open_photo(tmp_path / "notes.jpg"), "not a picture"),
        (lambda: editor.open_photo(tmp_path / "huge.png"), "64 megapixels"),
        (lambda: editor.open_photo(Image.new("RGB", (4, 400))), "sides run from 16"),
        (lambda: editor.open_photo(np.zeros((40, 40, 3))), "path or a PIL image"),
        (lambda: setattr(editor, "crop", (600, 400, 900, 700)), "must lie on the photo"),
        (lambda: setattr(editor, "crop", (0, 0, float("nan"), 9)), "at least 16 px"),
        (lambda: setattr(editor, "mask", (0, 0, 100, 100)), "outside the crop"),
        (lambda: editor.drag([((20, 400), (30, 400))]), "The point is outside the crop, which"),
        (lambda: editor.drag([((20.2, 400), (30, 400)), ((450, 180), (455, 180))]), r"point \(20, 400\) is outside"),
    ):
        with pytest.raises(posable.PosableError, match=cause):
            mistake()
    assert (editor.image, len(editor.history)) == (before, 2)


def test_a_turned_photo_is_upright_by_path_and_as_an_image(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    draw_picture(0, (60, 40)).save(tmp_path / "phone.jpg", exif=exif)
    for source in (tmp_path / "phone.jpg", Image.open(tmp_path / "phone.jpg")):
        editor = posable.Editor(tiny_model(), photo=source, crop=(0, 0, 40, 40))
        assert np.array_equal(editor.image, ImageOps.exif_transpose(Image.open(tmp_path / "phone.jpg")))
        with pytest.raises(posable.PosableError, match="original"):
            editor.save(tmp_path / "phone.jpg")


def test_exports_hold_no_location_and_spare_the_original(editor, photo, tmp_path):
    assert Image.open(photo).getexif()
    for name in ("a.png", "a.jpg", "a.png"):
        editor.save(tmp_path / name)
        assert not Image.open(tmp_path / name).getexif()
    assert np.array_equal(Image.open(tmp_path / "a.png"), editor.image)
    (moved := tmp_path / "renamed.jpg").write_bytes(photo.read_bytes())
    for save in (editor.save, editor.save_session):
        with pytest.raises(posable.PosableError, match="original"):
            save(moved)
    assert moved.read_bytes() == photo.read_bytes()
    editor.save(moved, overwrite=True)
    assert not Image.open(moved).getexif()


def test_a_pose_or_a_look_can_come_from_a_photo(cats, photo):
    editor, source = posable.Editor(cats, seed=3), posable.Editor(cats, seed=11).image
    geometry, before, distance = cats.generator.columns_of("geometry"), editor.latent, difference(editor.image, source)
    editor.new_look(photo=photo)
    assert torch.equal(editor.latent[:, geometry], before[:, geometry])
    assert editor.size == cats.size
    assert difference(editor.image, source) < 0.8 * distance


@given(st.integers(16, 2600), st.integers(16, 1300))
@settings(max_examples=12)
def test_an_automatic_crop_has_the_models_shape_and_is_one_that_a_user_could_give(width, height):
    frame = find_subjects(TINY.generator, open_photo(draw_picture(0, (width, height))), guess=True)[0].crop.frame
    assert checked_frame(frame, (width, height), TINY.size) == pytest.approx(frame)


def test_a_photo_that_was_only_read_or_borrowed_from_is_spared_too(tmp_path):
    draw_picture(0).save(path := tmp_path / "mine.png")
    lender = posable.Editor(TINY)
    lender.new_look(photo=path)
    for editor in (lender, posable.Editor(TINY, photo=posable.read_image(path))):
        with pytest.raises(posable.PosableError, match="original"):
            editor.save(path)


def test_a_model_is_freed_after_its_photos():
    model = tiny_model()
    posable.Editor(model, photo=draw_picture(0)).new_look()
    generator = weakref.ref(model.generator)
    del model
    gc.collect()
    assert generator() is None
