"""Making sliders and a timed animation in the page."""

import io
import zipfile

import numpy as np
import pytest
from browsing import Tab
from editor_client import serving_here
from PIL import Image
from playwright.sync_api import expect
from support import difference, tiny_model

import posable

RIG = b'[[control]]\nname = "<b>Ear"\nmoves = [{ from = [10, 10], to = [12, 10] }]\n'


@pytest.fixture
def tab(context, tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_WORK", str(tmp_path / "another work folder"))
    with serving_here(tmp_path / "work", tiny_model()) as address:
        yield Tab(context, address)


def slide(tab, name, value):
    tab.page.get_by_role("slider", name=name, exact=True).fill(str(value))
    return tab.picture()


def add_key(tab, time, sets="Everything"):
    tab.page.get_by_label("Time of the new keyframe").fill(str(time))
    tab.page.get_by_label("What the new keyframe sets").select_option(label=sets)
    tab.press("Add keyframe")
    expect(tab.page.get_by_label("Time of the new keyframe")).to_have_value("")  # so the next does not replace it


def test_a_step_a_direction_and_a_rig_become_sliders(tab, tmp_path):
    page, before = tab.page, tab.picture()
    moved = tab.press("New look, same pose")
    page.get_by_label("Title of the new slider").fill("Mine")
    assert tab.press("From the last step") == moved
    expect(page.get_by_role("slider", name="Mine")).to_have_value("1")
    assert difference(slide(tab, "Mine", 0), before) < 0.01

    editor = posable.Editor(tiny_model())
    np.save(tmp_path / "age.npy", direction := editor.sliders[0].direction)
    tab.choose_file("From a direction", tmp_path / "age.npy")
    editor.open_latent(editor.latent + 2 * direction)
    assert difference(slide(tab, "age", 2), editor.image) < 0.05

    tab.hand_over("drop", "lion.toml", RIG.replace(b"moves", b"mvoes"))
    expect(page.get_by_role("alert")).to_contain_text("In lion.toml, at control 1 mvoes")
    tab.hand_over("drop", "lion.toml", RIG)
    assert difference(slide(tab, "<b>Ear", 1), editor.image) > 0.05


@pytest.mark.main_flow
def test_timed_keys_are_scrubbed_played_saved_and_copied(tab, tmp_path):
    page = tab.page
    tab.panel("Animate")
    add_key(tab, 0)
    tab.panel("Sliders")
    last = slide(tab, "Pose 1", 2)
    add_key(tab, 2)
    slide(tab, "Look 1", 3)
    add_key(tab, 0.4, "Only Look 1")
    tab.panel("Animate")
    page.get_by_label("Time of Keyframe 3").fill("1")
    page.get_by_label("Easing to Keyframe 3").select_option("linear")
    page.get_by_label("Time of Keyframe 3").press("Tab")
    expect(page.get_by_label("Seconds")).to_have_value("1")

    (session := tmp_path / "wave.posable").write_bytes(tab.download("Save session").read_bytes())
    editor = posable.Editor.resume(tiny_model(), session)
    assert [(key.time, key.easing, len(key.only)) for key in editor.keyframes][1:] == [
        (0.4, "smooth", 1),
        (1, "linear", 0),
    ]
    editor.go_to_time(0.4)
    assert difference(slide(tab, "Playhead", 0.4), editor.image) < 0.01 < difference(last, editor.image)
    tab.button("Play").click()
    expect(page.get_by_label("Playhead")).to_have_value("1")
    assert (tab.picture(), tab.steps()[-2:]) == (last, ["Timeline", "Timeline"])

    page.get_by_label("Format").select_option(".zip")
    with zipfile.ZipFile(tab.download("Save animation")) as archive:
        assert len(archive.namelist()) == 25
        assert difference(Image.open(io.BytesIO(archive.read("frame00010.png"))), editor.image) < 0.01

    tab.press("New picture")
    other = posable.Editor.resume(editor.model, tab.download("Save session"))
    other.copy_motion(session)
    other.go_to_time(0.6)
    page.on("dialog", lambda dialog: dialog.accept())
    first_tile = page.locator("#keyframes img").first
    earlier = first_tile.get_attribute("src")
    tab.choose_file("Copy motion", session)
    expect(first_tile).not_to_have_attribute("src", earlier)
    assert difference(slide(tab, "Playhead", 0.6), other.image) < 0.01
