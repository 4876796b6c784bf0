"""Following a video, and sliders from examples, in a real Chromium."""

import re

import pytest
from browsing import Tab
from clips import write_video
from editor_client import serving_here
from PIL import Image
from playwright.sync_api import expect
from support import difference

import posable
from posable.edit.session.kept_sliders import KeptSliders
from posable.pose.sliders import added_slider


@pytest.mark.main_flow
def test_a_kept_slider_is_listed_and_the_picture_follows_a_video(context, cats, tmp_path):
    work = tmp_path / "work"
    driver = posable.Editor(cats, seed=11)
    direction = driver.sliders[2].direction
    KeptSliders(work, cats.generator).keep(added_slider("examples", "Mine", "geometry", direction))
    frames = []
    for _ in range(4):
        frames.append(driver.image)
        driver.open_latent(driver.latent + direction)
    (tmp_path / "notes.mp4").write_text("no video")
    with serving_here(work, cats) as address:
        tab = Tab(context, address)
        page = tab.page
        before = tab.picture()
        page.get_by_role("tab", name="Animate").click()
        expect(page.locator("#animate_of")).to_contain_text("Slider: Mine")
        page.select_option("#animate_of", label="Follow a video or pictures")
        page.select_option("#format", ".webp")

        def follow(file):
            with page.expect_file_chooser() as chooser:
                page.get_by_role("button", name="Save animation").click()
            chooser.value.set_files(file)

        follow(tmp_path / "notes.mp4")
        expect(page.get_by_role("alert")).to_contain_text(re.compile(r"^notes\.mp4 is not a"))
        from_video = tab.downloaded_by(lambda: follow(write_video(tmp_path / "turn.mp4", frames)))
        assert tab.picture() == before
        with Image.open(from_video) as driven:
            assert difference(driven.convert("RGB"), before) < 4
            driven.seek(driven.n_frames - 1)
            assert difference(driven.convert("RGB"), before) > 7

        page.get_by_label("Seconds").fill("0.2")
        for number, frame in zip((9, 10), frames[::3], strict=True):
            frame.save(tmp_path / f"take {number}.png")
        from_stills = tab.downloaded_by(lambda: follow([tmp_path / "take 10.png", tmp_path / "take 9.png"]))
        with Image.open(from_stills) as stills, Image.open(from_video) as driven:
            for animation in (stills, driven):
                animation.seek(animation.n_frames - 1)
            last = stills.convert("RGB")
            assert difference(last, driven.convert("RGB")) < 0.5 * difference(last, before)
