"""Redraw the manual's pictures of drags and of the editor, into --out. --model is the generator of faces."""

import numpy as np
from PIL import Image, ImageDraw

import posable
from benchmarks.judges import face_judge
from benchmarks.options import MODEL, OUT
from benchmarks.page.browser import chromium, serving, settle
from benchmarks.page.memory import drag

STEPS = 8
FACES = {101: "turn", 102: "smile", 108: "open"}
CATS = {7: ((141, 183), (117, 183)), 12: ((128, 172), (150, 172)), 3: ((60, 40), (44, 58))}

OPTIONS = [MODEL, OUT]


def run(options):
    options.out.mkdir(parents=True, exist_ok=True)
    faces, cats = posable.load(options.model), posable.load()
    columns = []
    for seed, name in FACES.items():
        editor = posable.Editor(faces, seed)
        gesture = face_judge.gestures(face_judge.find(editor.image), editor.size[0])[name]
        columns.append([*frames_of(editor, gesture.moves, gesture.pins, 288)])
    save_loop(columns, options.out / "faces.webp")
    columns = [[*frames_of(posable.Editor(cats, seed), [move], [], 256)] for seed, move in CATS.items()]
    save_loop(columns, options.out / "drag.webp")
    with serving(None) as (address, _), chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(address)
        settle(page)
        drag(page, (0.5, 0.67), (0.43, 0.67))
        settle(page)
        page.screenshot(path=options.out / "editor.jpg", quality=85)
    return f"They are in {options.out}."


def frames_of(editor, moves, pins, side):
    """Yield the pictures of one drag, with a ring at each target and a dot at each pin."""
    points, targets = np.array(moves).transpose(1, 0, 2)
    held = editor.begin_drag(points, pins)
    scale = 2 * side / editor.size[0]  # the marks are drawn twice as large, to be smooth
    for part in (1 - np.cos(np.linspace(0, np.pi, STEPS + 1))) / 2:
        held.aim(aimed := points + part * (targets - points))
        held.step()
        frame = editor.image.resize((2 * side,) * 2, Image.LANCZOS)
        pen = ImageDraw.Draw(frame)
        for place in aimed:
            pen.circle((scale * place).tolist(), 10, outline="white", width=3)
        for pin in pins:
            pen.circle(np.multiply(pin, scale).tolist(), 6, "deepskyblue")
        yield frame.reduce(2)


def save_loop(columns, path):
    there = [Image.fromarray(np.hstack(row)) for row in zip(*columns, strict=True)]
    first, *others = there + there[-2:0:-1]
    first.save(path, save_all=True, append_images=others, duration=([500] + [80] * (STEPS - 1)) * 2, quality=85)
