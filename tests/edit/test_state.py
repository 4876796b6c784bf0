"""An edit means the same however it was reached, and a masked setting holds all over its mask."""

import numpy as np
import pytest
import torch
from support import CAT_BOX, difference, draw_picture, tiny_model

import posable
from posable.animate.timeline import animation_of
from posable.edit.transfer import is_untouched, transferred

TINY = tiny_model()
pytestmark = pytest.mark.filterwarnings("ignore::posable.PoorFitWarning")


def applied(editor):
    return transferred(editor.session, posable.Editor(TINY, seed=9).session.edit).latent


def open_quickly(editor, seed):
    editor.begin_photo(draw_picture(seed), (0, 0, 32, 32)).step()
    editor.commit()


@pytest.mark.parametrize("has_new_look", [False, True])
def test_a_detour_and_a_long_history_do_not_change_what_is_applied(has_new_look, tmp_path):
    editor = posable.Editor(TINY, seed=1)
    if has_new_look:
        editor.new_look(2)
    editor.set_slider("Pose 1", 2)
    expected = applied(editor)
    editor.add_keyframe()
    editor.new_look(3)
    editor.new_picture(4)
    editor.new_pose(5)
    editor.go_to_keyframe(0)
    assert torch.equal(applied(editor), expected)
    for _ in range(110):
        editor.set_slider("Pose 1", 2)
    editor.save_session(tmp_path / "a.posable")
    reopened = posable.Editor.resume(TINY, tmp_path / "a.posable")
    assert reopened.history == editor.history
    assert torch.equal(applied(reopened), expected)


def test_taking_the_own_look_back_leaves_nothing_to_apply():
    editor = posable.Editor(TINY, seed=1)
    editor.new_look(2)
    assert not is_untouched(editor.session)
    editor.new_look(1)
    assert is_untouched(editor.session)


@pytest.mark.parametrize("first", [(0, 0, 30, 60), (0, 0, 90, 60), (0, 0, 128, 60), (0, 30, 60, 128), (0, 0, 128, 128)])
@pytest.mark.parametrize("change", ["slider", "look"])
def test_a_setting_holds_all_over_a_mask_that_was_changed(cats, first, change):
    editor, direct = posable.Editor(cats, seed=7), posable.Editor(cats, seed=7)
    name = next(slider.name for slider in editor.sliders if slider.kind == "appearance")

    def set_to(each, value):
        each.set_slider(name, value) if change == "slider" else each.new_look(value)

    editor.mask = first
    set_to(editor, 3)
    before = np.asarray(editor.image)
    editor.mask = direct.mask = (0, 0, 128, 60)
    if change == "slider" and first[1] == 0:
        assert editor.slider_values[name] == pytest.approx(3)
    for value in (4, 2):
        set_to(editor, value)
        set_to(direct, value)
        ours, theirs = np.asarray(editor.image), np.asarray(direct.image)
        assert difference(ours[:52], theirs[:52]) < 0.2 < difference(ours[:52], before[:52]) / 10
        if first[1] and value == 2:  # across the new mask's edge, there is no band that lacks both changes
            plain = np.asarray(posable.Editor(cats, seed=7).image)
            rows = [difference(ours[row, 10:50], plain[row, 10:50]) for row in range(52, 63)]
            assert min(rows) > 0.4 * min(rows[0], rows[-1])
        assert difference(ours[60:], before[60:]) == 0
        assert editor.slider_values == pytest.approx(direct.slider_values, abs=1e-4)
    assert len(editor.session.edit.layers) <= 3


def test_other_changes_stay_in_their_own_area_when_the_mask_grows(cats):
    editor, direct = posable.Editor(cats, seed=7), posable.Editor(cats, seed=7)
    editor.mask = (0, 0, 40, 60)
    editor.new_look(3)
    before = np.asarray(editor.image)
    for each in (editor, direct):
        each.mask = (0, 0, 128, 60)
        each.set_slider(each.sliders[0].name, each.slider_values[each.sliders[0].name] + 0.01)
    assert difference(np.asarray(editor.image)[:, 40:], np.asarray(direct.image)[:, 40:]) == 0
    assert difference(np.asarray(editor.image)[:, :40], before[:, :40]) < 0.5


def test_the_keyframes_of_another_photo_are_never_animated_or_dropped_in_silence(tmp_path):
    editor = posable.Editor(TINY)
    open_quickly(editor, 0)
    for seed in (1, 2):
        editor.new_pose(seed)
        editor.add_keyframe()
    open_quickly(editor, 1)
    editor.new_pose(3)
    assert next(animation_of(editor.session).frames()) == draw_picture(1)
    with pytest.raises(posable.PosableError, match="another picture or photo"):
        editor.save_animation(tmp_path / "a.gif", "keyframes")
    with pytest.warns(posable.OmissionWarning, match="2 keyframes and 2 steps"):
        editor.save_session(tmp_path / "a.posable")


def test_a_correction_of_the_subject_reaches_earlier_keyframes_until_it_is_undone(cats, photo):
    editor = posable.Editor(cats)
    editor.begin_photo(photo, CAT_BOX).step()
    editor.new_look(3)
    editor.add_keyframe()
    editor.add_keyframe()
    uncorrected = editor.image
    editor.paint_subject((330, 60, 460, 316), erase=True)
    corrected = editor.image
    assert corrected != uncorrected
    assert next(animation_of(editor.session, "keyframes").frames()) == corrected
    editor.go_to_keyframe(0)
    assert editor.image == corrected
    editor.go_to(editor.history.index("New look"))
    assert next(animation_of(editor.session, "keyframes").frames()) == uncorrected
