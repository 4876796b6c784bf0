"""The page's layout on phones of several sizes, upright and on their sides."""

import pytest
from browsing import PHONE, open_photo
from playwright.sync_api import expect

UPRIGHT = [(320, 568), (390, 720)]
SIDEWAYS = [(568, 320), (667, 375), (844, 340), (932, 430)]
_IS_UNCOVERED = """element => {
  const { x, y, width, height } = element.getBoundingClientRect();
  return [0.3, 0.95].every((part) => element.contains(document.elementFromPoint(x + width / 2, y + part * height)));
}"""


@pytest.fixture
def device():
    return PHONE


def test_undo_and_the_picture_stay_in_reach_of_the_last_slider(tiny_tab):
    tab = tiny_tab
    page = tab.page
    slider = page.locator("#appearance [type=range]").last
    for width, height in UPRIGHT + SIDEWAYS:
        page.set_viewport_size({"width": width, "height": height})
        before = tab.picture()
        assert tab.press("New picture") != before
        slider.evaluate("input => input.scrollIntoView()")
        assert page.evaluate("scrollY") > 200
        for part in (tab.button("Undo"), page.locator("#stage"), slider):
            expect(part).to_be_in_viewport(ratio=0.99)
            assert part.evaluate(_IS_UNCOVERED)
        assert tab.press("Undo") == before
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_on_its_side_a_phone_gives_the_picture_or_a_photo_most_of_its_height(tiny_tab):
    tab = tiny_tab
    for least, show in ((0.85, tab.picture), (0.7, lambda: open_photo(tab))):
        show()
        for width, height in SIDEWAYS:
            tab.page.set_viewport_size({"width": width, "height": height})
            assert least * height < tab.page.locator("#stage").bounding_box()["height"] <= height
