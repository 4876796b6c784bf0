import pytest
from support import tiny_model

import posable
from posable.core.model_file import write_model
from posable.web.shelf import MAX_UPLOADED, Shelf


def test_only_its_own_old_uploads_are_deleted_and_a_generator_is_found_under_any_key(tmp_path):
    write_model(own := tmp_path / "models/mine.safetensors", tiny_model())
    shelf, keys = Shelf({"first": tiny_model()}, posable.load, own.parent), []
    for levels in range(2, MAX_UPLOADED + 4):
        write_model(tmp_path / "upload", tiny_model(levels=levels))
        keys.append(shelf.add(tmp_path / "upload", f"{levels} levels"))
    assert own.exists()
    assert len(shelf.titles()) == 1 + MAX_UPLOADED
    with pytest.raises(posable.PosableError, match="not open here"):
        shelf.take(keys[0])
    assert Shelf({"again": tiny_model(levels=2)}, posable.load, own.parent).take(keys[0])[0] == "again"
