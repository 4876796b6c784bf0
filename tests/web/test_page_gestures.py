"""What Undo takes back, what a gesture must not do twice or by accident, and what the page says. In a real Chromium."""

import re
from io import BytesIO

import numpy as np
import pytest
from browsing import open_photo
from PIL import Image
from playwright.sync_api import expect
from support import locate_patch, tiny_model

from posable.core.model_file import write_model
from posable.core.pictures import encoded


def marks_on(tab):
    """Return the number of pins, the number of arrows, and whether there is a mask."""
    tab.settle()
    page = tab.page
    return (
        page.locator("#pins circle").count(),
        page.locator("#arrows line").count(),
        tab.button("Clear mask").is_enabled(),
    )


@pytest.mark.main_flow
def test_undo_and_redo_take_each_pin_arrow_stroke_and_step_in_turn(tiny_tab):
    tab = tiny_tab
    page = tab.page
    states = []

    def note():
        states.append((marks_on(tab), tab.picture()))

    note()
    page.mouse.click(*tab.at(0.1, 0.1))
    note()
    tab.press("New look, same pose")
    note()
    tab.press("Arrows")
    for height in (0.3, 0.7):
        tab.stroke((0.3, height), (0.6, height))
        note()
    page.mouse.click(*tab.at(0.45, 0.3))
    note()
    assert float(page.locator("#arrows line").get_attribute("y1")) == pytest.approx(0.7 * tab.picture().height, abs=1)
    tab.press("Mask")
    tab.stroke((0.3, 0.3), (0.6, 0.6))
    note()
    for button in ("Clear mask", "New picture"):
        tab.press(button)
        note()
    assert [marks for marks, _ in states] == [
        (0, 0, False), (1, 0, False), (1, 0, False), (1, 1, False), (1, 2, False), (1, 1, False), (1, 1, True),
        (1, 1, False), (0, 0, False),
    ]  # fmt: skip
    for keys, expected in (("Control+Z", states[-2::-1]), ("Control+Shift+Z", states[1:])):
        for state in expected:
            page.keyboard.press(keys)
            assert (marks_on(tab), tab.picture()) == state
    tab.press("Undo")
    page.reload()
    assert marks_on(tab) == (1, 1, False)
    open_photo(tab)
    assert marks_on(tab) == (0, 0, False)


def test_sliders_by_key_by_name_and_when_refused(tiny_tab):
    tab = tiny_tab
    page = tab.page
    slider = page.locator("#geometry [type=range]").first
    start = float(slider.input_value())
    slider.focus()
    for _ in range(20):
        page.keyboard.press("ArrowRight")
    assert (len(tab.steps()), float(slider.input_value())) == (2, pytest.approx(start + 1))
    slider.blur()
    slider.press("ArrowLeft")
    assert len(tab.steps()) == 3

    tab.press("Mask")
    page.mouse.click(*tab.at(0.5, 0.5))
    tab.panel("Gallery")
    page.get_by_role("slider", name="Variety").fill("0.2")
    expect(page.get_by_role("alert")).to_contain_text("Clear the mask")
    expect(page.get_by_role("slider", name="Variety")).to_have_value("0.7")
    tab.wait_until_kept()

    earlier = page.url
    name = page.locator("#geometry [type=text]").first
    first_name = name.input_value()
    for typed, expected in (("Smile", "Smile"), ("", first_name)):
        tab.press("Library")
        with page.expect_event("load"):
            page.locator("#models button").first.click()
        expect(name).to_have_value(first_name if typed else "Smile")
        name.fill(typed)
        tab.wait_until_kept()
        with page.expect_event("load"):
            page.evaluate("address => location = address", earlier)
        expect(name).to_have_value(expected)
        tab.press("New look, same pose")  # which stores that name in the earlier work
        tab.wait_until_kept()


def test_a_double_click_acts_once_and_escape_takes_a_drag_back(tab):
    page = tab.page
    before = tab.press("Arrows")
    tab.stroke((0.5, 0.68), (0.55, 0.68))
    tab.button("Move all").dblclick(delay=50)
    assert (tab.steps(), marks_on(tab)) == (["Seed 0", "Arrows"], (0, 0, False))
    tab.press("Undo")
    assert marks_on(tab) == (0, 1, False)
    tab.press("Region")
    tab.stroke((0.25, 0.3), (0.75, 0.8))
    page.get_by_label("Degrees").fill("5")
    tab.button("Apply").dblclick()
    assert tab.steps() == ["Seed 0", "Region"]
    tab.press("Undo")

    tab.press("Drag")
    tab.pull((0.36, 0.48), (0.44, 0.48))
    assert tab.picture() != before
    page.keyboard.press("Escape")
    page.mouse.move(*tab.at(0.5, 0.5))
    page.mouse.up()
    assert (tab.picture(), tab.steps()) == (before, ["Seed 0", "Region"])

    page.locator("#stage").blur()
    page.mouse.click(*tab.at(0.9, 0.9))
    expect(page.locator("#keys_hint")).to_be_hidden()
    tab.button("Clear pins").press("Tab")
    expect(page.locator("#keys_hint")).to_be_visible()
    x, y = tab.at(0.5, 0.5)
    ring = Image.open(BytesIO(page.screenshot(clip={"x": x - 20, "y": y - 20, "width": 40, "height": 40})))
    darkest, lightest = ring.convert("L").getextrema()
    assert darkest < 10 < 245 < lightest  # so it shows on fur of any colour


