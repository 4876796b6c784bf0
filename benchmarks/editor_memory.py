"""Measure the peak memory of the editor's server, on Linux, while Chromium opens a model and a photo and drags each."""

import re
import shutil
from pathlib import Path

from frame_rate import serving
from harness import machine, parser
from playwright.sync_api import expect, sync_playwright


def settle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=900_000)


def drag(page, start, end):
    """Drag between two places, given as fractions of the canvas, and wait until the new picture is there."""
    canvas = page.locator("canvas").first
    box = canvas.bounding_box()
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    page.mouse.move(box["x"] + start[0] * box["width"], box["y"] + start[1] * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + end[0] * box["width"], box["y"] + end[1] * box["height"], steps=10)
    page.mouse.up()
    settle(page)
    if canvas.evaluate("canvas => canvas.toDataURL()") == before:
        raise SystemExit("The drag changed nothing.")


def open_photo(page, path):
    with page.expect_file_chooser() as chooser:
        page.locator("#open_photo").click()
    chooser.value.set_files(path)
    expect(page.locator("body")).to_have_attribute("aria-busy", "true", timeout=60_000)
    settle(page)


def report(server, stage):
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
    print(f"{stage}: {kilobytes * 1024 / 1e9:.2f} GB at the peak so far", flush=True)


def main():
    arguments = parser(__doc__, datasets=False)
    arguments.add_argument("--photo", type=Path, required=True, help="one whose subject is in the middle")
    options = arguments.parse_args()
    print(machine())
    with serving(options.model, None) as (address, server), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        settle(page)
        report(server, "Opening the model")
        drag(page, (0.5, 0.6), (0.56, 0.6))
        drag(page, (0.5, 0.78), (0.5, 0.79))
        report(server, "A long and a short drag")
        open_photo(page, options.photo)
        report(server, "Opening the photo")
        drag(page, (0.5, 0.52), (0.53, 0.52))
        report(server, "Dragging it")


if __name__ == "__main__":
    main()
