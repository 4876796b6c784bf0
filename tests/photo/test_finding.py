"""Finding every subject of a model in a photo."""

import json

import numpy as np
import pytest
from foreign import mobilestylegan_wheel
from PIL import Image
from support import SHARED, needs_shared

import posable
from posable.photo.finding import POOR_MISMATCH, find_subject_at, find_subjects, mismatch
from posable.photo.source import open_photo
from posable.subject.alignment import move_between
from posable.subject.crop import Crop
from posable.subject.frame import Frame


@pytest.fixture(scope="module")
def head(cats):
    return cats.generator, posable.Editor(cats, seed=11).image


def square(x, y, side, angle=0):
    return Crop(Frame.around(np.array([x, y]), np.array([side, side])), angle)


def scene(picture, size, *crops):
    """Return a photo of coloured blotches, with the picture in each crop."""
    canvas = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)).resize(size)
    for frame, angle in crops:
        side = round(frame.extent.max())
        turned = picture.convert("RGBA").resize((side, side)).rotate(angle, Image.Resampling.BICUBIC, expand=True)
        canvas.paste(turned, (frame.centre - np.divide(turned.size, 2)).round().astype(int).tolist(), turned)
    return open_photo(canvas)


def assert_near(found, truth):
    assert (np.abs(move_between(truth, found.crop)) < (0.1, 0.1, 0.2, np.radians(12))).all(), found


def test_every_subject_is_found_at_its_own_angle_and_the_largest_comes_first(head):
    generator, picture = head
    truths = [square(130, 130, 170, 45), square(340, 110, 130, -100), square(280, 260, 100, 170), square(70, 280, 70)]
    found = find_subjects(generator, scene(picture, (440, 330), *truths))
    assert len(found) == len(truths)
    for each, truth in zip(found, truths, strict=True):
        assert_near(each, truth)


def test_a_photo_without_a_subject_has_only_a_guess_that_is_called_poor(head):
    generator, picture = head
    photo = scene(picture, (200, 150))
    assert find_subjects(generator, photo) == []
    assert find_subject_at(generator, photo, (100, 70)) is None
    (guess,) = find_subjects(generator, photo, guess=True)
    assert mismatch(generator, photo, guess.crop) > POOR_MISMATCH


def test_a_framed_photo_is_taken_whole_unless_it_lies_on_its_side(head):
    generator, picture = head
    (found,) = find_subjects(generator, photo := open_photo(picture))
    assert found.crop == Crop(Frame(0, 0, *picture.size))
    assert abs(mismatch(generator, photo, found.crop)) < POOR_MISMATCH
    assert find_subjects(generator, open_photo(picture.rotate(90)))[0].crop.angle == pytest.approx(90, abs=12)


def test_a_point_leads_to_a_subject_that_is_tiny_in_its_photo(head):
    generator, picture = head
    truth = square(1900, 400, 64, -30)
    photo = scene(picture, (2400, 1600), truth)
    assert_near(find_subject_at(generator, photo, (1890, 410)), truth)


@needs_shared
def test_real_cats_are_found_in_snapshots_and_with_a_tilt_and_people_are_not():
    generator = posable.load().generator
    upright, tilted, two = (
        find_subjects(generator, open_photo(SHARED / f"reported/{name}.jpg"))
        for name in ("tilt-0", "tilt-45", "two-cats")
    )
    assert [len(upright), len(tilted), len(two)] == [1, 1, 2]
    assert tilted[0].crop.angle - upright[0].crop.angle == pytest.approx(45, abs=4)
    for name, nose in (("15", (395, 280)), ("16", (422, 125))):
        (found,) = find_subjects(generator, open_photo(SHARED / f"data/snapshots/cats/{name}.jpg"))
        assert found.crop.normalised(np.array(nose)) == pytest.approx((0.5, 0.6), abs=0.2)
    for name in ("portraits/001.jpg", "portraits/061.jpg", "snapshots/people/9378.jpg"):
        assert find_subjects(generator, open_photo(SHARED / "data" / name)) == []


@needs_shared
def test_real_faces_are_found_when_small_tilted_or_partly_hidden():
    generator = posable.load(mobilestylegan_wheel()).generator
    folder = SHARED / "data/snapshots/people"
    labels = json.loads((folder / "faces.json").read_text())
    for name in ("536.jpg", "547336.jpg", "1296.jpg"):
        found = find_subjects(generator, open_photo(folder / name))
        assert len(found) == len(labels[name]["faces"])
        for box in labels[name]["faces"]:
            assert max(Frame(*box).overlap(each.crop.frame) for each in found) > 0.5
