"""Photos, the panels, and work that outlasts a tab or a server, in a real Chromium."""

import re
from urllib.parse import urlsplit

import numpy as np
import pytest
from browsing import Tab
from editor_client import serving_here
from foreign import checkpoint
from PIL import Image
from playwright.sync_api import expect
from support import CAT_BOX, difference, locate_patch, running, tiny_model, wait_for_line

import posable
from posable.core.model_file import write_model


def crop_of(tab):
    frame = tab.page.locator("#frame rect")
    return [float(frame.get_attribute(name)) for name in ("x", "y", "width")]


@pytest.mark.main_flow
def test_a_photo_is_chosen_dragged_cropped_saved_and_kept(tab, photo):
    page = tab.page
    original = posable.read_image(photo)
    tab.choose_file("Open photo", photo)
    expect(page.get_by_alt_text("The photo before editing")).to_be_visible()
    assert np.array_equal(tab.picture(), original)
    # A crop is meant to be 9% wider than its subject, so that it cuts off no ears.
    assert crop_of(tab) == pytest.approx([*CAT_BOX[:2], 1.09 * 256], abs=30)
    tab.pull((420 / 640, 190 / 480), (435 / 640, 190 / 480))
    page.mouse.up()
    dragged = tab.picture()
    assert locate_patch(original, dragged, (420, 190)) == pytest.approx((435, 190), abs=3)
    saved = Image.open(tab.download("Save PNG"))
    assert np.array_equal(saved, dragged)
    assert not Image.open(tab.download("Save JPEG")).getexif()
    page.reload()
    assert tab.picture() == dragged
    assert tab.press("Zoom in") != dragged
    tab.press("Undo")
    left = crop_of(tab)[0]
    tab.press("Crop")
    tab.pull((0.7, 0.4), (0.65, 0.4))
    page.mouse.up()
    assert np.array_equal(tab.press("Fit this box"), original)
    assert crop_of(tab)[0] == pytest.approx(left - 32, abs=1)
    assert tab.press("Undo") == dragged


def test_a_dropped_non_picture_keeps_the_edit_and_a_pasted_photo_can_be_cancelled(tab, photo):
    before = tab.press("New pose, same look")
    page = tab.page
    tab.hand_over("drop", "<i>cat</i>.jpg", b"just words")
    expect(page.get_by_role("alert")).to_have_text("<i>cat</i>.jpg: it is not a picture in a known format")
    assert tab.picture() == before
    tab.hand_over("paste", "cat.jpg", photo.read_bytes())
    tab.press("Crop")
    page.get_by_label("Tune to this photo").check()
    page.get_by_role("button", name="Fit this box").click()
    expect(page.locator(".job")).to_contain_text("Tuning")
    assert not np.array_equal(tab.picture(settled=False), posable.read_image(photo))  # the model's picture shows
    assert np.array_equal(tab.press("Cancel"), posable.read_image(photo))
    expect(page.locator("#fit")).to_contain_text("What the model makes")
    tab.press("Undo")
    assert tab.press("Undo") == before


@pytest.mark.main_flow
def test_the_gallery_mixes_and_the_history_goes_back(tab, cats):
    page = tab.page
    editor = posable.Editor(cats, seed=3)
    tab.panel("Gallery")
    third = tab.press("Seed 3")
    page.get_by_role("radio", name="look").check()
    tab.press("More")
    tab.press("Seed 14")
    page.get_by_role("slider", name="Variety").fill("1")
    editor.new_look(14)
    editor.truncation = 1
    assert difference(tab.picture(), editor.image) < 0.5
    expect(page.locator("#seeds img").last).to_have_js_property("naturalWidth", 128)
    tab.panel("History")
    expect(page.locator("#history button")).to_have_text(["Variety", "New look", "New picture", "Seed 0"])
    page.locator("#history").get_by_text("New picture").click()
    assert tab.picture() == third


def test_a_slider_previews_on_hover_and_its_name_stays_text_and_persists(tab, context, address):
    page = tab.page
    markup = "<img src=x onerror=alert(1)>"
    page.get_by_role("slider", name="Look 8", exact=True).hover()
    expect(page.locator("#slider_preview img")).to_be_visible()
    page.get_by_label("Name of Look 8").fill(markup)
    page.keyboard.press("Enter")
    page.get_by_role("slider", name=markup).fill("2")
    tab.panel("History")
    expect(page.locator("#history button").first).to_have_text(markup)
    tab.wait_until_kept()
    other = Tab(context, address)
    other.page.get_by_label(f"Name of {markup}").fill("")
    other.page.keyboard.press("Enter")
    expect(other.page.get_by_role("slider", name="Look 8", exact=True)).to_be_visible()
    other.wait_until_kept()


