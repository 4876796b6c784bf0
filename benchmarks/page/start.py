"""Time a second start, from the `posable` command to the first picture on the page, against `import torch`.

The browser is open already, as it usually is. The two take turns, and the first round fills the caches.
"""

import statistics
import subprocess
import sys
import time

from benchmarks.harness import table
from benchmarks.options import MODEL, ROUNDS
from benchmarks.page.browser import chromium, serving

COUNT_PICTURES = """() => {
  window.pictures = 0;
  const draw = CanvasRenderingContext2D.prototype.drawImage;
  CanvasRenderingContext2D.prototype.drawImage = function (...args) {
    draw.apply(this, args);
    window.pictures += 1;
  };
}"""


def seconds_to_import_torch():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return time.perf_counter() - began


def seconds_to_first_picture(browser, model):
    with browser.new_page() as page:
        page.add_init_script(f"({COUNT_PICTURES})()")
        began = time.perf_counter()
        with serving(model) as (address, _):
            page.goto(address, wait_until="commit")
            page.wait_for_function("() => window.pictures > 0", timeout=600_000)
            return time.perf_counter() - began


OPTIONS = [MODEL, ROUNDS.default(5)]


def run(options):
    with chromium() as browser:
        rounds = [
            (seconds_to_import_torch(), seconds_to_first_picture(browser, options.model))
            for _ in range(options.rounds + 1)
        ]
    torch_alone, ours = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
    return table([{"import torch, s": torch_alone, "first picture, s": ours, "ratio": ours / torch_alone}])
