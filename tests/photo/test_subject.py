"""The subject's mask, and what it does to looks and drags."""

import json
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from support import difference, draw_picture, locate_patch, tiny_model

import posable
from posable.edit.renderer import Renderer
from posable.photo import inversion
from posable.photo.change import Change
from posable.photo.compositing import composite
from posable.photo.paste_back import PasteBack
from posable.photo.source import Photo
from posable.pose.main_motions import typical_pose
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame

pytestmark = pytest.mark.filterwarnings("ignore::posable.PoorFitWarning")

TINY = tiny_model()
CROP = (60, 40, 252, 232)
NOSE = np.array([156, 160])
HEAD = np.asarray(cv2.ellipse(np.zeros((280, 320), np.uint8), (156, 146), (72, 80), 0, 0, 360, 1, -1), bool)
AWAY = cv2.distanceTransform((~HEAD).astype(np.uint8), cv2.DIST_L2, 5)


@pytest.fixture(scope="module")
def fitted(cats):
    """An editor on a head that was cut out and laid on green stripes, so that its true mask is known."""
    scene = np.where(np.arange(320)[:, None] % 24 < 12, (60, 130, 70), (120, 180, 110)) * np.ones((280, 1, 1))
    cat = Image.new("RGB", (320, 280))
    cat.paste(posable.Editor(cats, seed=11).image.resize((192, 192)), CROP[:2])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inversion, "_STEPS", 6)
        patch.delenv("POSABLE_NO_SAM")
        photo = Image.fromarray(np.where(HEAD[..., None], cat, scene).astype(np.uint8))
        return posable.Editor(cats, photo=photo, crop=CROP)


@pytest.fixture
def editor(cats, fitted):
    return posable.Editor.resume(cats, fitted.session.snapshot())


def gap(before, after):
    return np.abs(np.asarray(after, float) - np.asarray(before)).mean(2)


def hole_in(editor, top, bottom):
    """Return the middle of what is not subject in these rows of the face."""
    row, column = np.argwhere(np.asarray(editor.subject)[top:bottom, 130:195] < 128).mean(0)
    return column + 130.5, row + top + 0.5


def test_the_subject_is_found_and_a_look_changes_it_alone(editor):
    found, before = np.asarray(editor.subject) > 127, editor.image
    assert (found & HEAD).sum() / (found | HEAD).sum() > 0.9
    editor.new_look(2)
    assert gap(before, editor.image)[HEAD].mean() > 12
    assert gap(before, editor.image)[~HEAD].mean() < 0.5
    assert not gap(before, editor.image)[AWAY > 15].any()


def test_a_drag_carries_the_subject_with_its_look_and_bends_only_the_background_near_it(editor):
    editor.new_look(2)
    editor.paint_subject((146, 120, 166, 140), erase=True)
    before = editor.image
    editor.transform((100, 90, 212, 200), move=(8, 0))
    assert locate_patch(before, editor.image, NOSE) == pytest.approx(np.add(NOSE, (8, 0)), abs=3)
    assert not gap(before, editor.image)[AWAY > 45].any()
    assert hole_in(editor, 114, 146) == pytest.approx((164, 130), abs=3)
    editor.paint_subject((150, 170, 170, 190), erase=True)
    assert hole_in(editor, 164, 196) == pytest.approx((160, 180), abs=1)


def test_corrections_act_on_the_look_and_are_undone_and_saved(editor, tmp_path):
    photo = editor.image
    editor.new_look(2)
    look = editor.image
    editor.paint_subject((0, 0, 156, 280), erase=True)
    editor.paint_subject((230, 120, 250, 160))
    corrected = editor.image
    assert not gap(photo, corrected)[:, :150].any()
    assert gap(photo, corrected)[125:155, 235:245].mean() > 5 > gap(photo, look)[125:155, 235:245].mean()
    editor.save_session(tmp_path / "work.posable")
    again = posable.Editor.resume(editor.model, tmp_path / "work.posable")
    assert (again.image, again.subject, again.history[-1]) == (corrected, editor.subject, "Subject")
    again.subject = None
    assert again.image == look
    again.undo()
    assert again.image == corrected
    again.subject = HEAD
    assert np.mean((np.asarray(again.subject) > 127) == HEAD) > 0.995


