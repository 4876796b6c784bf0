"""Commands that overlap one another, taken a step at a time so that their order is certain."""

import gc
import io
import zipfile

import numpy as np
import pytest
from PIL import Image
from pydantic_core import to_json
from support import draw_picture, tiny_model

import posable
from posable.core.pictures import encoded
from posable.edit.photo.source import open_photo
from posable.web.controller import FIT_JOB, EditorController
from posable.web.exports import MAX_PENDING
from posable.web.protocol.commands import parse
from posable.web.uploads import UploadedPictures


def send(controller, kind, **fields):
    return controller.handle(parse(to_json({"type": kind, **fields})))


def finish(controller):
    """Step until the controller is idle, and return the content of each download that became ready."""
    downloads = []
    while True:
        frame = controller.handle(None).frame
        downloads += [controller.exports.take(download.id)() for download in frame.downloads]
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
