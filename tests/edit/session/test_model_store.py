"""Work keeps its model, and finds it again by itself."""

import copy
import gc
import shutil
import weakref
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, difference, tiny_model

import posable
from posable.cli.render import render
from posable.core.identity import convolution_digest
from posable.core.model_file import write_model
from posable.edit.session.model_reference import ModelReference
from posable.edit.session.model_store import ModelStore


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_WORK", str(tmp_path / "work"))
    return tmp_path / "work"


def changed(model, part, path):
    """Save and load a copy whose first linear weight with this word in its name differs."""
    generator = copy.deepcopy(model.generator)
    next(weight for name, weight in generator.named_parameters() if part in name and weight.ndim == 2).mul_(1.5)
    write_model(path, replace(model, generator=generator))
    return posable.load(path)


def test_a_model_with_other_style_weights_is_refused_and_the_right_one_is_named(tmp_path):
    mine = changed(tiny_model(), "style", tmp_path / "mine.safetensors")
    posable.Editor(mine).save_session(tmp_path / "a.posable")
    for other in (tiny_model(), None):
        with pytest.raises(posable.PosableError, match=r"another model: mine\.safetensors"):
            posable.Editor.resume(other, tmp_path / "a.posable")
    assert str(tmp_path).encode() not in zipfile.ZipFile(tmp_path / "a.posable").read("session.json")


def test_a_session_finds_the_bundled_model(cats, tmp_path):
    editor = posable.Editor(cats, seed=5)
    editor.save_session(tmp_path / "a.posable")
    assert difference(posable.Editor.resume(tiny_model(), tmp_path / "a.posable").image, editor.image) < 1


def test_a_session_outlives_more_training_by_the_run_and_by_the_library(pictures, tmp_path, work):
    run = tmp_path / "run"
    editor = posable.Editor(posable.train(pictures, run, preset="debug", steps=1, only_generator=True))
    editor.save_session(session := tmp_path / "a.posable")
    further = posable.train(pictures, run, steps=3, only_generator=True)
    assert not ModelReference.to(editor.model).is_drawn_by(ModelReference.to(further))

    render(session, tmp_path / "a.png")
    assert np.array_equal(Image.open(tmp_path / "a.png"), editor.image)

    shutil.rmtree(work)
    with pytest.raises(posable.PosableError, match="another model: run, step 1"):
        posable.Editor.resume(None, session)
    assert posable.Editor.resume(further, session).image == editor.image
    assert posable.Editor.resume(None, shutil.copy(session, run)).image == editor.image


def test_it_keeps_any_number_of_models_and_only_those_in_use_in_memory(tmp_path, work):
    store = ModelStore(work / "models")
    for levels in range(1, 7):
        write_model(tmp_path / "upload", tiny_model(levels=2 + levels // 2, channels=1 + 2 * (levels % 2)))
        key = store.add(tmp_path / "upload", f"model {levels}")
    assert store.add(tmp_path / "upload", "again") == key
    assert {entry.title for entry in ModelStore(work / "models").entries()} == {
        "cats@1 (bundled)",
        "cats@2 (bundled)",
        *(f"model {levels}" for levels in range(1, 7)),
    }
    model = store.open(key)
    assert store.open(key) is model
    freed = weakref.ref(model)
    del model
    gc.collect()
    assert freed() is None
    store.remove(key)
    with pytest.raises(posable.PosableError, match="no longer"):
        store.open(key)
    assert len(list((work / "models").iterdir())) == 2 * 5


def test_cats_with_other_seeds_stand_beside_the_bundled_ones_and_each_is_found(cats, tmp_path, work):
    earlier = changed(cats, "geometry.", tmp_path / "earlier.safetensors")
    store = ModelStore(work / "models")
    key = store.offer(earlier)
    assert [entry.title for entry in store.entries()] == ["earlier.safetensors", "cats@1 (bundled)", "cats@2 (bundled)"]
    assert [store.find(ModelReference.to(model)) for model in (earlier, cats)] == [key, "cats@1"]
    assert ModelStore(work / "models").find(ModelReference.to(earlier)) == "cats@1"
    assert store.keep(cats) == "cats@1"
    assert not work.exists()


def test_a_model_that_an_earlier_release_kept_is_found(work):
    model = tiny_model()
    key = convolution_digest(model.generator) + "0" * 16
    write_model(work / "models" / f"{key}.safetensors", model)
    (work / "models" / f"{key}.txt").write_text("Mine")
    store = ModelStore(work / "models")
    assert store.find(ModelReference.to(model)) == store.find(ModelReference(convolutions=key[:64])) == key
    assert store.title(key) == "Mine"
    assert store.keep(store.open(key)) == key


def test_a_version_1_session_that_fits_two_models_says_so(cats, tmp_path):
    restyled = changed(cats, "style", tmp_path / "restyled.safetensors")
    with pytest.warns(posable.AssumptionWarning, match=r"restyled\.safetensors, which is used, or cats@1"):
        posable.Editor.resume(restyled, REPOSITORY / "tests/stored/bundled-session-v1/session.posable")
