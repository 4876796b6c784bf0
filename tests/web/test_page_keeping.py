"""The page never loses work, and never says that work is kept when it is not. In a real Chromium."""

import re
import threading
from io import BytesIO
from urllib.parse import urljoin, urlsplit

import pytest
from browsing import Tab, open_photo
from editor_client import serving_here
from PIL import Image
from playwright.sync_api import expect
from support import difference, draw_picture, tiny_model

import posable
from posable.core.model_file import write_model


def click_together(tab, *selectors):
    """Click several buttons before the server can answer any of them."""
    tab.page.evaluate("selectors => selectors.forEach((each) => document.querySelector(each).click())", selectors)


def collect_downloads(tab):
    """Return a function that waits until a number of downloads have arrived, and gives their paths by name."""
    downloads = []
    tab.page.on("download", lambda download: downloads.append(download))

    def wait_for(count):
        while len(downloads) < count:
            tab.page.wait_for_event("download", timeout=120_000)
        return {download.suggested_filename: download.path() for download in downloads}

    return wait_for


def test_a_failed_save_is_told_is_tried_again_and_outlasts_a_reload(context, tmp_path):
    with serving_here(tmp_path) as address:
        tab = Tab(context, address)
        banner = tab.page.locator("#banner")
        tab.page.on("dialog", lambda dialog: dialog.accept())  # the warning on leaving
        (tmp_path / "titles").rmdir()
        (tmp_path / "titles").touch()  # where the editor needs a folder
        tab.press("New picture")
        expect(banner).to_contain_text("not being kept")
        shown = tab.press("New look, same pose")
        expect(banner).to_contain_text("not being kept")
        tab.page.reload()
        assert tab.picture() == shown
        expect(banner).to_contain_text("not being kept")
        (tmp_path / "titles").unlink()
        expect(banner).to_be_hidden()
        tab.wait_until_kept()
        (tmp_path / "titles").rmdir()
        (tmp_path / "titles").touch()
        tab.press("New picture")
        expect(banner).to_contain_text("not being kept")
    expect(banner).to_contain_text(re.compile("stopped.*may not have been kept"))
    (tmp_path / "titles").unlink()
    with serving_here(tmp_path, port=urlsplit(address).port):
        expect(tab.page.get_by_role("alert")).to_contain_text("Check your latest changes")
        assert tab.picture() == shown


def test_nothing_is_accepted_while_the_server_is_away_and_a_half_typed_name_is_kept(context, tmp_path):
    with serving_here(tmp_path) as address:
        tab = Tab(context, address)
        page = tab.page
        name = page.locator("#geometry [type=text]").first
        slider = page.locator("#geometry [type=range]").first
        shown = tab.press("Mask")
        name.fill("Half typed")
        tab.wait_until_kept()
        value = slider.input_value()
    expect(page.get_by_role("alert")).to_contain_text("Editing is paused")
    tab.pull((0.3, 0.3), (0.6, 0.6))
    page.mouse.up()
    for control in (slider, name):
        control.click(force=True, position={"x": 3, "y": 5})
        page.keyboard.type("x")
    expect(page.locator("#mask_strokes > *")).to_have_count(0)
    assert (slider.input_value(), name.input_value()) == (value, "Half typed")
    page.keyboard.press("Control+Z")
    expect(page.locator("#notice")).to_contain_text("not done")
    assert Image.open(tab.download("Save PNG")).convert("RGB") == shown
    with serving_here(tmp_path, port=urlsplit(address).port):
        expect(page.locator("#banner")).to_be_hidden()
        page.reload()
        expect(name).to_have_value("Half typed")
        tab.pull((0.3, 0.3), (0.6, 0.6))
    expect(page.get_by_role("alert")).to_contain_text("may not have been kept")  # the stroke had not ended
    expect(page.locator("#mask_strokes > *")).to_have_count(0)


def test_missing_work_says_so_and_untouched_work_does_not(tiny_tab):
    page = tiny_tab.page
    page.reload()
    tiny_tab.wait_until_kept()
    expect(page.get_by_role("alert")).to_be_hidden()
    with page.expect_event("load"):
        page.evaluate(f"location.hash = 'work={'0' * 32}'")
    expect(page.get_by_role("alert")).to_contain_text("not in Library")


def test_a_photos_mask_survives_undo_a_restart_and_redo(context, tmp_path):
    def masked_area():
        expect(tab.page.locator("#mask_strokes > *")).to_have_count(1)
        source = tab.page.locator("#mask_strokes image").get_attribute("href")
        mask = Image.open(BytesIO(context.request.get(urljoin(address, source)).body()))
        return mask.convert("L").point(lambda value: value < 128).getbbox()

    with serving_here(tmp_path) as address:
        tab = Tab(context, address)
        open_photo(tab)
        tab.press("Mask")
        tab.pull((0.4, 0.5), (0.6, 0.5))
        tab.page.mouse.up()
        tab.settle()
        painted = masked_area()
        assert painted == pytest.approx((32, 33, 64, 47), abs=1)
        tab.press("Undo")
        expect(tab.button("Clear mask")).to_be_disabled()
        tab.press("Undo")
        expect(tab.button("Save JPEG")).to_be_hidden()
    with serving_here(tmp_path, port=urlsplit(address).port):
        tab.page.reload()
        tab.press("Redo")
        tab.press("Redo")
        expect(tab.button("Clear mask")).to_be_enabled()
        assert masked_area() == painted


