"""Measure how many changing frames a second the page shows while the pointer circles in a drag, and how sharp they are.

The canvas is read on each of the browser's frames. Detail is the mean absolute Laplacian of its middle half, as a
fraction of the still picture's before the drag.
Chromium and the server share the same cores. With --against, another checkout's server takes turns with this one's.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import chain
from statistics import median
from typing import NamedTuple

from harness import machine, parser
from playwright.sync_api import expect, sync_playwright

SECONDS = 6
ROUNDS = 3
PINS = ([], [(0.36, 0.53), (0.64, 0.53)])
SAMPLE_EVERY = 5  # changing frames: keeping the middle of each would slow the page
WATCH = """(sampleEvery) => {
  const canvas = document.querySelector("#picture");
  const { width, height } = canvas;
  const read = (...box) => canvas.getContext("2d").getImageData(...box);
  const middle = () => read(width / 4, height / 4, width / 2, height / 2);
  const line = () => read(0, 0.62 * height, width, 1).data;
  const seen = (window.seen = { changes: 0, solved: 0, samples: [middle()] });
  let last = line();
  const look = () => {
    const now = line();
    if (now.some((value, at) => value !== last[at]) && seen.changes++ % sampleEvery === 0) seen.samples.push(middle());
    last = now;
    requestAnimationFrame(look);
  };
  look();
  const decode = createImageBitmap;
  window.createImageBitmap = (file) => (seen.solved++, decode(file));
}"""
# A mouse moves on every frame. Playwright's would wait for a round trip each time, and so set the rate itself.
CIRCLE = """async (seconds) => {
  const { left, top, width, height } = document.querySelector("#picture").getBoundingClientRect();
  const began = performance.now();
  let now = 0;
  while ((now = (performance.now() - began) / 1000) < seconds) {
    const clientX = left + width * (0.5 + 0.06 * Math.sin(3 * now));
    const clientY = top + height * (0.62 + 0.06 * Math.cos(3 * now));
    document.querySelector("#stage").dispatchEvent(new PointerEvent("pointermove", { pointerId: 1, clientX, clientY }));
    await new Promise(requestAnimationFrame);
  }
  return [seen.changes, seen.solved, now];
}"""
DETAILS = """() => seen.samples.map(({ data, width }) => {
  const row = 4 * width;
  let sum = 0;
  for (let at = row + 1; at < data.length - row; at += 4) {
    const isInside = at % row > 4 && at % row < row - 4;
    if (isInside) sum += Math.abs(4 * data[at] - data[at - 4] - data[at + 4] - data[at - row] - data[at + row]);
  }
  return sum;
})"""


class Measured(NamedTuple):
    changing: float  # frames a second
    solved: float  # of those, the ones that the server drew
    milliseconds: float  # of processor time, in all the browser's processes, for each changing frame
    details: list[float]


def browser_seconds(page):
    processes = page.context.browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return sum(process["cpuTime"] for process in processes)


def measured_drag(page, address, pins):
    page.goto(address)
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)
    box = page.locator("#picture").bounding_box()

    def at(x, y):
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    for pin in pins:
        page.mouse.click(*at(*pin))
    page.mouse.move(*at(0.5, 0.68))
    page.mouse.down()
    page.evaluate(WATCH, SAMPLE_EVERY)
    work = browser_seconds(page)
    changes, solved, seconds = page.evaluate(CIRCLE, SECONDS)
    work = browser_seconds(page) - work
    still, *details = page.evaluate(DETAILS)
    page.keyboard.press("Escape")  # so that the server is idle in the next round
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)
    return Measured(changes / seconds, solved / seconds, 1000 * work / changes, [each / still for each in details])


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
    print(machine())
    with ExitStack() as stack:
        sources = [None, *filter(None, [options.against])]
        addresses = {source: stack.enter_context(serving(options.model, source))[0] for source in sources}
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        for pins in PINS:
            drags = {source: [] for source in sources}
            for source in sources * ROUNDS:
                with browser.new_page() as page:
                    drags[source].append(measured_drag(page, addresses[source], pins))
            for source, each in drags.items():
                rates, solved, work, samples = zip(*each, strict=True)
                details = [*chain(*samples)]
                print(
                    f"{source or 'This checkout'}, {len(pins)} pins: {median(rates):.1f} changing frames a second "
                    f"({min(rates):.1f} to {max(rates):.1f}), {median(solved):.1f} from the server, "
                    f"{median(work):.0f} ms of the browser's work each, "
                    f"detail {median(details):.2f} (least {min(details):.2f})"
                )


if __name__ == "__main__":
    main()
