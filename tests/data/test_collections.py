import json
import os
import shutil
import tracemalloc
import zipfile
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image
from support import SHARED, draw_picture, needs_shared, write_pictures

import posable
from posable.data import dataset as dataset_module
from posable.data.dataset import Dataset
from posable.data.manifest import used_digests, write_manifest
from posable.data.own_pictures import encoded_sheet
from posable.data.reading import decode
from posable.data.sources import open_source
from posable.data.survey import describe_skipped, fit_picture, survey
from posable.evaluate.figures import write_figure


def look_at(path):
    with closing(open_source(path)) as source:
        found = survey(source, (16, 16), "crop", lambda _: None, lambda: None)
        return [source.names[index] for index in found.usable], found


@needs_shared
def test_the_sample_zips_give_their_true_pictures():
    cases = json.loads((SHARED / "inputs/expected.json").read_text("utf-8"))
    zips = {name: case for name, case in cases.items() if "images" in case}
    assert len(zips) == 5
    for name, case in zips.items():
        with closing(open_source(SHARED / "inputs" / name)) as source:
            sizes = {member: list(decode(source.open(index), member).size) for index, member in enumerate(source.names)}
        assert sizes == {key.replace("\\", "/"): size for key, size in case["upright_sizes"].items()}, name


def test_a_messy_folder_and_its_zip_agree(tmp_path):
    folder = write_pictures(tmp_path / "set/a/b", 2).parents[1]
    draw_picture(5).save(folder / "no extension", "JPEG")
    for clutter in (".DS_Store", "Thumbs.db", "a/._000.png", "a/caption.txt"):
        (folder / clutter).write_bytes(b"clutter")
    write_pictures(folder / "__MACOSX", 1)
    (write_pictures(folder / "runs/old", 1) / "posable-run.json").write_text("{}")
    (folder / "a/bad.jpg").write_bytes(b"")
    names, found = look_at(folder)
    assert names == ["a/b/000.png", "a/b/001.png", "no extension"]
    assert found.skipped == [("a/bad.jpg", "a/bad.jpg: the file is empty")]
    assert look_at(shutil.make_archive(tmp_path / "set", "zip", folder)) == (names, found)


def test_many_files_with_one_reason_take_one_line(tmp_path):
    whole = (write_pictures(tmp_path, 1) / "000.png").read_bytes()
    for number in range(102):
        (tmp_path / f"{number:03d}.npy").write_bytes(b"numbers")
    for length in (45, 60, 80, 100):
        (tmp_path / f"cut{length}.png").write_bytes(whole[:length])
    (tmp_path / "lost.jpg").write_bytes(b"numbers")
    (tmp_path / "empty: a (copy).jpg").touch()
    assert describe_skipped(look_at(tmp_path)[1].skipped) == [
        "skipped 103 files (102 .npy, 1 .jpg) like 000.npy: it is not a picture in a known format",
        "skipped 4 .png files like cut100.png: it is damaged or cut short",
        "skipped empty: a (copy).jpg: the file is empty",
    ]


def test_links_are_followed_once_and_odd_files_do_not_hang(tmp_path):
    folder = write_pictures(tmp_path / "set", 1)
    (folder / "loop").symlink_to(folder)
    (folder / "more").symlink_to(write_pictures(tmp_path / "elsewhere", 1))
    (folder / "gone.png").symlink_to(tmp_path / "nothing")
    os.mkfifo(folder / "pipe.png")
    names, found = look_at(folder)
    assert names == ["000.png", "more/000.png"]
    assert [skipped.file for skipped in found.skipped] == ["gone.png", "pipe.png"]


def test_a_damaged_member_is_skipped_and_a_cut_zip_is_refused(pictures, tmp_path):
    path = tmp_path / "set.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(pictures / "000.png", "bad.png")
        archive.write(pictures / "001.png", "good.png")
    content = bytearray(path.read_bytes())
    content[120] ^= 0xFF
    path.write_bytes(content)
    names, found = look_at(path)
    assert (names, [skipped.file for skipped in found.skipped]) == (["good.png"], ["bad.png"])
    path.write_bytes(content[:-30])
    with pytest.raises(posable.PosableError, match="whole zip"):
        open_source(path)


