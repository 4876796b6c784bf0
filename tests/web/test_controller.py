"""Commands that overlap one another, taken a step at a time so that their order is certain."""

import gc
import io
import zipfile

import numpy as np
import pytest
from browsing import detail
from PIL import Image
from pydantic_core import to_json
from support import difference, draw_picture, locate_patch, tiny_model

import posable
from posable.core.pictures import encoded
from posable.edit import examples
from posable.edit.renderer import Renderer
from posable.edit.session.kept_sliders import KeptSliders
from posable.photo import inversion, tuning
from posable.photo.source import open_photo
from posable.web.controller import FIT_JOB, STILL_FITTING, EditorController
from posable.web.exports import MAX_PENDING
from posable.web.left_jobs import LeftJobs
from posable.web.protocol.commands import parse
from posable.web.uploads import UploadedPictures


def send(controller, kind, **fields):
    return controller.handle(parse(to_json({"type": kind, **fields})))


def content_of(download):
    with io.BytesIO(download) if isinstance(download, bytes) else download as file:
        return file.read()


def finish(controller):
    """Step until the controller is idle, and return the content of each download that became ready."""
    downloads = []
    while True:
        frame = controller.handle(None).frame
        downloads += [content_of(controller.exports.take(download.id)()) for download in frame.downloads]
        if not frame.busy:
            return downloads


def test_a_drag_still_lands_when_the_command_after_it_is_refused(cats):
    controller = EditorController(posable.Editor(cats))
    send(controller, "grab", points=[[64, 86]])
    send(controller, "move", targets=[[74, 86]])
    send(controller, "release")
    assert send(controller, "grab", points=[]).frame.error
    finish(controller)
    expected = posable.Editor(cats)
    expected.drag([((64, 86), (74, 86))])
    assert controller.editor.history == expected.history
    assert np.array_equal(controller.editor.image, expected.image)


def test_an_animation_is_of_the_work_as_it_was_whatever_is_done_while_it_is_drawn(tmp_path):
    controller = EditorController(posable.Editor(tiny_model()))
    send(controller, "redraw", part="picture", seed=1)
    controller.editor.save_animation(tmp_path / "expected.webp", seconds=0.4)
    send(controller, "export_animation", suffix=".webp", seconds=0.4)
    send(controller, "export_animation", suffix=".gif", seconds=0.4)
    controller.handle(None)
    send(controller, "add_keyframe")
    send(controller, "redraw", part="picture", seed=2)
    send(controller, "paint", points=[[9, 9]], radius=0.2)
    first, second = send(controller, "undo").frame.jobs
    assert first.progress > second.progress == 0
    send(controller, "cancel_job", job=second.id)
    assert finish(controller) == [(tmp_path / "expected.webp").read_bytes()]


def test_exports_that_nobody_fetches_are_bounded_and_none_is_dropped():
    controller = EditorController(posable.Editor(tiny_model()))
    downloads = [send(controller, "export_picture", suffix=".png").frame.downloads[0] for _ in range(MAX_PENDING)]
    assert "being saved already" in send(controller, "export_picture", suffix=".png").frame.error
    for download in downloads:
        assert Image.open(io.BytesIO(controller.exports.take(download.id)())).copy() == controller.editor.image


@pytest.mark.parametrize("use", ["geometry", "appearance"])
@pytest.mark.parametrize("way", ["cancel", "disconnect"])
def test_a_pose_or_look_from_a_photo_that_is_stopped_half_way_applies_nothing(cats, photo, use, way):
    controller = EditorController(editor := posable.Editor(cats))
    send(controller, "redraw", part="look")
    send(controller, "undo")
    before = editor.image
    frame = send(controller, "use_photo", upload=controller.add_upload(open_photo(photo)), use=use).frame
    while editor.image == before:
        frame = controller.handle(None).frame
    assert [job.id for job in frame.jobs] == [FIT_JOB]
    if way == "cancel":
        assert send(controller, "cancel_job", job=FIT_JOB).frame.jobs == []
    else:
        controller.disconnect()
    assert (editor.image, editor.history, editor.can_redo) == (before, ["Seed 0", "New look"], True)


@pytest.mark.filterwarnings("ignore::posable.PoorFitWarning")
def test_a_fit_goes_on_through_a_stray_release_and_a_save():
    model = tiny_model()
    controller = EditorController(posable.Editor(model))
    send(controller, "use_photo", upload=controller.add_upload(open_photo(draw_picture(0))), use="open")
    send(controller, "release")
    assert send(controller, "export_picture", suffix=".png").frame.jobs
    finish(controller)
    assert controller.editor.latent.equal(posable.Editor(model, photo=draw_picture(0)).latent)


