"""No photo's edit leaves the history, and those that are not shown rest on disk."""

import gc
import tempfile

import pytest
from support import draw_picture, tiny_model

import posable
from posable.edit.session import history

TINY = tiny_model()
CROP = (0, 0, 32, 32)
pytestmark = pytest.mark.filterwarnings("ignore::posable.PoorFitWarning")


def open_quickly(editor, seed):
    editor.begin_photo(draw_picture(seed), CROP).step()
    editor.commit()


def test_every_photo_stays_in_the_history_and_only_one_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    editor = posable.Editor(TINY, photo=draw_picture(0), crop=CROP, tune=True)
    shown = []
    for seed in range(1, 9):
        editor.new_look(seed)
        editor.mask = (2, 2, 20 + seed, 30)
        shown.append((len(editor.history) - 1, editor.image, editor.mask, editor.reconstruction))
        open_quickly(editor, seed)
    for step, *expected in shown:
        editor.go_to(step)
        assert [editor.image, editor.mask, editor.reconstruction] == expected
        assert sum(inversion.photo.storage.is_in_memory for inversion in editor.session.inversions) == 1
    assert not editor.session.inversions[0].tuned.is_in_memory
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("posable-*")} == {0o600}
    del editor
    gc.collect()
    assert not list(tmp_path.glob("posable-*"))


def test_a_photo_is_not_lost_when_it_cannot_be_put_on_disk(tmp_path, monkeypatch):
    editor = posable.Editor(TINY)
    open_quickly(editor, 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    editor.undo()
    editor.redo()
    assert editor.image == draw_picture(0)


def test_a_full_history_keeps_the_last_edit_of_each_photo(monkeypatch):
    monkeypatch.setattr(history, "DEPTH", 5)
    editor = posable.Editor(TINY)
    open_quickly(editor, 0)
    editor.new_look(1)
    edited = editor.image
    open_quickly(editor, 1)
    for seed in range(10):
        editor.new_pose(seed)
    assert editor.history == ["Seed 0", "New look", *["New pose"] * 4]
    editor.go_to(1)
    assert editor.image == edited


def test_a_photos_mask_survives_undo_reopening_and_redo(tmp_path):
    editor = posable.Editor(TINY)
    open_quickly(editor, 0)
    editor.mask = (2, 2, 28, 30)
    mask = editor.mask
    editor.undo()
    editor.save_session(tmp_path / "a.posable", whole=True)
    reopened = posable.Editor.resume(TINY, tmp_path / "a.posable")
    assert reopened.mask is None
    reopened.redo()
    assert reopened.mask == mask


@pytest.mark.parametrize("resumes", [False, True])
def test_saving_again_keeps_the_photos_that_the_file_held_and_adds_only_the_open_one(tmp_path, resumes):
    editor = posable.Editor(TINY)
    open_quickly(editor, 0)
    editor.new_look(1)
    edited = editor.image
    editor.save_session(path := tmp_path / "a.posable")
    editor = posable.Editor.resume(TINY, path) if resumes else editor
    for seed in (1, 2):
        open_quickly(editor, seed)
    editor.save_session(path)
    with pytest.warns(posable.OmissionWarning, match="leaves out 1 step"):
        editor.save_session(tmp_path / "new.posable")
    reopened = posable.Editor.resume(TINY, path)
    assert (reopened.history, reopened.image) == (["Photo", "New look", "Photo"], draw_picture(2))
    reopened.undo()
    assert reopened.image == edited
    assert posable.Editor.resume(TINY, tmp_path / "new.posable").history == ["Photo"]


def test_a_session_file_holds_the_edits_of_every_crop_of_its_photo(tmp_path):
    editor = posable.Editor(TINY)
    open_quickly(editor, 0)
    editor.new_look(1)
    editor.begin_photo(editor.session.edit.inversion.photo, (4, 4, 36, 36)).step()
    editor.save_session(tmp_path / "a.posable")
    assert posable.Editor.resume(TINY, tmp_path / "a.posable").history == ["Photo", "New look", "Crop"]
