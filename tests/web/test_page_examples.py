"""Making and removing a slider from examples, in a real browser."""

import shutil
import threading

import pytest
from browsing import Tab
from editor_client import serving_here
from playwright.sync_api import expect
from support import difference, draw_picture, tiny_model, write_pictures

import posable
from posable.core.pictures import encoded
from posable.edit import examples
from posable.photo import inversion


@pytest.fixture(autouse=True)
def short_fits(tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_WORK", str(tmp_path / "another work folder"))
    monkeypatch.setattr(inversion, "_STEPS_WITHOUT_ENCODER", 1)
    monkeypatch.setattr(examples, "_STEPS", 3)


@pytest.mark.main_flow
def test_dropped_examples_make_a_slider_that_new_work_has_until_it_is_removed(context, tmp_path, monkeypatch):
    model = tiny_model(levels=3)
    title = "<b>Mine"
    lows = shutil.make_archive(tmp_path / "low", "zip", write_pictures(tmp_path / "low", 2))
    highs = {f"../{seed}.png": encoded(draw_picture(seed), "PNG") for seed in (5, 6)}
    editor = posable.Editor(model)
    editor.add_slider(title, lows, [draw_picture(5), draw_picture(6)])
    editor.set_slider(title, 3)
    with serving_here(tmp_path / "work", model) as address:
        tab = Tab(context, address)
        page = tab.page
        before = tab.picture()
        tab.press("New slider from examples")
        page.get_by_label("Name", exact=True).fill(title)
        with page.expect_file_chooser() as chooser:
            page.locator("#low .choose-files").click()
        chooser.value.set_files(lows)
        tab.press("Make slider")
        expect(page.locator("#examples_problem")).to_contain_text("both ends")
        tab.hand_over_all("drop", highs | {"broken.png": b"words"}, "#high")
        expect(page.locator("#high .held")).to_have_text("pictures: 3 files")
        expect(page.locator("#high canvas")).to_have_count(2)
        may_go_on = threading.Event()
        average = examples._average
        monkeypatch.setattr(examples, "_average", lambda crops: may_go_on.wait(60) and average(crops))
        tab.button("Make slider").click()
        expect(page.locator(".job", has_text=f"Making the slider {title}").locator("progress")).to_have_js_property(
            "value", 0.25
        )
        may_go_on.set()
        expect(page.locator("#notice")).to_contain_text("without 1 of its examples. broken.png: it is not a picture")
        page.get_by_role("slider", name=title).fill("3")
        slid = tab.picture()
        assert difference(slid, editor.image) < 0.2 * difference(slid, before)
        expect(page.locator("#animate_of")).to_contain_text(f"Slider: {title}")
        tab.wait_until_kept()

        other = Tab(context, address)
        expect(other.page.get_by_role("slider", name=title)).to_have_value("0")
        other.page.close()
        page.on("dialog", lambda dialog: dialog.accept())
        assert tab.press(f"Remove {title}") == slid
        expect(page.locator("body")).not_to_contain_text("Slider: <b>")
        tab.wait_until_kept()
        page.reload()
        assert tab.press("Undo") == before
        expect(page.get_by_role("slider", name=title)).to_have_count(0)
