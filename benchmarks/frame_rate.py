"""Measure how many new pictures a second the page shows while the pointer circles in a drag.

Chromium and the server share the same cores. With --against, another checkout's server takes turns with this one's.
"""

import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import ExitStack, contextmanager

from harness import machine, parser
from playwright.sync_api import expect, sync_playwright

import posable

SECONDS = 6
ROUNDS = 3
PINS = ([], [(0.36, 0.53), (0.64, 0.53)])
# The server sends only pictures that differ from the one before, so each one that is drawn is new.
COUNT_PICTURES = """() => {
  window.pictures = 0;
  const draw = CanvasRenderingContext2D.prototype.drawImage;
  CanvasRenderingContext2D.prototype.drawImage = function (...args) {
    draw.apply(this, args);
    window.pictures += 1;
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


@contextmanager
def serving(model, source):
    """Run `posable edit` from a source folder, or from the installed package, and yield its address and process."""
    command = [sys.executable, "-m", "posable", "edit", *filter(None, [model]), "--no-browser", "--port", "0"]
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    with (
        tempfile.TemporaryDirectory() as work,
        subprocess.Popen([*command, "--work", work], stdout=subprocess.PIPE, text=True, env=environment) as server,
    ):
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0], server
        finally:
            server.terminate()


def main():
    arguments = parser(__doc__, datasets=False)
    arguments.add_argument("--against", metavar="SRC", help="the src folder of another checkout")
    options = arguments.parse_args()
    model = posable.load(options.model)
    latent = model.map(model.z_for([0]))
    one_picture = min(timeit.repeat(lambda: model.synthesize(latent), number=10, repeat=5)) / 10
    print(f"{machine()}, {model.generator.compute_dtype}: one picture takes {one_picture * 1000:.1f} ms")
    with ExitStack() as stack:
        sources = [None, *filter(None, [options.against])]
        addresses = {source: stack.enter_context(serving(options.model, source))[0] for source in sources}
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        for pins in PINS:
            rates = {source: [] for source in sources}
            for source in sources * ROUNDS:
                with browser.new_page() as page:
                    rates[source].append(pictures_per_second(page, addresses[source], pins))
            for source, each in rates.items():
                rate = statistics.median(each)
                print(
                    f"{source or 'This checkout'}, {len(pins)} pins: {rate:.1f} frames a second "
                    f"({min(each):.1f} to {max(each):.1f}), each {1 / rate / one_picture:.1f} pictures' time"
                )


if __name__ == "__main__":
    main()
