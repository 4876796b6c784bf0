"""Measure how many changing frames a second the page shows while the pointer circles in a drag, and how sharp they are.

The canvas is read on each of the browser's frames. Detail is the mean absolute Laplacian of its middle half, as a
fraction of the still picture's before the drag.
Chromium and the server share the same cores. With --against, another checkout's server takes turns with this one's.
"""

from contextlib import ExitStack
from itertools import chain
from statistics import median
from typing import NamedTuple

from benchmarks.harness import table
from benchmarks.options import MODEL, Option
from benchmarks.page.browser import chromium, serving, settle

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
    settle(page)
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
    settle(page)
    return Measured(changes / seconds, solved / seconds, 1000 * work / changes, [each / still for each in details])


OPTIONS = [MODEL, Option("--against", metavar="SRC", help="the src folder of another checkout")]


def run(options):
    rows = []
    with ExitStack() as stack:
        sources = [None, *filter(None, [options.against])]
        addresses = {source: stack.enter_context(serving(options.model, source))[0] for source in sources}
        browser = stack.enter_context(chromium())
        for pins in PINS:
            drags = {source: [] for source in sources}
            for source in sources * ROUNDS:
                with browser.new_page() as page:
                    drags[source].append(measured_drag(page, addresses[source], pins))
            for source, each in drags.items():
                rates, solved, work, samples = zip(*each, strict=True)
                details = [*chain(*samples)]
                rows.append(
                    {
                        "server": source or "this checkout",
                        "pins": len(pins),
                        "changing frames a second": median(rates),
                        "least": min(rates),
                        "from the server": median(solved),
                        "browser's ms each": median(work),
                        "detail": median(details),
                        "least detail": min(details),
                    }
                )
    return table(rows)
