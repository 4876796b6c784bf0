"""New pictures a second on the page while the pointer circles, with Chromium and the server on the same cores."""

import math
import re
import shutil
import subprocess
import sys
import tempfile
import time
import timeit

from harness import machine, parser
from playwright.sync_api import expect, sync_playwright

import posable

SECONDS = 8
# Counts only pictures that differ from the one before, once they are on the canvas.
COUNT_PICTURES = """() => {
  window.pictures = 0;
  let received = "", drawn = "";
  const decode = window.atob, draw = CanvasRenderingContext2D.prototype.drawImage;
  window.atob = (text) => decode(received = text);
  CanvasRenderingContext2D.prototype.drawImage = function (...args) {
    draw.apply(this, args);
    window.pictures += received !== drawn;
    drawn = received;
  };
}"""


def pictures_per_second(page, address, pins):
    page.goto(address)
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)
    box = page.locator("canvas").bounding_box()

    def at(x, y):
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    for pin in pins:
        page.mouse.click(*at(*pin))
    page.mouse.move(*at(0.5, 0.68))
    page.mouse.down()
    page.evaluate(COUNT_PICTURES)
    began = time.perf_counter()
    while (now := time.perf_counter() - began) < SECONDS:
        page.mouse.move(*at(0.5 + 0.06 * math.sin(3 * now), 0.62 + 0.06 * math.cos(3 * now)))
    return page.evaluate("window.pictures") / (time.perf_counter() - began)


def main():
    options = parser(__doc__).parse_args()
    model = posable.load(options.model)
    latent = model.map(model.z_for([0]))
    one_picture = min(timeit.repeat(lambda: model.synthesize(latent), number=10, repeat=5)) / 10
    print(f"{machine()}, {model.generator.compute_dtype}: one picture takes {one_picture * 1000:.1f} ms")
    command = [sys.executable, "-m", "posable", "edit", *filter(None, [options.model]), "--no-browser", "--port", "0"]
    with (
        tempfile.TemporaryDirectory() as work,
        subprocess.Popen([*command, "--work", work], stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for pins in ([], [(0.36, 0.53), (0.64, 0.53)]):
                rate = pictures_per_second(page := browser.new_page(), address, pins)
                page.close()
                print(f"{len(pins)} pins: {rate:.1f} frames a second, each {1 / rate / one_picture:.1f} pictures' time")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