def test_a_bad_correction_is_refused_and_changes_nothing(editor):
    for mistake, cause in (
        (lambda: posable.Editor(TINY).paint_subject((0, 0, 4, 4)), "Only a photo"),
        (lambda: editor.paint_subject(np.zeros((280, 320))), "empty"),
        (lambda: editor.paint_subject(np.ones((5, 5))), "320 by 280"),
        (lambda: editor.paint_subject((0, 0, 320, 280), erase=True), "no subject"),
    ):
        with pytest.raises(posable.PosableError, match=cause):
            mistake()
    assert editor.history == ["Photo"]


@pytest.mark.parametrize("box", [(0, 0, 1e9, 1), (3, 3, 4, 4), (1, 1, 0, 0)])
def test_a_session_with_a_misplaced_subject_is_called_damaged(editor, tmp_path, box):
    editor.save_session(tmp_path / "good.posable")
    with zipfile.ZipFile(tmp_path / "good.posable") as good, zipfile.ZipFile(tmp_path / "bad.posable", "w") as bad:
        record = json.loads(good.read("session.json"))
        record["inversions"][0]["subject"]["box"] = box
        for name in good.namelist():
            bad.writestr(name, json.dumps(record) if name == "session.json" else good.read(name))
    with pytest.raises(posable.PosableError, match="damaged"):
        posable.Editor.resume(editor.model, tmp_path / "bad.posable")


def test_a_look_grows_smoothly_from_the_photo(editor):
    photo, start = editor.image, editor.session.edit
    editor.new_look(2)
    steps = (replace(start, latent=start.latent.lerp(editor.latent, part)) for part in (0.01, 0.2, 1))
    little, some, whole = (difference(photo, editor.display.renderer.image(step)) for step in steps)
    assert 20 * little < whole
    assert little < some < whole


@pytest.mark.parametrize(("size", "is_blank"), [((16, 16), True), ((400, 17), False), ((17, 90), False)])
def test_odd_photos_have_a_subject_that_takes_a_look_and_reopens(size, is_blank, tmp_path, monkeypatch):
    monkeypatch.setattr(inversion, "_STEPS_WITHOUT_ENCODER", 1)
    photo = Image.new("RGB", size) if is_blank else draw_picture(0, size)
    editor = posable.Editor(TINY, photo=photo)
    editor.new_look(1)
    editor.save_session(tmp_path / "odd.posable")
    assert posable.Editor.resume(TINY, tmp_path / "odd.posable").image == editor.image != photo


@pytest.mark.parametrize("move", [(-9, 0), (9, 0), (0, -9), (0, 9)])
def test_nothing_is_mirrored_or_smeared_in_at_an_edge(move):
    axis = int(move[0] != 0)
    places = np.dstack([np.indices((128, 128))[axis] * 500] * 3).astype(np.uint16)
    crop, generator = Crop(Frame(0, 0, 128, 128)), TINY.generator
    latent = generator.mean_latent()
    fit = inversion.Inversion(Photo((places // 257).astype(np.uint8)), crop, generator, latent, "latent", 0)
    paste_back = PasteBack(fit, None, renderer := Renderer(generator), renderer.picture)
    flow = paste_back.held_at_edges(np.full((256, 256, 2), move, np.float32) / 64)
    change = Change(paste_back.layers, Field(flow, paste_back.layers.moving.box))
    sources = composite(places, crop, change, fast=True)[..., 0] / 500
    line = sources[64] if axis else sources[:, 64]
    line = line if sum(move) < 0 else 127 - line[::-1]
    assert line[64] == pytest.approx(64 - 18, abs=0.5)
    assert np.diff(line[2:]).min() > 0.15


def test_a_borrowed_pose_is_no_wilder_than_the_models_own(cats):
    generator = cats.generator
    geometry, mean = generator.columns_of("geometry"), generator.mean_latent()
    usual = posable.Editor(cats, seed=3).latent
    torch.testing.assert_close(typical_pose(generator, usual), usual)
    wild = mean.lerp(usual, 4)
    tamed = typical_pose(generator, wild)
    assert torch.equal(tamed[:, ~geometry], wild[:, ~geometry])
    assert 1 < (tamed - mean)[:, geometry].norm() / (usual - mean)[:, geometry].norm() < 2
