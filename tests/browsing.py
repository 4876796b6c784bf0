"""The editor's page in a real browser, as a test drives it."""

import base64
import io
import re
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from playwright.sync_api import expect
from support import draw_picture

from posable.core.pictures import encoded

PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}

_DOWNLOAD_SECONDS = 120
_firefox_downloads = tempfile.TemporaryDirectory()
_DRAW = """async (element) => {
  if (element instanceof HTMLCanvasElement) return element.toDataURL();
  await element.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: element.naturalWidth, height: element.naturalHeight });
  canvas.getContext("2d").drawImage(element, 0, 0);
  return canvas.toDataURL();
}"""  # noqa: E501
_HAND_OVER = """(element, [type, files]) => {
  const transfer = new DataTransfer();
  for (const [name, data] of files) {
    const type = name.endsWith(".png") ? "image/png" : "";
    transfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name, { type }));
  }
  const event = new Event(type, { bubbles: true, cancelable: true });
  element.dispatchEvent(Object.assign(event, { dataTransfer: transfer, clipboardData: transfer }));
}"""


def launch(playwright, name, program):
    """Start Chromium, or Mozilla's own build of Firefox, which Playwright drives through WebDriver BiDi."""
    if name == "chromium":
        return playwright.chromium.launch(executable_path=program)
    preferences = {"browser.download.folderList": 2, "browser.download.dir": _firefox_downloads.name}
    return playwright.firefox.launch(channel="moz-firefox", executable_path=program, firefox_user_prefs=preferences)


class Tab:
    """One browser tab on an editor. Places on the picture are given as fractions of its width and height."""

    def __init__(self, context, address):
        self.is_firefox = context.browser.browser_type.name != "chromium"
        self.page = context.new_page()
        self.page.goto(address)
        self.settle(seconds=180)  # the first tab on a model measures it

    def settle(self, seconds=60):
        """Wait until the server has answered everything and is idle."""
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false", timeout=1000 * seconds)

    def wait_until_kept(self):
        """Wait until the server has said that every change is on disk."""
        expect(self.page.locator("body")).to_have_attribute("data-kept", "true")

    def pixels_of(self, selector):
        """Return what a canvas or an image holds, as the browser decoded it, in RGBA."""
        url = self.page.locator(selector).evaluate(_DRAW)
        return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))

    def picture(self, *, settled=True):
        """Return the picture on the stage, in RGB."""
        if settled:
            self.settle()
        return self.pixels_of("#picture").convert("RGB")

    def at(self, x, y):
        box = self.page.locator("#picture").bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def pull(self, start, target):
        """Press the mouse and move it, without letting go."""
        self.page.mouse.move(*self.at(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.at(*target), steps=6)

    def stroke(self, start, target):
        self.pull(start, target)
        self.page.mouse.up()
        self.settle()

    def touch(self, *moments):
        """Move fingers through a list of places on the screen for each moment, and lift them. Chromium only."""
        screen = self.page.context.new_cdp_session(self.page)
        for index, fingers in enumerate([*moments, []]):
            kind = "touchEnd" if not fingers else "touchMove" if index else "touchStart"
            points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        self.settle()

    def steps(self):
        """Return what History lists, from the oldest step."""
        self.settle()
        return self.page.locator("#history button").all_text_contents()[::-1]

    def button(self, name):
        return self.page.get_by_role("button", name=re.compile(f"^{name}( [io])?$"))

    def press(self, name):
        """Click a button, and return the picture that results."""
        self.button(name).click()
        return self.picture()

    def choose_file(self, button, path):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name=button).click()
        chooser.value.set_files(path)

    def hand_over(self, event, name, content):
        """Give the page a file by a "drop" or a "paste" event."""
        self.hand_over_all(event, {name: content}, "body")

    def hand_over_all(self, event, contents, selector):
        """Give one element several files, whose contents are given by their names."""
        files = [[name, base64.b64encode(content).decode()] for name, content in contents.items()]
        self.page.locator(selector).evaluate(_HAND_OVER, [event, files])

    def download(self, button):
        return self.downloaded_by(self.page.get_by_role("button", name=button).click)

    def downloaded_by(self, action):
        """Return the file that the browser saves after an action."""
        if not self.is_firefox:
            with self.page.expect_download(timeout=1000 * _DOWNLOAD_SECONDS) as download:
                action()
            return download.value.path()
        # Playwright does not report Firefox's downloads. An empty file stands in for each until it is whole.
        folder = Path(_firefox_downloads.name)
        earlier = set(folder.iterdir())
        action()
        deadline = time.monotonic() + _DOWNLOAD_SECONDS
        while time.monotonic() < deadline:
            for file in set(folder.iterdir()) - earlier:
                if file.suffix != ".part" and file.stat().st_size:
                    return file
            self.page.wait_for_timeout(100)
        raise TimeoutError("Firefox saved no file.")

    def panel(self, name):
        self.page.get_by_role("tab", name=name).click()


def detail(picture):
    """Return how much fine detail a picture has, as its mean absolute Laplacian."""
    return np.abs(cv2.Laplacian(np.asarray(picture.convert("L")), cv2.CV_32F)).mean()


def open_photo(tab, seed=0):
    tab.hand_over("drop", "disc.png", encoded(draw_picture(seed, (96, 80)), "PNG"))
    return tab.picture()
