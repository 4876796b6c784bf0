"""Seeing and correcting a photo's subject, by mouse and by finger, in a real browser."""

import io

import numpy as np
import pytest
from browsing import PHONE, Tab
from editor_client import serving_here
from PIL import Image
from playwright.sync_api import expect
from support import difference

from posable.core.pictures import encoded
from posable.photo import inversion

CHEEK = (0.42, 0.55)
WALL = (0.05, 0.5)


@pytest.fixture
def tab(context, cats, photo, tmp_path, monkeypatch):
    """A tab with a photo of a cat that nearly fills it, in the Subject tool."""
    monkeypatch.setattr(inversion, "_STEPS", 2)
    with serving_here(tmp_path, cats) as address:
        tab = Tab(context, address)
        expect(tab.button("Subject")).to_be_hidden()
        tab.hand_over("drop", "cat.png", encoded(Image.open(photo).crop((290, 20, 626, 356)).reduce(2), "PNG"))
        tab.settle()
        tab.press("Subject")
        yield tab


def around(picture, place):
    x, y = np.multiply(place, picture.size).astype(int).tolist()
    return picture.crop((x - 2, y - 2, x + 2, y + 2))


def shaded(tab):
    """Return whether the screen shows the cheek and the wall as background."""
    picture = tab.picture()
    expect(tab.page.locator("#subject_strokes > *")).to_have_count(1)
    tab.page.locator("#subject_strokes image").evaluate("image => image.decode()")
    shot = tab.page.locator("#stage").screenshot()
    screen = Image.open(io.BytesIO(shot)).convert("RGB").resize(picture.size)
    return [difference(around(screen, place), around(picture, place)) > 20 for place in (CHEEK, WALL)]


@pytest.mark.main_flow
def test_strokes_correct_what_a_new_look_changes_and_can_be_undone(tab):
    page = tab.page
    photo = tab.picture()
    assert shaded(tab) == [False, True]
    expect(tab.button("Find again")).to_be_disabled()
    found = tab.press("New look, same pose")
    assert difference(around(found, CHEEK), around(photo, CHEEK)) > 5
    assert around(found, WALL) == around(photo, WALL)

    page.locator("#subject_brush").select_option(label="Large")
    page.get_by_role("radio", name="Remove").check()
    tab.stroke(np.subtract(CHEEK, (0, 0.05)), np.add(CHEEK, (0, 0.05)))
    assert shaded(tab) == [True, True]
    removed = tab.picture()
    assert difference(around(removed, CHEEK), around(photo, CHEEK)) < 1
    page.get_by_role("radio", name="Add").check()
    tab.stroke(np.subtract(CHEEK, (0, 0.05)), np.add(CHEEK, (0, 0.05)))
    assert shaded(tab) == [False, True]
    assert tab.press("Undo") == removed
    assert tab.press("Find again") == found
    assert shaded(tab) == [False, True]
    assert tab.press("Undo") == removed
    tab.wait_until_kept()
    page.reload()
    assert tab.picture() == removed
    expect(page.locator("#subject_shade")).to_be_hidden()


@pytest.mark.parametrize("device", [PHONE])
def test_a_finger_paints_and_a_pinch_does_not(tab):
    page = tab.page
    page.get_by_role("radio", name="Remove").check()
    x, y = tab.at(*CHEEK)
    tab.touch([(x, y - 20)], [(x, y)], [(x, y + 20)])
    assert (shaded(tab), tab.steps()[2:]) == ([True, True], ["Subject"])
    tab.touch([(x, y)], [(x - 20, y)], *([(x - 20 - gap, y), (x + 20 + gap, y)] for gap in (0, 10)))
    assert tab.steps()[2:] == ["Subject"]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
