"""The page on a trained 1024 px model of faces. It takes minutes, so it runs only with --large-model FILE."""

import os

import numpy as np
import pytest
from browsing import Tab, detail
from editor_client import serving_here
from PIL import Image
from playwright.sync_api import expect
from support import difference, locate_patch

import posable

USERS_CACHE = os.environ.get("POSABLE_CACHE", "")  # read before a fixture replaces it
NOSE = np.array([0.5, 0.6])


@pytest.mark.main_flow
def test_a_drag_is_held_as_the_sharp_face_that_lands_and_is_saved(context, tmp_path, pytestconfig, monkeypatch):
    if not (file := pytestconfig.getoption("large_model")):
        pytest.skip("no --large-model was given")
    monkeypatch.setenv("POSABLE_CACHE", USERS_CACHE)  # so that the model is measured only once
    model = posable.load(file)
    editor = posable.Editor(model)
    assert editor.sliders  # which measures the model now, while no page is waiting
    with serving_here(tmp_path, model) as address:
        tab = Tab(context, address)
        before = tab.picture()
        assert (before.size, difference(before, editor.image) < 0.5) == ((1024, 1024), True)
        tab.pull(NOSE, NOSE + np.array([0.05, 0]))
        held = tab.picture()
        tab.page.mouse.up()
        after = tab.picture()
        assert difference(held, after) < 2 < difference(held, before)  # the error of a JPEG
        assert detail(held) > 0.9 * detail(after)
        # Within a box, so that the matched patch leaves out the cheeks and eyes, which move less in a turn.
        boxes = [picture.crop((*(1024 * NOSE - 256), *(1024 * NOSE + 256))) for picture in (before, after)]
        assert (locate_patch(*boxes, (256, 256)) - 256) / 1024 == pytest.approx((0.05, 0), abs=0.02)
        assert np.array_equal(Image.open(tab.download("Save PNG")), after)
        tab.page.locator("#geometry .slider").first.hover()
        expect(tab.page.locator("#slider_preview img")).to_be_visible()
        assert difference(tab.pixels_of("#slider_preview img").convert("RGB"), after.resize((192, 192))) < 40