def test_names_in_another_encoding_stay_apart(pictures, tmp_path):
    path = tmp_path / "set.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("first-A.png", "first-B.png"):
            archive.write(pictures / "000.png", name)
    path.write_bytes(path.read_bytes().replace(b"first-A", b"first-\xe8").replace(b"first-B", b"first-\xe9"))
    assert len(look_at(path)[0]) == 2


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_members_that_share_a_name_are_all_read(pictures, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name in ("000.png", "001.png"):
            archive.write(pictures / name, "same.png")
    names, found = look_at(tmp_path / "set.zip")
    assert names == ["same.png", "same.png"]
    assert found.fingerprint == look_at(write_pictures(tmp_path / "set", 2))[1].fingerprint


@given(st.integers(1, 300), st.integers(1, 300))
def test_any_shape_is_taken(width, height):
    image = Image.new("RGB", (width, height), "red")
    assert fit_picture(image, (16, 16), "crop").getcolors() == [(256, (255, 0, 0))]
    red = (np.asarray(fit_picture(image, (16, 16), "pad"))[..., 1] == 0).sum()
    assert red == 16 * max(1, round(16 * min(width, height) / max(width, height)))


def test_pictures_past_the_cache_are_the_same(pictures, tmp_path, monkeypatch):
    order = [23, 0, 5, 4, 23]
    expected = [fit_picture(draw_picture(index), (16, 16), "crop") for index in order]
    for limit in (2**20, 5 * 16 * 16 * 3):
        monkeypatch.setattr(dataset_module, "CACHE_LIMIT", limit)
        with closing(Dataset(open_source(pictures), (16, 16), "crop", tmp_path)) as dataset:
            assert np.array_equal(dataset.load(order), expected)
    assert not list(tmp_path.iterdir())


def test_pictures_are_not_held_in_memory(tmp_path):
    source = open_source(write_pictures(tmp_path / "set", 300))
    tracemalloc.start()
    with closing(Dataset(source, (128, 128), "crop", tmp_path)):
        _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 300 * 128 * 128 * 3 / 4


def test_the_pictures_that_posable_draws_for_itself_are_not_data(tmp_path, monkeypatch):
    folder = write_pictures(tmp_path / "set", 2)
    for name in ("seed0000.png", "sheet.png", "posable-evaluation.png"):
        draw_picture(len(name)).save(folder / name)
    names, before = look_at(folder)
    assert len(names) == 5

    monkeypatch.setenv("POSABLE_WORK", str(folder / "work"))
    write_pictures(folder / "work/kept", 1)
    write_pictures(folder / "run/finished", 1)
    (write_pictures(folder / "run", 1) / "posable-run.json").write_text("{}")
    for name in ("posable-check.png", "posable-eval-quality.png", "posable-eval-drag-2.png"):
        draw_picture(9).save(folder / name)
    (folder / "any name.png").write_bytes(encoded_sheet(draw_picture(9)))
    write_figure(Figure((1, 1)), folder / "chart.png")
    names_after, after = look_at(folder)
    assert (names_after, after.fingerprint) == (names, before.fingerprint)
    assert [skipped.file for skipped in after.skipped] == ["any name.png", "chart.png"]


@pytest.mark.parametrize("zipped", [False, True])
def test_a_chart_that_a_run_began_with_stays_among_its_pictures(zipped, tmp_path):
    folder = write_pictures(tmp_path / "set", 2)
    draw_picture(7).save(folder / "plain.png")
    with closing(Dataset(open_source(folder), (16, 16), "crop", tmp_path)) as began:
        write_manifest(began, tmp_path / "manifest")
    (folder / "plain.png").rename(folder / "posable-eval-drag.png")
    draw_picture(8).save(folder / "posable-eval-layout.png")
    data = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "set") if zipped else folder
    with closing(open_source(data, used_digests(tmp_path / "manifest"))) as source:
        assert survey(source, (16, 16), "crop", lambda _: None, lambda: None).fingerprint == began.survey.fingerprint
    assert len(look_at(data)[0]) == 2
