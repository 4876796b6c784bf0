"""The page in a real Chromium, against a real `posable edit`."""

import re
from dataclasses import replace

import numpy as np
import pytest
from browsing import Tab
from editor_client import serving_here
from PIL import Image
from playwright.sync_api import expect
from support import difference, locate_patch, tiny_model

import posable
from posable.core.card import Card
from posable.core.model_file import write_model


def moved_to(before, after, point):
    """Return where a point went, to a quarter of a pixel. Points are fractions of the picture's width."""
    before, after = (each.resize((4 * each.width, 4 * each.height)) for each in (before, after))
    return locate_patch(before, after, np.multiply(point, before.width)) / before.width


@pytest.mark.main_flow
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


def test_the_default_cats_turn_under_the_pointer(context, tmp_path):
    with serving_here(tmp_path, posable.load()) as address:
        tab = Tab(context, address)
        before = tab.picture()
        tab.pull((0.5, 0.68), (0.44, 0.68))
        tab.page.mouse.up()
        assert moved_to(before, tab.picture(), (0.5, 0.68)) == pytest.approx((0.44, 0.68), abs=0.02)
        assert before.size == (256, 256)


@pytest.mark.main_flow
def test_pins_hold_and_come_off_again(tab):
    before = tab.picture()
    pins = tab.page.locator("#pins circle")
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


@pytest.mark.main_flow
def test_sliders_and_buttons_do_what_the_library_does(tab, cats):
    editor = posable.Editor(cats)
    strongest_look = next(slider for slider in editor.sliders if slider.kind == "appearance")
    for label, slider in (("Lean in", editor.sliders[0]), ("Darker", strongest_look)):
        tab.page.get_by_role("slider", name=label, exact=True).fill("2.5")
        editor.set_slider(slider.name, 2.5)
        assert difference(tab.picture(), editor.image) < 0.5
    for label, action in (("New pose, same look", editor.new_pose), ("New look, same pose", editor.new_look)):
        action()
        assert difference(tab.press(label), editor.image) < 0.5
    tab.press("Undo")
    expect(tab.page.get_by_role("slider", name="Darker", exact=True)).to_have_value("2.5")


def test_saving_gives_the_picture_without_its_pins(tab):
    tab.page.mouse.click(*tab.at(0.5, 0.5))
    shown = tab.press("New picture")
    with tab.page.expect_download() as download:
        tab.press("Save PNG")
    saved = Image.open(download.value.path())
    assert (saved.format, download.value.suggested_filename) == ("PNG", "posable.png")
    assert np.array_equal(saved, shown)


def test_each_tab_has_its_own_state(tab, context, address):
    first = tab.picture()
    other = Tab(context, address)
    changed = tab.press("New look, same pose")
    assert other.picture() == first != changed
    expect(other.page.get_by_role("button", name="Undo")).to_be_disabled()
    other.press("New pose, same look")
    assert tab.press("Undo") == first


def test_a_models_text_stays_text_and_a_stopped_server_is_reported(context, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    write_model(tmp_path / markup, replace(tiny_model(), card=Card(credit=markup)))
    with serving_here(tmp_path / "work", posable.load(tmp_path / markup)) as address:
        page = Tab(context, address).page
        expect(page.locator("#credit")).to_have_text(markup)
        expect(page.locator("h1")).to_contain_text(markup)
        expect(page.locator("img")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("stopped")
    expect(page.get_by_role("button", name="Save PNG")).to_be_enabled()


def eye_distance(before, after):
    return np.linalg.norm(moved_to(before, after, (0.36, 0.5)) - moved_to(before, after, (0.64, 0.5))) / 0.28


@pytest.mark.parametrize("method", ["Automatic", "Transformer first"])
def test_the_wheel_the_keys_and_their_buttons_zoom(tab, method):
    before = tab.picture()
    page = tab.page
    page.get_by_label("Drag method").select_option(label=method)

    def pulled():
        tab.pull((0.5, 0.52), (0.5, 0.55))
        page.mouse.up()
        return tab.picture()

    def wheel():
        page.mouse.move(*tab.at(0.5, 0.5))
        page.keyboard.down("Shift")
        page.mouse.wheel(0, -150)
        page.keyboard.up("Shift")
        # The server is idle while the wheel's drag is still held, so settling does not wait for its end.
        expect(page.locator("#history button")).to_have_count(2)
        assert tab.steps() == ["Seed 0", "Zoom"]
        return tab.picture()

    def holding(key):
        page.keyboard.down(key)
        picture = pulled()
        page.keyboard.up(key)
        return picture

    pictures = []
    for gesture in (wheel, lambda: tab.press("Zoom out"), lambda: holding("i"), lambda: holding("o")):
        pictures.append(gesture())
        assert tab.press("Undo") == before
    nearer, away, dragged_nearer, dragged_away = (eye_distance(before, picture) for picture in pictures)
    assert nearer > 1.02 > 0.98 > away
    assert dragged_nearer > dragged_away + 0.05
    tab.press("Drag nearer")
    assert pulled() == pictures[2]


@pytest.mark.main_flow
def test_arrows_move_together(tab):
    # The head tilts by the 15 degrees that these arrows ask for, so the templates are tilted likewise.
    before = tab.press("Arrows")
    arrows = [((0.35, 0.55), (0.35, 0.59)), ((0.65, 0.53), (0.65, 0.49))]
    for start, target in arrows:
        tab.pull(start, target)
        tab.page.mouse.up()
    assert tab.picture() == before
    after = tab.press("Move all")
    for start, target in arrows:
        tilted = before.rotate(15, Image.Resampling.BICUBIC, center=tuple(np.multiply(start, before.width)))
        assert moved_to(tilted, after, start) == pytest.approx(target, abs=0.015)


@pytest.mark.main_flow
def test_a_painted_mask_limits_changes_until_it_is_cleared(tab):
    before = tab.press("Mask")
    tab.pull((0.3, 0.3), (0.3, 0.7))
    tab.page.mouse.up()
    changed = (np.asarray(tab.press("New look, same pose")) != np.asarray(before)).any(2)
    columns = np.flatnonzero(changed.any(0)) / before.width
    assert (columns.min(), columns.max()) == pytest.approx((0.23, 0.37), abs=0.02)
    tab.press("Drag")
    tab.pull((0.8, 0.5), (0.85, 0.5))
    tab.page.mouse.up()
    expect(tab.page.get_by_role("alert")).to_contain_text("outside the mask")
    tab.press("Clear mask")
    expect(tab.page.locator("#mask_shade")).to_be_hidden()
    assert difference(tab.press("New look, same pose"), before) > 10


def test_a_region_turns_and_a_missed_target_is_told(tab):
    tab.press("Region")
    tab.pull((0.25, 0.3), (0.75, 0.8))
    tab.page.mouse.up()
    tab.page.get_by_label("Degrees").fill("10")
    tab.press("Apply")
    expect(tab.page.get_by_role("status")).to_contain_text(re.compile(r"turned (9|10)\.\d°"))
    tab.press("Drag")
    tab.pull((0.5, 0.7), (0, 0))
    tab.page.mouse.up()
    expect(tab.page.get_by_role("status")).to_contain_text(re.compile(r"stopped \d+ px"))
