import gzip
import io
import shutil
import tarfile
import tracemalloc
import zipfile
from contextlib import closing, suppress
from types import SimpleNamespace

import numpy as np
import pytest
from clips import read_all, write_tar
from support import draw_picture, write_pictures

import posable
from posable.core.pictures import encoded
from posable.data.containers import tar_entries
from posable.data.entries import Entry
from posable.data.sources import open_source
from posable.data.spool import Spool

PNG = encoded(draw_picture(0), "PNG")


def special(name, kind, target="", size=0):
    member = tarfile.TarInfo(name)
    member.type = kind
    member.linkname = target
    member.size = size
    return member


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar"])
def test_a_tar_equals_its_folder_alone_or_inside_another(kind, tmp_path):
    folder = write_pictures(tmp_path / "set/é", 3).parent
    (folder / "é/._000.png").write_bytes(b"clutter")
    (folder / "empty.png").touch()
    pictures, found, _ = read_all(folder)
    tar = shutil.make_archive(tmp_path / "shards/a", kind, folder)
    np.testing.assert_equal(read_all(tar)[0], pictures)
    assert read_all(tar)[1] == found
    for outer in (tmp_path / "shards", shutil.make_archive(tmp_path / "all", "zip", tmp_path / "shards")):
        assert read_all(outer)[1].fingerprint == found.fingerprint
        assert read_all(outer, unpack=False)[0] == {}


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_hostile_members_are_named_and_touch_nothing(mode, tmp_path):
    outside = write_pictures(tmp_path / "outside", 1) / "000.png"
    deepest = write_tar(tmp_path / "deepest.tar", [("x.png", PNG)]).read_bytes()
    members = [
        ("a/good.png", PNG),
        ("../escape.png", PNG),
        ("a/../../escape2.png", PNG),
        (f"{tmp_path}/absolute.png", PNG),
        ("inner.tar", write_tar(tmp_path / "inner.tar", [("deepest.tar", deepest)]).read_bytes()),
        special("hard.png", tarfile.LNKTYPE, "./a/good.png"),
        special("a/soft.png", tarfile.SYMTYPE, "good.png"),
        special("leak.png", tarfile.SYMTYPE, str(outside)),
        special("loop.png", tarfile.SYMTYPE, "loop.png"),
        special("pipe.png", tarfile.FIFOTYPE),
    ]
    tar = write_tar(tmp_path / "outside/set.tar", members, mode)
    before = sorted(tmp_path.rglob("*"))
    pictures, found, _ = read_all(tar)
    assert [*pictures] == ["a/good.png", "a/soft.png", "hard.png"]
    causes = [skipped.reason.partition(": ")[2] for skipped in found.skipped]
    expected = ["leads out"] * 3 + ["inside another", "links to no file", "links to no file", "not a regular file"]
    assert all(words in cause for words, cause in zip(expected, causes, strict=True))
    assert sorted(tmp_path.rglob("*")) == before


def test_a_damaged_tar_is_refused_and_never_taken_for_a_shorter_one(tmp_path):
    tar = tmp_path / "set.tar"
    whole = write_tar(tar, [(f"{index}.png", PNG) for index in range(3)]).read_bytes()
    second = whole.index(b"1.png")
    packed = gzip.compress(whole)
    cut = [whole[:length] for length in (0, 100, 600, second, second + 100, second + 600)]
    broken = [whole[:second] + b"?" + whole[second + 1 :], packed[:-40], packed[:-8] + bytes(8)]
    endless_name = special("name", tarfile.GNUTYPE_LONGNAME, size=2**32).tobuf(tarfile.GNU_FORMAT)
    for content in (*cut, *broken, whole[:second] + endless_name):
        tar.write_bytes(content)
        with pytest.raises(posable.PosableError, match=r"^Cannot read .*set\.tar: it is damaged or cut short .*\.$"):
            open_source(tar)
        assert [skipped.file for skipped in read_all(tmp_path)[1].skipped] == ["set.tar"]


def test_a_compressed_tar_is_read_once_in_little_memory(tmp_path):
    class Counting(io.BytesIO):
        count = 0

        def read(self, size=-1):
            self.count += len(content := super().read(size))
            return content

    random = np.random.default_rng(0)
    members = [(f"{index:03d}", random.bytes(40_000)) for index in range(200, 0, -1)]
    file = Counting(content := write_tar(tmp_path / "set.tgz", members, "w:gz").read_bytes())
    tracemalloc.start()
    with closing(Spool()) as spool:
        entries = tar_entries(Entry("set.tgz", None, None), "", spool, lambda: None, file)
        assert all(entry.open().read() == member[1] for entry, member in zip(entries[::-1], members[::-1], strict=True))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert file.count < 1.1 * len(content)
    assert peak < len(content) / 4


def test_a_tar_in_a_zip_is_not_unpacked_again_for_each_picture(tmp_path, monkeypatch):
    tar = write_tar(tmp_path / "set.tar", [(f"{index}.png", PNG) for index in range(20)])
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tar, "set.tar")
    with closing(open_source(tmp_path / "set.zip")) as source:
        monkeypatch.delattr(zipfile.ZipFile, "open")
        assert [entry.open().read() for entry in source.entries] == [PNG] * 20


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_damage_anywhere_in_a_zip_skips_a_file_or_refuses_it(method, tmp_path):
    path = tmp_path / "set.zip"
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("é.png", PNG)
        archive.write(write_tar(tmp_path / "set.tar", [("a.png", PNG)]), "set.tar")
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xA5]) + whole[place + 1 :])
        with suppress(posable.PosableError):
            for picture in read_all(path)[0].values():
                np.testing.assert_equal(picture, next(iter(read_all(tmp_path / "set.tar")[0].values())))


def test_unpacking_stops_before_the_disk_is_full(tmp_path, monkeypatch):
    tar = write_tar(tmp_path / "bomb.tar.gz", [("zeros.png", bytes(3_000_000))], "w:gz")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4_000_000))
    with pytest.raises(posable.PosableError, match="Set TMPDIR"):
        open_source(tar)
