"""The features that are timed. Each has a small size, its floor, and a function for each way of using it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import posable
from benchmarks.features.inputs import FRAME_RATE, Work
from benchmarks.page.browser import settle
from benchmarks.page.memory import drag, open_photo
from posable.core.pictures import write_png

SMALL_PHOTO = 0.1  # megapixels


class Feature(NamedTuple):
    """`python`, `command` and `page` take the `Inputs` and a size, and prepare all that is not to be timed."""

    unit: str
    size: int
    floor: Callable[[int], Work]
    python: Callable | None = None  # returns the function to time
    command: Callable | None = None  # returns the words after `posable`
    page: Callable | None = None  # takes the page too, and returns the function to time
    grows: bool = True


def drawn(count):
    return Work(drawn=count)


def edits(edit, on_page=None):
    """Return the feature of making an edit several times, and looking at each result."""

    def python(inputs, count):
        editor = inputs.editor()
        return lambda: [(edit(inputs, editor, step), editor.image) for step in range(count)]

    def page(inputs, count, page):
        return lambda: [(on_page(page, step), settle(page)) for step in range(count)]

    return Feature("edits", 2, drawn, python, page=on_page and page)


def masked_drag(inputs, editor, step):
    editor.mask = (0, editor.size[1] // 2, *editor.size)
    inputs.dragged(editor, step)


def many_points(inputs, count):
    editor = inputs.editor()
    points = np.random.default_rng(0).uniform(0.3, 0.7, (count, 2)) * editor.size
    return lambda: (editor.drag([(point, point * 1.03) for point in points]), editor.image)


def resuming(inputs, steps):
    editor = inputs.editor()
    for step in range(steps):
        editor.new_look(step)

    def save_and_resume():
        editor.save_session(path := inputs.out(".posable"))
        return posable.Editor.resume(inputs.model, path).image

    return save_and_resume


def editing_a_photo(inputs, megapixels):
    photo = inputs.photo(megapixels)
    return lambda: inputs.dragged(posable.Editor(inputs.model, photo=photo)).save(inputs.out(".jpg"))


def editing_a_photo_on_the_page(inputs, megapixels, page):
    photo = inputs.photo(megapixels)
    return lambda: (open_photo(page, photo), drag(page, (0.45, 0.55), (0.47, 0.55)), download(page, "Save JPEG"))


def applying(inputs, source):
    editor = inputs.dragged(inputs.editor())

    def apply():
        for result in posable.apply(editor, source, inputs.out()):
            if result.problem:
                raise SystemExit(result.problem)

    return apply


def animating(inputs, **options):
    editor = inputs.dragged(inputs.editor())
    return lambda: editor.save_animation(inputs.out(".mp4"), **options)


def animating_on_the_page(inputs, frames, page):
    drag(page, (0.5, 0.6), (0.54, 0.6))
    page.get_by_role("tab", name="Animate").click()
    page.select_option("#format", ".mp4")
    page.get_by_label("Seconds").fill(str(frames / FRAME_RATE))
    return lambda: download(page, "Save animation")


def download(page, button):
    with page.expect_download(timeout=900_000) as started:
        page.get_by_role("button", name=button).click()
    started.value.path()


def training(inputs, count):
    data = inputs.photos(count, SMALL_PHOTO)
    return lambda: posable.train(data, inputs.out(), preset="debug", steps=1, only_generator=True, callbacks=[])


def evaluation(name, pictures, embedded, *methods):
    """Return the feature of one `eval`, each of whose samples takes so many pictures, of which some are embedded."""
    options = {"method": methods} if methods else {}
    words = [f"--method={method}" for method in methods]
    return Feature(
        "samples",
        2,
        lambda count: Work(drawn=pictures * count, embedded=embedded * count),
        lambda inputs, count: lambda: posable.run_evaluation(name, inputs.model, samples=count, **options),
        lambda inputs, count: ["eval", name, inputs.model.source, "--samples", count, "--json", *words],
    )


def replay(command, inputs, *words, suffix=""):
    """Return the words of a command that starts from a saved session."""
    return [command, inputs.session, *words, "--model", inputs.model.source, "--out", inputs.out(suffix)]


FEATURES = {
    "open": Feature(
        "models",
        1,
        drawn,
        lambda inputs, _: lambda: posable.Editor(posable.load(inputs.model.source)).image,
        lambda inputs, _: ["info", inputs.model.source],
        lambda inputs, _, page: lambda: (page.reload(), settle(page)),
        grows=False,
    ),
    "sample": Feature(
        "pictures",
        8,
        lambda count: Work(drawn=count, written=count),
        lambda inputs, count: (
            lambda: [write_png(inputs.editor(seed).image, inputs.out(".png")) for seed in range(count)]
        ),
        lambda inputs, count: ["sample", inputs.model.source, "--seeds", f"1-{count}", "--out", inputs.out()],
    ),
    "drag": edits(
        lambda inputs, editor, step: inputs.dragged(editor, step),
        lambda page, step: drag(page, (0.5, 0.6), (0.5 + 0.04 * (-1) ** step, 0.6)),
    ),
    "drag-points": Feature("points", 3, lambda _: drawn(1), many_points),
    "drag-masked": edits(masked_drag),
    "rotate": edits(lambda _, editor, step: editor.rotate(yaw=8 * (-1) ** step)),
    "transform": edits(
        lambda _, editor, step: editor.transform(
            np.outer([0.3, 0.7], editor.size).ravel().tolist(), angle=8 * (-1) ** step
        )
    ),
    "slider": edits(lambda _, editor, step: editor.set_slider(editor.sliders[0].name, (step + 1) / 20)),
    "new-look": edits(lambda _, editor, step: editor.new_look(step), lambda page, _: page.locator("#new_look").click()),
    "session": Feature("steps", 10, lambda _: drawn(1), resuming),
    "photo": Feature(
        "megapixels",
        1,
        lambda megapixels: Work(drawn=2, decoded=megapixels, encoded=megapixels),
        editing_a_photo,
        page=editing_a_photo_on_the_page,
    ),
    "apply": Feature(
        "photos",
        1,
        lambda count: Work(drawn=2 * count, decoded=count, encoded=count),
        lambda inputs, count: applying(inputs, inputs.photos(count)),
        lambda inputs, count: replay("apply", inputs, inputs.photos(count)),
    ),
    "animation": Feature(
        "frames",
        10,
        drawn,
        lambda inputs, frames: animating(inputs, of="step", seconds=frames / FRAME_RATE),
        lambda inputs, frames: replay("render", inputs, "--of=step", "--seconds", frames / FRAME_RATE, suffix=".mp4"),
        animating_on_the_page,
    ),
    "driving": Feature(
        "frames",
        10,
        drawn,
        lambda inputs, frames: animating(inputs, drive=inputs.video(frames)),
        lambda inputs, frames: replay("render", inputs, "--drive", inputs.video(frames), suffix=".mp4"),
    ),
    "apply-video": Feature(
        "frames",
        10,
        drawn,
        lambda inputs, frames: applying(inputs, inputs.video(frames)),
        lambda inputs, frames: replay("apply", inputs, inputs.video(frames)),
    ),
    "check": Feature(
        "pictures",
        50,
        lambda count: Work(decoded=SMALL_PHOTO * count),
        command=lambda inputs, count: ["check", inputs.photos(count, SMALL_PHOTO), "--json"],
    ),
    "train-one-step": Feature(
        "pictures",
        50,
        lambda count: Work(decoded=SMALL_PHOTO * count),
        training,
        lambda inputs, count: [
            *("train", inputs.photos(count, SMALL_PHOTO), "--out", inputs.out()),
            *("--preset=debug", "--steps=1", "--only-generator"),
        ],
    ),
    "eval-quality": evaluation("quality", 1, 1),
    "eval-identity": evaluation("identity", 3, 3),
    "eval-layout": evaluation("layout", 3, 3),
    "eval-spectrum": evaluation("spectrum", 0, 0)._replace(floor=lambda count: Work(swept=count)),
    "eval-transformer": evaluation("transformer", 4, 4, "transformer-32", "sefa-greedy"),
    "eval-drag": evaluation("drag", 8, 0, "solver"),
    "eval-inversion": evaluation("inversion", 8, 9),
    "export": Feature(
        "models",
        1,
        drawn,
        lambda inputs, _: lambda: posable.export_onnx(inputs.model, inputs.out(".onnx")),
        lambda inputs, _: ["export", inputs.model.source, "--out", inputs.out(".onnx")],
        grows=False,
    ),
}
