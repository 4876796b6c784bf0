"""The page in a real Chromium, against a real `posable edit`."""

import base64
import io
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support import difference, locate_patch, serving, tiny_model

import posable
from posable.core.card import Card
from posable.core.model_file import write_model


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or next(filter(shutil.which, ["chromium", "google-chrome"]), None)
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium: install it, or name it in CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which(chromium))
        yield browser
        browser.close()


class Tab:
    def __init__(self, context, address):
        self.page = context.new_page()
        self.page.goto(address)
        self.picture()

    def picture(self, *, settled=True):
        if settled:
            expect(self.page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)
        url = self.page.locator("canvas").evaluate("canvas => canvas.toDataURL()")
        return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")

    def at(self, x, y):
        box = self.page.locator("canvas").bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def pull(self, start, target):
        self.page.mouse.move(*self.at(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.at(*target), steps=6)

    def press(self, name):
        self.page.get_by_role("button", name=name).click()
        return self.picture()


@pytest.fixture
def context(browser):
    context, problems = browser.new_context(viewport={"width": 1200, "height": 800}), []
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("console", lambda message: message.type == "error" and problems.append(message.text))
    context.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
    yield context
    context.close()
    assert not problems


@pytest.fixture
def tab(context, address):
    return Tab(context, address)


def moved_to(before, after, share):
    return locate_patch(before, after, np.multiply(share, before.width)) / before.width


def test_the_picture_follows_the_pointer_before_release_and_undo_restores_it(tab):
    before = tab.picture()
    tab.pull((0.36, 0.48), (0.44, 0.48))
    assert moved_to(before, tab.picture(), (0.36, 0.48)) == pytest.approx((0.44, 0.48), abs=0.02)
    tab.page.mouse.up()
    after = tab.picture()
    assert tab.press("Undo") == before
    expect(tab.page.get_by_role("button", name="Undo")).to_be_disabled()
    tab.page.keyboard.press("Control+Shift+Z")
    assert tab.picture() == after


def test_pins_hold_and_come_off_again(tab):
    before, pins = tab.picture(), tab.page.locator("#pins circle")
    for eye in ((0.36, 0.48), (0.64, 0.48)):
        tab.page.mouse.click(*tab.at(*eye))
    expect(pins).to_have_count(2)
    tab.pull((0.5, 0.68), (0.55, 0.68))
    tab.page.mouse.up()
    after = tab.picture()
    assert moved_to(before, after, (0.5, 0.68))[0] > 0.525
    assert moved_to(before, after, (0.36, 0.48)) == pytest.approx((0.36, 0.48), abs=0.012)
    tab.page.mouse.click(*tab.at(0.36, 0.48))
    expect(pins).to_have_count(1)
    tab.press("Clear pins")
    expect(pins).to_have_count(0)


def test_a_drag_may_leave_the_picture(tab):
    before = tab.picture()
    tab.pull((0.8, 0.5), (1.2, 0.5))
    tab.page.mouse.up()
    assert tab.picture() != before
    expect(tab.page.get_by_role("alert")).to_be_hidden()


def test_sliders_and_buttons_do_what_the_library_does(tab, cats):
    editor = posable.Editor(cats)
    strongest_look = next(slider for slider in editor.sliders if slider.kind == "appearance")
    for label, slider in (("Pose 1", editor.sliders[0]), ("Look 1", strongest_look)):
        tab.page.get_by_role("slider", name=label, exact=True).fill("2.5")
        editor.set_slider(slider.name, 2.5)
        assert difference(tab.picture(), editor.image) < 0.5
    for label, action in (("New pose, same look", editor.new_pose), ("New look, same pose", editor.new_look)):
        action()
        assert difference(tab.press(label), editor.image) < 0.5
    tab.press("Undo")
    expect(tab.page.get_by_role("slider", name="Look 1", exact=True)).to_have_value("2.5")


def test_saving_gives_the_picture_without_its_pins(tab):
    tab.page.mouse.click(*tab.at(0.5, 0.5))
    shown = tab.press("New picture")
    with tab.page.expect_download() as download:
        tab.press("Save PNG")
    saved = Image.open(download.value.path())
    assert (saved.format, download.value.suggested_filename) == ("PNG", "posable.png")
    assert np.array_equal(saved, shown)


def test_each_tab_has_its_own_state(tab, context, address):
    first, other = tab.picture(), Tab(context, address)
    changed = tab.press("New look, same pose")
    assert other.picture() == first != changed
    expect(other.page.get_by_role("button", name="Undo")).to_be_disabled()
    other.press("New pose, same look")
    assert tab.press("Undo") == first


def test_a_models_text_stays_text_and_a_stopped_server_is_reported(context, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    write_model(tmp_path / markup, replace(tiny_model(), card=Card(credit=markup)))
    with serving(tmp_path / markup) as address:
        page = Tab(context, address).page
        expect(page.locator("#credit")).to_have_text(markup)
        expect(page.locator("h1")).to_contain_text(markup)
        expect(page.locator("img")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("stopped")
    expect(page.get_by_role("button", name="Save PNG")).to_be_enabled()