def test_the_page_says_where_a_zoom_a_pin_and_one_arrow_fell_short(tab):
    page = tab.page
    status = page.get_by_role("status")
    before = tab.picture()
    nearer = tab.press("Zoom in")
    for ear in np.array([(0.2, 0.25), (0.8, 0.25)]):  # a bulge would leave the ears where they are
        moved = locate_patch(before, nearer, ear * before.width) / before.width
        assert np.linalg.norm(moved - 0.5) > 1.06 * np.linalg.norm(ear - 0.5)
    expect(status).to_be_empty()
    assert tab.steps() == ["Seed 0", "Zoom"]
    for _ in range(12):
        if tab.press("Zoom in") and status.text_content():
            break
    expect(status).to_contain_text("cannot zoom any further")

    tab.press("New picture")
    page.mouse.click(*tab.at(0.55, 0.6))
    tab.stroke((0.5, 0.6), (0.1, 0.6))
    expect(status).to_contain_text(re.compile(r"A pin gave way by \d+ px"))

    tab.press("New picture")
    tab.press("Arrows")
    for start in ((0.3, 0.5), (0.7, 0.5), (0.5, 0.3), (0.5, 0.8)):
        tab.stroke(start, np.add(start, (0.01, 0)))
    tab.stroke((0.5, 0.55), (0.95, 0.95))
    tab.press("Move all")
    miss = int(re.search(r"One point stopped (\d+) px", status.text_content())[1])
    assert miss > 128  # more than the model's whole picture, so it is in pixels of the screen and is no mean


def test_a_poor_fit_is_told_even_after_an_early_drag(tab):
    page = tab.page
    # A drag begins as soon as the fit's first stage shows the photo.
    page.evaluate("""() => new MutationObserver(() => setTimeout(() => {
      window.wasFitting ??= document.querySelector('.job') !== null;
      for (const key of ['Enter', 'ArrowRight', 'Enter']) stage.dispatchEvent(new KeyboardEvent('keydown', { key }));
    })).observe(document.querySelector('#crop_tool'), { attributeFilter: ['hidden'] })""")
    width = tab.picture().width
    tab.hand_over("drop", "wall.png", encoded(Image.new("RGB", (160, 160), "white"), "PNG"))
    expect(page.get_by_role("alert")).to_contain_text("knows only pictures like these")
    expect(page.locator("#notice img").last).to_have_js_property("naturalWidth", width)
    assert page.evaluate("wasFitting")


def test_the_crop_has_handles_and_mistakes_are_told_in_the_pages_words(tiny_tab, tmp_path):
    tab = tiny_tab
    page = tab.page
    width, height = open_photo(tab).size
    handles = page.locator("#handles circle")
    expect(handles.first).to_be_hidden()
    tab.press("Crop")
    tab.stroke((0.01, 0.01), (0.02, 0.02))
    tab.stroke((0.2, 0.2), (0.7, 0.7))
    expect(handles.first).to_be_visible()
    corners = [[float(each.get_attribute(name)) for name in ("cx", "cy")] for each in handles.all()]
    tab.stroke(np.divide(corners[3], (width, height)).clip(0.01, 0.99), (0.8, 0.9))
    assert float(handles.first.get_attribute("cx")) == pytest.approx(corners[0][0])
    assert float(handles.last.get_attribute("cx")) != pytest.approx(corners[3][0], abs=2)
    tab.button("Fit this box").dblclick(delay=50)
    assert tab.steps() == ["Seed 0", "Photo", "Crop"]

    tab.press("Region")
    tab.stroke((0.3, 0.5), (0.6, 0.5))
    tab.press("Apply")
    expect(page.get_by_role("alert")).to_contain_text("The box is too small")

    for name, levels in (("model.bin", 2), ("model", 3), ("model.bin", 5)):
        write_model(file := tmp_path / "upload", tiny_model(levels=levels))
        with page.expect_event("load"):
            tab.hand_over("drop", name, file.read_bytes())
        expect(page.locator("#title")).to_contain_text(f"{name},")
    tab.press("Library")
    titles = page.locator("#models li > :first-child").all_text_contents()
    assert len(set(titles)) == len(titles) == 6
    page.set_viewport_size({"width": 340, "height": 720})
    heights = [each.bounding_box()["height"] for each in page.locator("#models li > *").all()]
    assert max(heights) < 1.3 * heights[0]  # nothing is squeezed into a narrow column
