"""Magnifying and panning, by mouse and by touch, and the page on a phone. In a real Chromium."""

import numpy as np
import pytest
from browsing import PHONE, open_photo
from PIL import Image
from playwright.sync_api import expect
from support import difference

from posable.core.pictures import encoded


def zoom_of(tab):
    return tab.page.locator("#picture").bounding_box()["width"] / tab.page.locator("#stage").bounding_box()["width"]


@pytest.mark.main_flow
def test_the_wheel_never_edits_by_itself_and_scrolls_a_narrow_window(tiny_tab):
    tab = tiny_tab
    page = tab.page
    tab.press("New picture")
    before = tab.press("Undo")
    place = tab.at(0.25, 0.75)
    page.mouse.move(*place)
    page.mouse.wheel(0, -400)
    expect(page.locator("#view_whole")).to_be_visible()
    assert zoom_of(tab) > 2
    assert tab.at(0.25, 0.75) == pytest.approx(place, abs=2)
    page.mouse.down(button="middle")
    page.mouse.move(place[0] + 40, place[1] - 30)
    page.mouse.up(button="middle")
    assert tab.at(0.25, 0.75) == pytest.approx(np.add(place, (40, -30)), abs=2)
    page.mouse.click(*tab.at(0.25, 0.75))
    assert float(page.locator("#pins circle").get_attribute("cx")) == pytest.approx(0.25 * before.width, abs=0.1)
    page.locator("#view_whole").click()
    assert zoom_of(tab) == pytest.approx(1)

    page.set_viewport_size({"width": 400, "height": 600})
    tab.press("Mask")
    page.evaluate("window.taken = []; addEventListener('wheel', (event) => taken.push(event.defaultPrevented))")
    page.mouse.move(*tab.at(0.5, 0.5))
    page.keyboard.down("Shift")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Shift")
    # Chromium can lose a single notch that the page left to it, so the wheel keeps turning, as under a finger.
    for _ in range(20):
        page.mouse.wheel(0, 150)
        page.wait_for_timeout(600)  # which ends Chromium's scroll sequence
        if page.evaluate("scrollY"):
            break
    assert page.evaluate("scrollY") > 0
    assert set(page.evaluate("taken")) == {False}
    assert (tab.picture(), zoom_of(tab)) == (before, pytest.approx(1))
    expect(tab.button("Redo")).to_be_enabled()


def test_a_magnified_photo_shows_its_own_pixels_before_and_after_an_edit(tiny_tab):
    tab = tiny_tab
    page = tab.page
    # Its grain is finer than the stage's copy can hold.
    grain = np.random.default_rng(0).integers(60, 200, (200, 1000), np.uint8)
    photo = Image.fromarray(grain).resize((2000, 400), 0).convert("RGB")
    tab.hand_over("drop", "grain.png", encoded(photo, "PNG", compress_level=0))
    tab.press("Crop")
    tab.stroke((0.01, 0.1), (0.09, 0.5))
    tab.press("Fit this box")
    tab.press("Show subject")
    crop = page.locator("#frame rect").bounding_box()
    assert crop["height"] > 0.6 * page.locator("#stage").bounding_box()["height"]
    tab.press("View")
    tab.press("Magnify")
    tab.stroke((0.05, 0.3), (0.06, 0.3))
    assert tab.steps() == ["Seed 0", "Photo", "Crop"]

    def assert_shows(figure, full):
        """Check that the sharp part covers the figure, and holds the pixels of the photo that lie beneath it."""
        parts = (page.locator(f"{figure} {part}") for part in (".detail", ".view", ""))
        detail, whole, stage = (np.array([*part.bounding_box().values()]) for part in parts)
        assert detail == pytest.approx(stage, abs=3)
        left, top, width, height = ((detail - [*whole[:2], 0, 0]) * full.width / whole[2]).round()
        assert (
            difference(
                tab.pixels_of(f"{figure} .detail").convert("RGB"), full.crop((left, top, left + width, top + height))
            )
            < 5
        )

    tab.press("New look, same pose")
    edited = Image.open(tab.download("Save PNG"))
    assert edited != photo
    assert_shows("#stage", edited)
    assert_shows("#before", photo)


@pytest.mark.parametrize("device", [PHONE])
def test_on_a_phone_the_picture_stays_in_sight_and_only_meant_touches_edit(tiny_tab):
    tab = tiny_tab
    page = tab.page
    assert "Tap to pin" in (hints := page.locator("main").inner_text())
    assert not any(word in hints for word in ("Click", "wheel", "hover"))
    x, y = tab.at(0.5, 0.5)
    tab.touch([(x, y)], [(x + 8, y + 3)])
    expect(page.locator("#pins circle")).to_have_count(1)
    x, y = tab.at(0.3, 0.3)
    tab.touch([(x, y)], [(x - 20, y)], *([(x - 20 - gap, y), (x + 20 + gap, y)] for gap in (0, 10, 20)))
    assert (zoom_of(tab), tab.steps()) == (pytest.approx(2, abs=0.1), ["Seed 0"])

    slider = page.locator("#appearance [type=range]").first
    slider.evaluate("input => input.scrollIntoView({ block: 'end' })")
    expect(page.locator("#stage")).to_be_in_viewport(ratio=1)
    box = slider.bounding_box()
    x, y = box["x"] + 0.9 * box["width"], box["y"] + box["height"] / 2
    value = slider.input_value()
    tab.touch(*([(x - gap, y)] for gap in (0, 20, 30, 40)))
    assert (len(tab.steps()), slider.input_value() != value) == (2, True)
    value = slider.input_value()
    top = page.evaluate("scrollY")
    tab.touch(*([(x - 100 + gap / 10, y - gap)] for gap in (0, 5, 20, 40, 60)))
    assert page.evaluate("scrollY") > top
    assert (len(tab.steps()), slider.input_value()) == (2, value)
    tab.panel("Gallery")
    page.locator("#seeds .tile").last.scroll_into_view_if_needed()
    expect(page.locator("#stage")).to_be_in_viewport(ratio=1)
    open_photo(tab)  # which adds a tool
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
