"""Kept work and kept models: nothing is deleted unasked, and work finds its model."""

import gc
import shutil
import time
import weakref

import numpy as np
import pytest
from editor_client import client_of, serving_here
from PIL import Image
from support import REPOSITORY, difference, tiny_model

import posable
from posable.core.model_file import write_model
from posable.web.app_state import MISSING_WORK

STORED = REPOSITORY / "tests/stored/work-folder-v1"


def assert_shows_the_discs(picture):
    """The work is a masked look on a photo. It is drawn in today's way, so only its place is as it was."""
    (photo,) = STORED.glob("folder/work/*/b8d17a6c*.png")
    new, old = (
        (np.asarray(each) != np.asarray(Image.open(photo))).any(2)
        for each in (picture, Image.open(STORED / "discs.png"))
    )
    assert (new & old).sum() > 0.9 * (new | old).sum()


@pytest.fixture(scope="module")
def other_model():
    """A model that is not the one in the stored work folder."""
    return tiny_model(levels=2)


def model_file(folder, levels):
    write_model(file := folder / f"{levels} levels.safetensors", tiny_model(levels=levels))
    return file


def make_work(client, **place):
    """Make one change in a new tab, wait until it is kept, and close the tab."""
    tab = client.tab(**place)
    tab.do("redraw", part="picture", seed=3)
    assert tab.saved() == {"type": "save_status", "covers": 1, "exists": True, "problem": None}
    tab.close()
    return tab


def delete_once_closed(client, path, **query):
    """Delete something, waiting while the server is still letting go of a tab that was closed."""
    for _ in range(600):
        status, body = client.request("DELETE", path, **query)
        if status == 204 or "open in a tab" not in body:
            return status, body
        time.sleep(0.05)
    raise AssertionError(body)


def test_no_amount_of_work_or_uploads_deletes_any_and_all_open_at_once(tmp_path):
    work = tmp_path / "work"
    with serving_here(work, tiny_model(levels=2, channels=1)) as address, client_of(address) as client:
        first = make_work(client)
        for number in range(110):
            shutil.copytree(work / "work" / first.work, work / "work" / f"{number:032x}")
        keys = [client.upload("/model", model_file(tmp_path, levels)) for levels in (2, 3, 4, 5, 6)]
        assert client.request("POST", "/model", b"not a model", name="bad.pkl")[0] == 400
        tabs = [client.tab(model=key) for key in keys]
        assert [(tab.hello["model"]["key"], tab.hello["problems"]) for tab in tabs] == [(key, []) for key in keys]
        make_work(client, model=keys[0])
        library = client.get("/library")
        assert len(library["work"]) == 112
        models = {model["key"]: model for model in library["models"]}
        assert [models[key]["bytes"] for key in keys] == [
            (work / f"models/{key}.safetensors").stat().st_size for key in keys
        ]
        assert [models[key]["needed_by"] for key in (first.hello["model"]["key"], *keys)] == [111, 1, 0, 0, 0, 0]
        sizes = {entry["id"]: entry["bytes"] for entry in library["work"]}
        assert sizes[first.work] == sum(file.stat().st_size for file in (work / "work" / first.work).iterdir())


def test_a_model_leaves_memory_when_its_last_tab_has_closed(tmp_path):
    loaded = []

    def recording_load(path):
        loaded.append(weakref.ref((model := posable.load(path)).generator))
        return model

    with serving_here(tmp_path / "work", load=recording_load) as address, client_of(address) as client:
        tab = make_work(client, model=client.upload("/model", model_file(tmp_path, 3)))
        assert delete_once_closed(client, f"/library/work/{tab.work}")[0] == 204
        client.tab()
        gc.collect()
        assert [reference() for reference in loaded] == [None, None]


def test_a_model_that_work_needs_is_deleted_only_knowingly_and_is_then_named(tmp_path):
    file = model_file(tmp_path, 3)
    with serving_here(tmp_path / "work") as address, client_of(address) as client:
        key = client.upload("/model", file)
        watcher = client.tab(model=key)
        assert "open in a tab" in client.request("DELETE", f"/library/models/{key}")[1]
        watcher.close()
        tab = make_work(client, model=key)
        assert "kept work needs it" in delete_once_closed(client, f"/library/models/{key}")[1]
        assert delete_once_closed(client, f"/library/models/{key}", needed_by=1)[0] == 204
        assert not list(tmp_path.glob(f"work/models/{key}*"))
        refused = client.tab(work=tab.work, model=key)
        assert refused.work != tab.work
        assert file.name in refused.hello["problems"][0]
        client.upload("/model", file)
        assert client.tab(work=tab.work).picture == tab.picture