def test_a_slider_that_is_cancelled_or_refused_adds_nothing_and_its_uploads_are_deleted():
    controller = EditorController(posable.Editor(tiny_model(levels=3)))
    paths = []

    def upload(name, count):
        pictures = UploadedPictures(name)
        with zipfile.ZipFile(pictures.path, "x") as archive:
            for seed in range(count):
                archive.writestr(f"{seed}.png", encoded(draw_picture(seed), "PNG"))
        paths.append(pictures.path)
        return controller.add_upload(pictures)

    [job] = send(
        controller, "add_slider", title="A", low=upload("low", 1), high=upload("../" + "猫" * 99, 2)
    ).frame.jobs
    assert controller.handle(None).frame.jobs[0].progress > 0
    assert not send(controller, "cancel_job", job=job.id).frame.busy
    send(controller, "add_slider", title="A", low=upload("low", 1), high=upload("a/b.zip", 0))
    frame = controller.handle(None).frame
    assert (frame.error, frame.busy) == ("a/b.zip holds no pictures.", False)
    assert "model's own" in send(controller, "remove_slider", name=controller.editor.sliders[0].name).frame.error
    assert controller.editor.session.added_sliders == ()
    gc.collect()
    assert not any(path.parent.exists() for path in paths)


def upload_of(controller, *seeds):
    pictures = UploadedPictures("set.zip")
    with zipfile.ZipFile(pictures.path, "x") as archive:
        for seed in seeds:
            archive.writestr(f"{seed}.png", encoded(draw_picture(seed), "PNG"))
    return controller.add_upload(pictures)


@pytest.mark.parametrize("goes_to", ["the same work", "other work", "another model"])
def test_jobs_go_on_where_their_tab_goes(goes_to, tmp_path, monkeypatch):
    monkeypatch.setattr(inversion, "_STEPS_WITHOUT_ENCODER", 1)
    monkeypatch.setattr(examples, "_STEPS", 2)
    left = LeftJobs(tmp_path)
    first = EditorController(posable.Editor(model := tiny_model(levels=3)), "a", left)
    send(first, "redraw", part="picture", seed=1)
    first.editor.save_animation(tmp_path / "expected.webp", seconds=0.4)
    (picture,) = send(first, "export_picture", suffix=".png").frame.downloads
    encode = first.exports.take(picture.id)
    send(first, "export_animation", suffix=".webp", seconds=0.4)
    send(first, "add_slider", title="Mine", low=upload_of(first, 0), high=upload_of(first, 1))
    first.handle(None)
    first.disconnect()
    unsent = encode()
    editor = posable.Editor(tiny_model() if goes_to == "another model" else model)
    second = EditorController(editor, "a" if goes_to == "the same work" else "b", left)
    if goes_to != "the same work":
        assert finish(second) == []
    frame = send(second, "resume_jobs", work="a").frame
    assert [second.exports.take(each.id)() for each in frame.downloads] == [unsent]
    assert frame.jobs[0].progress > 0
    assert finish(second) == [(tmp_path / "expected.webp").read_bytes()]
    made = KeptSliders(tmp_path, model.generator).read() if goes_to == "another model" else editor.session.added_sliders
    assert [slider.title for slider in made] == ["Mine"]
    second.disconnect()
    assert finish(second) == []


@pytest.mark.filterwarnings("ignore::posable.PoorFitWarning")
def test_a_tuning_goes_on_through_a_pin_and_says_when_an_edit_stops_it(monkeypatch):
    monkeypatch.setattr(inversion, "_STEPS_WITHOUT_ENCODER", 1)
    monkeypatch.setattr(tuning, "_STEPS", 5)
    controller = EditorController(editor := posable.Editor(tiny_model(), photo=draw_picture(0)))

    def begin_tuning():
        frame = send(controller, "refit", tune=True).frame
        while not frame.jobs[0].title.startswith("Tuning"):
            frame = controller.handle(None).frame

    begin_tuning()
    frame = send(controller, "set_marks", pins=[[9, 9]], arrows=[]).frame
    assert (frame.state.pins, len(frame.jobs), frame.warning) == ([(9, 9)], 1, None)
    finish(controller)
    assert (editor.session.edit.inversion.stage, editor.session.marks.pins) == ("tuning", ((9, 9),))
    begin_tuning()
    assert "Tuning a copy of the model was stopped" in send(controller, "redraw", part="look").frame.warning


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_photo_is_not_posed_by_a_first_guess(cats, is_stopped):
    controller = EditorController(editor := posable.Editor(cats))
    send(controller, "use_photo", upload=controller.add_upload(open_photo(editor.image)), use="open")
    while editor.session.edit.inversion is None:
        controller.handle(None)
    if is_stopped:
        controller.disconnect()
    assert send(controller, "rotate", angle="roll", degrees=8).frame.warning == STILL_FITTING
    finish(controller)
    assert editor.session.edit.inversion.stage == "latent"
    assert editor.image == posable.Editor(cats).image
    send(controller, "rotate", angle="roll", degrees=8)
    assert editor.angles.roll == pytest.approx(8, abs=1)


