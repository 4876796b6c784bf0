"""Several subjects in one photo, and turning a crop, in a real browser."""

import numpy as np
import pytest
from browsing import Tab
from editor_client import serving_here
from PIL import Image
from playwright.sync_api import expect

import posable
from posable.core.pictures import encoded
from posable.photo import inversion

LEFT, RIGHT = np.array([0.25, 0.55]), np.array([0.76, 0.5])


@pytest.fixture
def tab(context, cats, tmp_path, monkeypatch):
    monkeypatch.setattr(inversion, "_STEPS", 3)
    scene = Image.new("RGB", (400, 200), (150, 140, 120))
    scene.paste(posable.Editor(cats, seed=3).image.resize((160, 160)), (20, 25))
    scene.paste(posable.Editor(cats, seed=11).image.resize((128, 128)), (240, 36))
    with serving_here(tmp_path, cats) as address:
        tab = Tab(context, address)
        tab.hand_over("drop", "cats.png", encoded(scene, "PNG"))
        tab.settle()
        yield tab


def changed_halves(before, after):
    changed = (np.asarray(before) != np.asarray(after)).any(2)
    return [bool(half.any()) for half in np.array_split(changed, [220], axis=1)]


def test_a_press_on_another_subject_fits_it_and_both_keep_their_edits_and_the_knob_turns_a_crop(tab, cats):
    expect(tab.page.locator("#other_frames rect")).to_have_count(1)
    photo = tab.picture()
    tab.stroke(LEFT, LEFT + np.array([0.02, 0]))
    first = tab.picture()
    assert changed_halves(photo, first) == [True, False]
    tab.stroke(RIGHT, RIGHT + np.array([0.02, 0]))
    assert (tab.picture(), tab.steps()[-1]) == (first, "Select")
    tab.stroke(RIGHT, RIGHT + np.array([0.02, 0]))
    assert changed_halves(first, tab.picture()) == [False, True]

    tab.press("Crop")
    box = tab.page.locator("#handles > *").last.bounding_box()
    frame = tab.page.locator("#frame rect").bounding_box()
    tab.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    tab.page.mouse.down()
    tab.page.mouse.move(frame["x"] + frame["width"] / 2 - 60, frame["y"] + frame["height"] / 2 - 60, steps=4)
    tab.page.mouse.up()
    assert tab.press("Fit this box") == first
    left, right = posable.Editor.resume(cats, tab.download("Save session")).subjects
    assert (left.is_selected, right.is_selected, right.angle) == (False, True, pytest.approx(45, abs=2))