def test_work_and_dropped_sessions_find_a_model_whose_file_has_gone(tmp_path):
    file = model_file(tmp_path, 3)
    editor = posable.Editor(posable.load(file), seed=5)
    editor.save_session(session := tmp_path / "mine.posable")
    posable.Editor(posable.load(model_file(tmp_path, 2))).save_session(stranger := tmp_path / "stranger.posable")
    with serving_here(tmp_path / "work", editor.model) as address, client_of(address) as client:
        tab = make_work(client)
    file.unlink()
    with serving_here(tmp_path / "work") as address, client_of(address) as client:
        again = client.tab(work=tab.work)
        assert (again.work, again.picture, again.hello["model"]["title"]) == (tab.work, tab.picture, file.name)
        assert difference(client.tab(work=client.upload("/session", session)).picture, editor.image) == 0
        status, message = client.request("POST", "/session", stranger.read_bytes(), name=stranger.name)
        assert (status, "2 levels.safetensors" in message) == (400, True)


def test_the_bundled_cats_stay_in_library_beside_a_model_with_their_convolutions(tmp_path):
    relative = posable.load("cats@1")
    next(each for each in relative.generator.parameters() if each.ndim == 2).mul_(1.01)
    write_model(tmp_path / "earlier cats", relative)
    with serving_here(tmp_path / "work") as address, client_of(address) as client:
        client.upload("/model", tmp_path / "earlier cats")
        titles = [model["title"] for model in client.get("/library")["models"]]
        assert titles[1:] == ["cats@1 (bundled)", "cats@2 (bundled)", "earlier cats"]
        assert client.request("DELETE", "/library/models/cats@1")[0] == 400


def test_only_work_that_was_saved_once_is_reported_missing(tmp_path):
    with serving_here(tmp_path) as address, client_of(address) as client:
        untouched = client.tab()
        assert not untouched.saved()["exists"]
        assert client.get("/library")["work"] == []
        assert client.tab(work="1" * 32, new=1).hello["problems"] == []
        tab = make_work(client)
        assert delete_once_closed(client, f"/library/work/{tab.work}")[0] == 204
        for work in (tab.work, "../models"):
            assert client.tab(work=work).hello["problems"] == [MISSING_WORK]


def test_work_that_lacks_a_file_is_reported_in_a_plain_sentence(tmp_path):
    with serving_here(tmp_path) as address, client_of(address) as client:
        tab = make_work(client)
    next(tmp_path.glob("work/*/*.npy")).unlink()
    with serving_here(tmp_path) as address, client_of(address) as client:
        assert client.tab(work=tab.work).hello["problems"][0].startswith("That work is damaged")


def test_damaged_work_is_reported_and_left_as_it_is(tmp_path):
    with serving_here(tmp_path) as address, client_of(address) as client:
        tab = make_work(client)
    record = tmp_path / "work" / tab.work / "session.json"
    record.write_text("{")
    with serving_here(tmp_path) as address, client_of(address) as client:
        assert "damaged" in make_work(client, work=tab.work).hello["problems"][0]
    assert record.read_text() == "{"


def test_a_second_editor_on_the_folder_gets_a_copy_and_cannot_delete_open_work(tmp_path):
    with (
        serving_here(tmp_path) as one,
        serving_here(tmp_path) as other,
        client_of(one) as client,
        client_of(other) as other_client,
    ):
        tab = client.tab()
        tab.do("redraw", part="look")
        tab.saved()
        copy = other_client.tab(work=tab.work)
        assert (copy.picture, copy.work != tab.work, copy.saved()["exists"]) == (tab.picture, True, True)
        assert "another editor" in other_client.request("DELETE", f"/library/work/{tab.work}")[1]


