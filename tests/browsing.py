"""The page, as a test drives it."""

import base64
import io
import re

from PIL import Image
from playwright.sync_api import expect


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
        self.page.get_by_role("button", name=re.compile(f"^{name}( [io])?$")).click()
        return self.picture()

    def choose_file(self, button, path):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name=button).click()
        chooser.value.set_files(path)

    def download(self, button):
        with self.page.expect_download(timeout=120_000) as download:
            self.page.get_by_role("button", name=button).click()
        return download.value.path()

    def panel(self, name):
        self.page.get_by_role("tab", name=name).click()