def test_save_session_says_what_it_leaves_out_and_can_save_everything(tiny_tab):
    tab = tiny_tab
    open_photo(tab, seed=0)
    tab.panel("Animate")
    tab.press("Add keyframe")
    open_photo(tab, seed=1)
    shared = posable.Editor.resume(tiny_model(), tab.download("Save session"))
    expect(tab.page.get_by_role("alert")).to_contain_text("leaves out 1 keyframe and 2 steps")
    whole = posable.Editor.resume(tiny_model(), tab.download("Save everything"))
    assert [(each.history, len(each.session.keyframes)) for each in (shared, whole)] == [
        (["Photo"], 0),
        (["Seed 0", "Photo", "Photo"], 1),
    ]
    expect(tab.page.get_by_role("alert")).to_be_hidden()


def test_saves_at_once_all_arrive_and_a_keyframe_does_not_drop_an_animation(tiny_tab):
    tab = tiny_tab
    open_photo(tab)
    shown = tab.press("New look, same pose")
    wait_for = collect_downloads(tab)
    click_together(tab, "#animation .primary", "#save_jpeg", "#save", "#add_keyframe", "#new_picture")
    files = wait_for(3)
    assert Image.open(files["posable.png"]).convert("RGB") == shown
    assert difference(Image.open(files["posable.jpg"]), shown) < 2
    assert difference(Image.open(files["posable.gif"]).convert("RGB"), draw_picture(0, (96, 80))) < 1
    expect(tab.page.locator("#keyframes .tile")).to_have_count(1)


def test_save_png_just_after_letting_go_saves_the_landed_drag(tab):
    before = tab.picture()
    wait_for = collect_downloads(tab)
    tab.page.evaluate("addEventListener('pointerup', () => document.querySelector('#save').click(), { once: true })")
    tab.pull((0.5, 0.68), (0.58, 0.68))
    tab.page.mouse.up()
    assert Image.open(wait_for(1)["posable.png"]).convert("RGB") == tab.picture() != before


@pytest.mark.parametrize("button", ["Pose from a photo", "Look from a photo"])
def test_cancel_on_a_pose_or_look_from_a_photo_applies_nothing(tab, photo, button):
    before = tab.picture()
    tab.panel("Gallery")
    # Cancel is clicked as soon as the first stage of the fit has changed the picture.
    tab.page.evaluate("""() => new MutationObserver(() => queueMicrotask(() => {
      window.cancelled ||= document.querySelector('.job button');
      window.cancelled?.click();
    })).observe(document.querySelector('#undo'), { attributeFilter: ['disabled'] })""")
    tab.choose_file(button, photo)
    tab.page.wait_for_function("() => window.cancelled")
    assert tab.picture() == before
    for name in ("Undo", "Redo"):
        expect(tab.button(name)).to_be_disabled()


def test_a_slow_preparation_shows_its_progress_and_ends_with_its_tab(context, tmp_path, monkeypatch):
    is_done = threading.Event()

    def prepare(_):
        while not is_done.wait(0.02):
            yield 0.25

    monkeypatch.setattr("posable.web.app_state.measure_pose_space", prepare)
    with serving_here(tmp_path) as address:  # which does not wait for the measurement
        page = context.new_page()
        page.goto(address)
        expect(page.locator(".job progress")).to_have_js_property("value", 0.25)
        page.reload()  # the second tab gets its turn only if the first one's preparation has ended
        expect(page.locator(".job progress")).to_have_js_property("value", 0.25)
        is_done.set()
        expect(page.locator(".job")).to_have_count(0)
        expect(page.get_by_role("button", name="Save PNG")).to_be_enabled()


def test_library_shows_sizes_and_deletes_only_what_the_user_confirms(tiny_tab, tmp_path):
    tab = tiny_tab
    page = tab.page
    questions = []
    write_model(file := tmp_path / "small.safetensors", tiny_model(levels=2))
    with page.expect_event("load"):
        tab.hand_over("drop", file.name, file.read_bytes())
    tab.press("New picture")
    tab.wait_until_kept()
    tab.press("Library")
    expect(page.locator("#recent [aria-current]")).to_have_text(re.compile(r"small\.safetensors\sIn use\s\d+ kB"))
    with page.expect_event("load"):
        page.locator("#models button").first.click()
    tab.press("Library")
    expect(page.locator("#models li").first).to_contain_text("In use")
    expect(page.locator("#models li").last).to_contain_text(re.compile(r"\d+ kB, needed by 1 piece of work"))
    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    tab.press("Delete small.safetensors")
    assert "needed by 1 piece of work" in questions[0]
    page.on("dialog", lambda dialog: dialog.accept())
    page.locator("#recent .remove").click()
    expect(page.locator("#recent .tile")).to_have_count(0)
    assert (len(list(tmp_path.glob("work/work/*/"))), len(list(tmp_path.glob("work/models/*.safetensors")))) == (0, 1)
    tab.press("Delete small.safetensors")
    expect(page.locator("#models")).not_to_contain_text("small")
    assert list(tmp_path.glob("work/models/*")) == []
