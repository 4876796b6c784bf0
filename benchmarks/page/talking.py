"""Make a five-second clip in the page, of a generated face that looks around, blinks and talks.

It writes the clip, a screenshot, and the small copy that the README shows.
"""

import time

from PIL import Image, ImageSequence

from benchmarks.harness import table
from benchmarks.options import MODEL, OUT, Option
from benchmarks.page.browser import chromium, serving, settle

OPTIONS = [MODEL.required(), OUT, Option("--seed", type=int, default=117)]
SMALL = 288, 288

POSES = {  # by time: the sliders to set, for a key of everything. Angles are from the first pose.
    0: {"Turn angle": 0},
    1: {"Turn angle": -13, "Nod angle": 2, "Gaze": -0.5},
    2.1: {"Turn angle": 13, "Nod angle": 0, "Gaze": 0.5},
    3: {"Turn angle": 2, "Nod angle": -2, "Tilt angle": 3, "Gaze": 0},
    4.3: {"Turn angle": -2, "Nod angle": 2, "Tilt angle": -2, "Smile": 0.9, "Brows": 0.3},
    5: {"Turn angle": 0, "Nod angle": 0, "Tilt angle": 0, "Smile": 0, "Brows": 0},
}
TRACKS = {  # by slider and time: the keys that set it alone
    "Gaze": {0.3: -1, 1.1: -0.5, 1.3: 1},
    "Blink": {1.2: 0, 1.32: 1, 1.52: 0, 2.4: 0, 2.52: 1, 2.72: 0},
    "Mouth open": {2.8: 0, 2.92: 0.8, 3.12: 0.1, 3.28: 1, 3.48: 0.2, 3.64: 0.7, 3.8: 0, 3.96: 0.8, 4.16: 0.1},
    "Brows": {3.3: 0.7},
}


def run(options):
    options.out.mkdir(parents=True, exist_ok=True)
    with serving(options.model) as (address, _), chromium() as browser:
        page = browser.new_page(viewport={"width": 1300, "height": 860})
        page.goto(address)
        settle(page)
        choose_seed(page, options.seed)
        add_keys(page)
        page.get_by_label("Playhead").fill("3.28")
        settle(page)
        page.screenshot(path=options.out / "sliders.png")
        page.get_by_role("tab", name="Animate").click()
        page.get_by_label("Format").select_option(".webp")
        began = time.perf_counter()
        with page.expect_download(timeout=0) as download:
            page.get_by_role("button", name="Save animation").click()
            page.locator(".job img").wait_for()
            page.screenshot(path=options.out / "saving.png")
        download.value.save_as(clip := options.out / "clip.webp")
        seconds = time.perf_counter() - began
    first, *others = (frame.resize(SMALL, Image.LANCZOS) for frame in ImageSequence.Iterator(Image.open(clip)))
    first.save(options.out / "talking.webp", append_images=others, duration=40, loop=0, quality=70)
    return table([{"frames": 1 + len(others), "seconds to save": seconds}])


def choose_seed(page, seed):
    page.get_by_role("tab", name="Gallery").click()
    page.get_by_label("From seed").fill(str(seed))
    page.get_by_label("From seed").press("Enter")
    page.locator("#seeds button", has_text=str(seed)).click()
    settle(page)


def add_keys(page):
    def slider(name):
        return page.get_by_role("slider", name=name, exact=True, include_hidden=True)

    def add_key(when, values, sets):
        for name, value in values.items():
            slider(name).fill(f"{value + first.get(name, 0):g}")
            settle(page)
        page.get_by_label("Time of the new keyframe").fill(str(when))
        page.get_by_label("What the new keyframe sets").select_option(label=sets)
        page.get_by_role("button", name="Add keyframe").click()
        settle(page)

    first = {name: float(slider(name).input_value()) for name in ("Turn angle", "Nod angle", "Tilt angle")}
    page.get_by_role("tab", name="Animate").click()
    add_key(0, {}, "Everything")
    page.get_by_role("tab", name="Sliders").click()
    for when, values in POSES.items():
        add_key(when, values, "Everything")
    for name, keys in TRACKS.items():
        for when, value in keys.items():
            add_key(when, {name: value}, f"Only {name}")
