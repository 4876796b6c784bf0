"""Pins, long strokes, taps and jobs that outlast the page, in a real browser."""

import threading

import numpy as np
import pytest
from browsing import PHONE
from PIL import Image
from playwright.sync_api import expect

from posable.web.exports import Exports


def pin_on(tab):
    tab.settle()
    return [float(tab.page.locator("#pins circle").get_attribute(name)) for name in ("cx", "cy")]


def test_a_drag_takes_a_pin_along_and_escape_or_undo_puts_it_back(tab):
    page = tab.page
    page.mouse.click(*tab.at(0.5, 0.66))
    start = pin_on(tab)
    tab.pull((0.505, 0.66), (0.565, 0.66))
    page.keyboard.press("Escape")
    page.mouse.up()
    assert pin_on(tab) == start
    tab.stroke((0.505, 0.66), (0.565, 0.66))
    assert np.subtract(pin_on(tab), start) == pytest.approx((0.06 * tab.picture().width, 0), abs=2)
    tab.press("Undo")
    assert pin_on(tab) == start


def test_one_undo_takes_back_a_drag_that_gained_nothing_or_a_long_stroke(tiny_tab):
    tab = tiny_tab
    page = tab.page
    edited = tab.press("New look, same pose")
    tab.pull((0.5, 0.5), (0.6, 0.5))
    page.mouse.move(*tab.at(0.5, 0.5))
    page.mouse.up()
    assert tab.press("Undo") == edited
    tab.press("Mask")
    tab.pull((0.2, 0.2), (0.3, 0.2))
    page.evaluate(
        """([x, y]) => {
          for (let i = 0; i < 800; i++) {
            stage.dispatchEvent(new PointerEvent('pointermove', { pointerId: 1, clientX: x + 40 * (i % 2), clientY: y + i / 4 }));
          }
        }""",  # noqa: E501
        tab.at(0.3, 0.2),
    )
    assert len(page.locator("#mask_strokes polyline").get_attribute("points").split()) > 800
    page.mouse.up()
    tab.settle()
    expect(tab.button("Clear mask")).to_be_enabled()
    assert tab.press("Undo") == edited
    expect(tab.button("Clear mask")).to_be_disabled()


@pytest.mark.parametrize("device", [PHONE])
def test_a_tap_on_a_sliders_track_sets_it_and_scrolling_over_it_does_not(tiny_tab):
    tab = tiny_tab
    before = tab.picture()
    slider = tab.page.locator("#geometry [type=range]").first
    slider.scroll_into_view_if_needed()
    box = slider.bounding_box()
    x, y = box["x"] + 0.85 * box["width"], box["y"] + box["height"] / 2
    tab.touch([(x, y)])
    least, greatest = (float(slider.get_attribute(end)) for end in ("min", "max"))
    assert (float(slider.input_value()) - least) / (greatest - least) == pytest.approx(0.875, abs=0.05)
    assert (tab.picture() != before, len(tab.steps())) == (True, 2)
    x = box["x"] + 0.2 * box["width"]
    tab.touch(*([(x, y - up)] for up in (0, 20, 40)))
    assert len(tab.steps()) == 2


@pytest.mark.parametrize("way", ["reload", "other work"])
def test_an_export_arrives_after_the_page_has_gone_on(tiny_tab, way, monkeypatch):
    tab = tiny_tab
    page = tab.page
    may_finish = threading.Event()
    step = Exports.step
    monkeypatch.setattr(Exports, "step", lambda exports: may_finish.wait(0.05) and step(exports))
    tab.press("New picture")
    tab.panel("Animate")
    tab.button("Save animation").click()
    job = page.locator(".job", has_text="Drawing the animation")
    expect(job).to_be_visible()
    with page.expect_event("load"):
        page.evaluate(
            "location.reload()" if way == "reload" else "location.hash = location.hash.match(/model=\\w+/)[0]"
        )
    expect(job).to_be_visible()
    expect(page.locator("#history button")).to_have_count(2 if way == "reload" else 1)
    assert Image.open(tab.downloaded_by(may_finish.set)).n_frames > 20
