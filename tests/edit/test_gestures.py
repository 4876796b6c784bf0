"""Stepping, committing and cancelling through the gesture controller."""

import pytest
from support import draw_picture, tiny_model

import posable


def begin_drag(gestures):
    gestures.begin_drag([(64, 86)]).aim([(74, 86)])


@pytest.mark.parametrize(
    "begin",
    [
        begin_drag,
        lambda gestures: gestures.begin_borrowing("appearance", draw_picture(0)),
        lambda gestures: gestures.begin_borrowing("geometry", draw_picture(0)),
        lambda gestures: gestures.slide("geometry 0", 3),
        lambda gestures: gestures.reseed(0.2, None),
    ],
)
def test_cancelling_takes_a_gesture_back_and_keeps_what_was_undone(cats, begin):
    editor = posable.Editor(cats)
    editor.new_look(1)
    editor.undo()
    before = editor.image
    begin(editor.gestures)
    editor.gestures.step()
    assert editor.image != before
    editor.gestures.cancel()
    assert (editor.image, editor.can_undo, editor.can_redo, editor.gestures.active) == (before, False, True, None)


def test_cancelling_a_photo_keeps_its_last_finished_stage():
    editor = posable.Editor(tiny_model())
    editor.begin_photo(draw_picture(0), (0, 0, 32, 32))
    editor.gestures.step()
    editor.gestures.cancel()
    assert (editor.image, editor.history) == (draw_picture(0), ["Seed 0", "Photo"])


def test_stepping_while_busy_lands_and_commits_a_released_drag(cats):
    editor, direct = posable.Editor(cats), posable.Editor(cats)
    direct.drag([((64, 86), (74, 86))])
    begin_drag(editor.gestures)
    editor.gestures.active.release()
    while editor.gestures.is_busy:
        editor.gestures.step()
    assert (editor.image, editor.history, editor.gestures.active) == (direct.image, ["Seed 0", "Drag"], None)
