"""Thin subjects before a plain backdrop."""

import cv2
import numpy as np
from PIL import Image
from support import tiny_model

from posable.photo import subject_probe
from posable.photo.backdrops import without_backdrop
from posable.photo.segmentation import find_subject
from posable.photo.source import open_photo
from posable.subject.frame import Frame


def fork(seed, side):
    """Return a picture of a fork before a wall that darkens outwards, and the fork's mask."""
    random = np.random.default_rng(seed)
    mask = np.zeros((96, 96), np.uint8)
    left = random.integers(24, 32)
    mask[56:, left : left + 40] = 1
    for start in (left, left + 16, left + 32):
        mask[random.integers(14, 26) :, start : start + 8] = 1
    wall = 225 - np.hypot(*np.indices(mask.shape) - 48)[..., None] * np.ones(3)
    skin = np.add((170, 120, 80), random.uniform(-20, 20) + random.normal(0, 4, (96, 96, 1)))
    picture = np.where(mask[..., None], skin, wall).astype(np.uint8)
    return cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA), mask > 0


def test_the_wall_between_prongs_is_not_subject(tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_CACHE", str(tmp_path))
    monkeypatch.setattr(subject_probe, "typical_pictures", lambda *_: [fork(seed, 64)[0] for seed in range(12)])
    picture, truth = fork(99, 96)
    generator = tiny_model(levels=5).generator
    subject = find_subject(generator, open_photo(Image.fromarray(picture)), Frame(0, 0, 96, 96))
    found = subject.values > 127
    assert (found & truth).sum() / (found | truth).sum() > 0.9


def test_a_subject_of_the_backdrops_own_colour_is_kept():
    logits = np.pad(np.full((40, 40), 4, np.float32), 28, constant_values=-4)
    assert np.array_equal(without_backdrop(np.full((96, 96, 3), 200, np.uint8), logits) > 0, logits > 0)


def test_cats_have_no_backdrop(cats):
    assert not subject_probe.probe_for(cats.generator).has_backdrop
