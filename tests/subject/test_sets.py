import numpy as np
import pytest
import torch
from foreign import mobilestylegan_wheel
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import posable
from posable.core.pictures import to_images
from posable.data.sources import open_source
from posable.data.survey import Crop, fit_picture
from posable.perception.resnet import search_features
from posable.subject.frame import Frame
from posable.subject.sets import crops
from posable.subject.sets.common import SCALES, common_subject
from posable.subject.sets.crops import small_subject_warning, subject_coverage
from posable.subject.sets.squares import hottest_square


@pytest.fixture(scope="module")
def network():
    return search_features(torch.device("cpu"))


@pytest.fixture(scope="module")
def faces():
    cats = posable.load("cats@1", device="cpu", precision="float32")
    return to_images(cats.generate(cats.z_for(range(10)), truncation=0.7))


def blotches(seed, size, count=6):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (count, count, 3), np.uint8)).resize(size)


def placed(face, background, seed, sides):
    """Return a copy of the background with the face somewhere in it, and the face's square."""
    random = np.random.default_rng(seed)
    side = int(random.integers(*sides))
    left, top = (int(random.integers(room - side)) for room in background.size)
    scene = background.copy()
    scene.paste(face.resize((side, side)), (left, top))
    return np.asarray(scene), Frame(left, top, left + side, top + side)


def coverage_of(images, network, fit="crop"):
    return subject_coverage([*map(np.asarray, images)], network, fit)


def test_a_subject_is_learned_among_changing_surroundings_and_found_in_new_pictures(faces, network):
    surroundings = [blotches(seed, (240, 200), (1, 8, 30)[seed % 3]) for seed in range(len(faces))]
    cases = [placed(face, surroundings[seed], seed, (90, 130)) for seed, face in enumerate(faces)]
    subject = common_subject([scene for scene, _ in cases[:7]], network, SCALES[:4])
    assert small_subject_warning(subject.coverage)
    locate = subject.make_locator()
    assert np.mean([locate(scene).overlap(truth) >= 0.7 for scene, truth in cases]) >= 0.8


def test_a_search_that_is_late_does_less_work_and_still_crops_every_picture(faces, network, tmp_path, monkeypatch):
    scenes = [placed(face, blotches(seed, (160, 140)), seed, (50, 60))[0] for seed, face in enumerate(faces[:6])]
    for number, scene in enumerate(scenes):
        Image.fromarray(scene).save(tmp_path / f"{number}.png")
    pixels = []

    def counting(pictures):
        pixels[-1] += pictures.numel()
        return network(pictures)

    counting.device = network.device
    pixels.append(0)
    subject = common_subject(scenes, counting, SCALES[:4])
    locate = subject.make_locator()
    monkeypatch.setattr(crops, "common_subject", lambda *_: subject._replace(make_locator=lambda: locate))
    monkeypatch.setattr(crops, "_PACED_EVERY", 1)
    for is_late in (lambda _: False, lambda _: True):
        pixels.append(0)
        assert len(crops.find_crops(open_source(tmp_path), counting, is_late=is_late)) == 6
    assert pixels[2] < 0.8 * pixels[1]


def test_a_subject_that_roams_before_a_fixed_camera_is_followed(faces):
    room = blotches(0, (320, 240))
    cases = [placed(face, room, seed, (60, 80)) for seed, face in enumerate(faces)]
    locate = common_subject([scene for scene, _ in cases], network=None).make_locator()
    assert np.mean([locate(scene).overlap(truth) >= 0.65 for scene, truth in cases]) >= 0.8


def test_framed_pictures_draw_no_warning_unless_padding_shrinks_them(faces, network):
    assert small_subject_warning(coverage_of(faces[:6], network)) is None
    wide = [Image.new("RGB", (256, 128)) for _ in faces]
    for picture, face in zip(wide, faces, strict=True):
        picture.paste(face, (64, 0))
    assert small_subject_warning(coverage_of(wide, network)) is None
    assert "The subject is small" in small_subject_warning(coverage_of(wide, network, "pad"))


def test_aligned_faces_are_not_small_though_only_their_middles_agree(network):
    model = posable.load(mobilestylegan_wheel())
    z = model.z_for([1359, 6341, 6916, 7311, 6349, 6107, 1273, 6544])
    portraits = [each.resize((128, 128), Image.Resampling.LANCZOS) for each in to_images(model.generate(z, 1))]
    assert coverage_of(portraits, network) == 1


def test_unrelated_or_blank_pictures_have_no_small_subject(network):
    assert common_subject([np.asarray(blotches(seed, (128, 128))) for seed in range(6)], network, SCALES[:3]) is None
    assert small_subject_warning(coverage_of([Image.new("RGB", (128, 128))] * 3, network)) is None


def test_the_hottest_square_is_that_around_the_heat():
    heat = np.zeros((20, 30))
    heat[4:10, 20:26] = 1
    assert hottest_square(heat, 0.5) == (23, 7, 6)


@given(st.integers(1, 200), st.integers(1, 200), st.tuples(*[st.floats(0.001, 1)] * 3))
def test_any_crop_lies_inside_any_picture(width, height, fractions):
    square = fit_picture(Image.new("RGB", (width, height), "red"), (8, 8), Crop(*fractions))
    assert square.getcolors() == [(64, (255, 0, 0))]
