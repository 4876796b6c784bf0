"""Measure the peak memory of the editor's server, on Linux, while Chromium opens a model and a photo and drags each."""

from pathlib import Path

from playwright.sync_api import expect

from benchmarks.harness import process_gigabytes, table
from benchmarks.options import MODEL, Option
from benchmarks.page.browser import chromium, serving, settle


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


def peak_after(server, stage):
    return {"after": stage, "peak GB so far": process_gigabytes(server.pid, "VmHWM")}


OPTIONS = [MODEL, Option("--photo", type=Path, required=True, help="one whose subject is in the middle")]


def run(options):
    rows = []
    with serving(options.model) as (address, server), chromium() as browser:
        page = browser.new_page()
        page.goto(address)
        settle(page)
        rows.append(peak_after(server, "Opening the model"))
        drag(page, (0.5, 0.6), (0.56, 0.6))
        drag(page, (0.5, 0.78), (0.5, 0.79))
        rows.append(peak_after(server, "A long and a short drag"))
        open_photo(page, options.photo)
        rows.append(peak_after(server, "Opening the photo"))
        drag(page, (0.5, 0.52), (0.53, 0.52))
        rows.append(peak_after(server, "Dragging it"))
    return table(rows)