def test_a_poor_look_asks_for_another_photo_as_it_has_no_crop_to_move(cats):
    controller = EditorController(posable.Editor(cats))
    wall = controller.add_upload(open_photo(Image.new("RGB", (160, 160), "white")))
    frame = send(controller, "use_photo", upload=wall, use="appearance").frame
    while frame.busy:
        frame = controller.handle(None).frame
    assert "Choose a photo" in frame.poor_fit


def test_pins_and_arrows_follow_a_slider_and_come_back_with_it(cats):
    controller = EditorController(editor := posable.Editor(cats, seed=7))
    nose, eye = (64, 84), (46, 62)
    send(controller, "set_marks", pins=[nose], arrows=[[eye, [50, 60]]])
    before = editor.image
    name = editor.sliders[0].name
    start = editor.slider_values[name]
    state = send(controller, "slide", name=name, value=start + 2).frame.state
    assert np.linalg.norm(np.subtract(state.pins[0], nose)) > 3
    assert state.pins[0] == pytest.approx(locate_patch(before, editor.image, nose), abs=1.5)
    ((tail, head),) = state.arrows
    assert tail == pytest.approx(locate_patch(before, editor.image, eye), abs=1.5)
    assert np.subtract(head, tail) == pytest.approx((4, -2), abs=0.02)
    assert send(controller, "slide", name=name, value=start).frame.state.pins[0] == pytest.approx(nose, abs=0.1)
    send(controller, "slide", name=name, value=start + 2)
    assert send(controller, "release").frame.state.pins == state.pins
    assert send(controller, "redraw", part="look").frame.state.pins == state.pins
    send(controller, "undo")
    assert send(controller, "undo").frame.state.pins == [nose]


def test_each_step_comes_back_with_its_own_mask():
    controller = EditorController(editor := posable.Editor(tiny_model()))
    masks = []
    for place in (None, [8, 8], None, [24, 24]):
        if place:
            send(controller, "paint", points=[place], radius=0.2)
        masks.append(editor.mask)
        send(controller, "redraw", part="look")
    for index in (0, 3, 1, 2, 0):
        send(controller, "go_to_step", index=index)
        assert editor.mask == masks[index]
    send(controller, "redo")
    assert editor.mask == masks[1]


@pytest.mark.parametrize("fails_in", ["a new look", "a slider", "a drag", "an export"])
def test_running_out_of_memory_is_a_message_and_editing_goes_on(fails_in, monkeypatch):
    controller = EditorController(editor := posable.Editor(tiny_model()))
    send(controller, "redraw", part="pose")
    before = editor.image
    step = editor.session.edit
    draw = Renderer.image

    def draw_only_this_step(renderer, edit, *arguments, **options):
        if edit is not step:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)")
        return draw(renderer, edit, *arguments, **options)

    commands = {
        "a new look": [("redraw", {"part": "look"})],
        "a slider": [("slide", {"name": editor.sliders[0].name, "value": 3})],
        "a drag": [("grab", {"points": [[16, 16]]}), ("move", {"targets": [[20, 16]]}), ("release", {})],
        "an export": [("export_animation", {"suffix": ".gif"})],
    }
    with monkeypatch.context() as patch:
        patch.setattr(Renderer, "image", draw_only_this_step)
        frames = [send(controller, kind, **fields).frame for kind, fields in commands[fails_in]]
        while frames[-1].busy:
            frames.append(controller.handle(None).frame)
    assert ["not enough memory" in frame.error for frame in frames if frame.error] == [True]
    assert editor.image == before
    assert send(controller, "redraw", part="look").frame.error is None
    assert editor.image != before


def test_a_large_held_picture_is_a_sharp_jpeg_and_lands_as_a_png(cats, monkeypatch):
    monkeypatch.setattr("posable.web.controller._QUICK_PNG", 64 * 64)
    controller = EditorController(editor := posable.Editor(cats))
    assert send(controller, "grab", points=[[64, 86]], number=7).frame.drag.motion.target == (64, 86)
    file, frame = send(controller, "move", targets=[[70, 86]])
    held = Image.open(io.BytesIO(file))
    assert (held.format, frame.is_lossy, frame.drag.motion.number, frame.drag.motion.target) == (
        "JPEG",
        True,
        7,
        (70, 86),
    )
    file, frame = send(controller, "release")
    landed = Image.open(io.BytesIO(file))
    assert (landed.copy(), frame.is_lossy, frame.drag.motion) == (editor.image, False, None)
    assert difference(held, landed) < 3
    assert detail(held) > 0.9 * detail(landed)