@pytest.mark.main_flow
def test_keyframes_export_and_a_session_file_reopens(tab, context, address, tmp_path):
    tab.panel("Animate")
    first = tab.press("Add keyframe")
    last = tab.press("New pose, same look")
    tab.press("Add keyframe")
    tab.page.get_by_label("Seconds").fill("0.4")
    animation = Image.open(tab.download("Save animation"))
    assert (animation.format, animation.n_frames) == ("GIF", 10)
    (tmp_path / "work.posable").write_bytes(tab.download("Save session").read_bytes())
    other = Tab(context, address)
    other.press("Library")
    with other.page.expect_event("load"):
        other.choose_file("Open a session file", tmp_path / "work.posable")
    assert other.picture() == last
    other.panel("Animate")
    assert other.press("Keyframe 1") == first


def test_the_keyboard_and_a_finger_drag_too(tab, context):
    before = tab.picture()
    page = tab.page
    page.locator("#stage").focus()
    for key in ("Enter", "Shift+ArrowRight", "Enter"):
        page.keyboard.press(key)
    by_keys = tab.picture()
    assert locate_patch(before, by_keys, (64, 64)) == pytest.approx((70.4, 64), abs=2)
    expect(page.locator("#first_hint")).to_be_hidden()
    tab.press("Undo")
    touch = context.new_cdp_session(page)
    for kind, fractions in (("touchStart", [0.5]), ("touchMove", [0.53]), ("touchMove", [0.55]), ("touchEnd", [])):
        points = [dict(zip("xy", tab.at(x, 0.5), strict=True)) for x in fractions]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.get_by_role("button", name="Undo")).to_be_enabled()
    assert difference(tab.picture(), by_keys) < 2


def test_a_narrow_window_needs_no_sideways_scrolling_and_every_control_has_a_name(tab):
    tab.page.set_viewport_size({"width": 360, "height": 700})
    for panel in ("Sliders", "Gallery", "Animate"):
        tab.panel(panel)
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360
        controls = tab.page.locator("body").aria_snapshot()
        assert not re.search(r"- (button|slider|textbox|combobox|spinbutton|checkbox|radio)(?! \")", controls)


def test_a_copy_of_a_tab_starts_alike_and_then_goes_its_own_way(tab, context):
    tab.press("Mask")
    tab.page.mouse.click(*tab.at(0.5, 0.5))
    shown = tab.press("New look, same pose")
    copy = Tab(context, tab.page.url)
    assert (copy.picture(), copy.page.url != tab.page.url) == (shown, True)
    expect(copy.page.locator("#mask_strokes image")).to_have_count(1)
    copy.press("Undo")
    tab.page.reload()
    assert tab.picture() == shown


def test_a_killed_server_comes_back_with_the_work_on_an_uploaded_model(context, tmp_path):
    write_model(first_model := tmp_path / "first", tiny_model())
    with running("edit", first_model, "--no-browser", "--port", 0, "--work", tmp_path) as process:
        address = wait_for_line(process, r"http://\S+")[0]
        tab = Tab(context, address)
        tab.press("Library")
        with tab.page.expect_event("load"):
            tab.choose_file("Open a model file", checkpoint("nvidia-sg3-options"))
        first = tab.picture()
        tab.panel("Gallery")
        tab.page.get_by_label("Class").fill("1")  # and the field is never left
        shown = tab.picture()
        # A tile that was still waiting would ask the next server, before the tab has reconnected to it.
        tiles = tab.page.locator("#seeds img")
        expect(tiles.last).to_have_attribute("src", re.compile(r"with=[\d.]+\+1"))
        tiles.evaluate_all("all => Promise.all(all.map(image => (image.loading = 'eager') && image.decode()))")
        tab.wait_until_kept()
    expect(tab.page.get_by_role("alert")).to_contain_text(re.compile("stopped.*Your work is kept"))
    with serving_here(tmp_path, port=urlsplit(address).port):
        expect(tab.page.get_by_role("alert")).to_be_hidden()
        assert tab.picture() == shown != first
        assert tab.press("Undo") == first
        other = Tab(context, address.partition("?")[0])  # the cookie is enough
        other.press("Library")
        expect(other.page.locator("#recent .tile")).to_contain_text([checkpoint("nvidia-sg3-options").name])
        context.close()