@pytest.mark.parametrize(("name", "title"), [("cats", "cats"), ("discs", "discs.safetensors")])
def test_a_work_folder_of_version_1_opens_whole(tmp_path, cats, other_model, name, title):
    def load(path):
        return cats if path == cats.source else posable.load(path)

    work = shutil.copytree(STORED / "folder", tmp_path / "work")
    with serving_here(work, other_model, load=load) as address, client_of(address) as client:
        library = client.get("/library")
        assert [(model["title"], model["needed_by"]) for model in library["models"]][3:] == [("discs.safetensors", 1)]
        work_id = next(entry["id"] for entry in library["work"] if entry["title"] == title)
        assert client.get(f"/library/work/{work_id}").startswith(b"\x89PNG")
        tab = client.tab(work=work_id)
        assert (tab.work, tab.hello["problems"]) == (work_id, [])
        if name == "cats":
            assert difference(tab.picture, Image.open(STORED / "cats.png")) < 1  # they may run in bfloat16
        else:
            assert_shows_the_discs(tab.picture)
        state = tab.state
        assert state["history"]["steps"] == ["Seed 0", "Drag" if name == "cats" else "Photo", "New look"]
        assert (len(state["keyframes"]), bool(state["mask"])) == ((0, False) if name == "cats" else (1, True))
        fresh = client.tab(model=tab.hello["model"]["key"])
        second = fresh.hello["model"]["sliders"][1]["name"]
        fresh.do("rename_slider", name=second, title="Another")
        fresh.saved()
        titles = client.tab(model=tab.hello["model"]["key"]).state["titles"].values()
        assert {f"My {name} slider", "Another"} <= set(titles)
        shown = tab.picture
        tab.do("undo")
        tab.saved()
    with serving_here(work, other_model, load=load) as address, client_of(address) as client:
        tab = client.tab(work=work_id)
        tab.do("redo")
        assert (tab.picture, tab.state["titles"]) == (shown, state["titles"] | {second: "Another"})


def test_work_of_version_1_on_the_given_model_gets_a_copy_of_it_at_the_start(tmp_path, other_model):
    work = shutil.copytree(STORED / "folder", tmp_path / "work")
    given = shutil.move(next(work.glob("models/*.safetensors")), tmp_path / "given.safetensors")
    with serving_here(work, posable.load(given)):
        given.unlink()
    with serving_here(work, other_model) as address, client_of(address) as client:
        work_id = next(entry["id"] for entry in client.get("/library")["work"] if entry["title"] != "cats")
        assert_shows_the_discs(client.tab(work=work_id).picture)


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data[:-3] + b"\1" + data[-2:]])
@pytest.mark.parametrize("is_uploaded", [True, False])
def test_a_damaged_copy_of_a_model_is_named_and_opening_its_file_again_repairs_it(tmp_path, damage, is_uploaded):
    file = model_file(tmp_path, 3)
    with serving_here(tmp_path / "work") as address, client_of(address) as client:
        tab = make_work(client, model=(key := client.upload("/model", file)))
    copy = tmp_path / f"work/models/{key}.safetensors"
    copy.write_bytes(damage(copy.read_bytes()))
    with serving_here(tmp_path / "work") as address, client_of(address) as client:
        refusal = f"The Library's copy of {file.name} is damaged. Open the model's file again to repair it."
        assert client.tab(work=tab.work).hello["problems"] == [refusal]
        assert client.request("GET", f"/library/models/{key}") == (400, refusal)
        if is_uploaded:
            client.upload("/model", file)
    first_model = None if is_uploaded else posable.load(file)
    with serving_here(tmp_path / "work", first_model) as address, client_of(address) as client:
        assert client.tab(work=tab.work).picture == tab.picture
        assert client.get(f"/library/models/{key}") == file.read_bytes()


def test_uploading_a_model_mends_the_work_on_a_damaged_copy_from_an_earlier_release(tmp_path, other_model):
    work = shutil.copytree(STORED / "folder", tmp_path / "work")
    copy = next(work.glob("models/*.safetensors"))
    with serving_here(work, other_model) as address, client_of(address) as client:
        work_id = next(entry["id"] for entry in client.get("/library")["work"] if entry["title"] != "cats")
    whole = shutil.copy(copy, tmp_path / "discs.safetensors")
    copy.write_bytes(copy.read_bytes()[:-100])
    with serving_here(work, other_model) as address, client_of(address) as client:
        client.upload("/model", whole)
        assert_shows_the_discs(client.tab(work=work_id).picture)
