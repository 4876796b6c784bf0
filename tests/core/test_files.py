"""Atomic writes, and which files an output may replace."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from posable import PosableError
from posable.core.files import digest_of, replacing
from posable.core.outputs import write_output


def replace(path, content, **options):
    with replacing(path, **options) as file:
        file.write(content)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_two_writers_of_one_file_each_leave_it_whole(tmp_path):
    with replacing(tmp_path / "file") as slow:
        slow.write(b"the slow")
        slow.flush()
        replace(tmp_path / "file", b"the quick and longer one")
        assert (tmp_path / "file").read_bytes() == b"the quick and longer one"
        slow.write(b" one")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("file", b"the slow one")]


def test_many_writers_of_one_output_all_succeed(tmp_path):
    contents = [bytes([number]) * (1000 + number) for number in range(60)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda content: write_output(tmp_path / "file", content), contents))
    assert (tmp_path / "file").read_bytes() in contents


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode_and_is_never_more_open_meanwhile(tmp_path, mode):
    (path := tmp_path / "file").touch()
    path.chmod(mode)
    with replacing(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert mode_of(path) == mode


def test_a_new_file_has_the_usual_mode_unless_it_is_private(tmp_path):
    (usual := tmp_path / "usual").touch()
    replace(longest := tmp_path / ("n" * 255), b"")
    assert mode_of(longest) == mode_of(usual)
    replace(usual, b"", private=True)
    assert mode_of(usual) == 0o600


@pytest.mark.parametrize("work", ["work", "a file/work"])
def test_an_output_replaces_only_an_unchanged_earlier_output(tmp_path, monkeypatch, work):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("POSABLE_WORK", str(tmp_path / work))
    path = tmp_path / "out.png"
    for content in (b"first", b"second"):
        write_output(path, content)
    with pytest.raises(PosableError, match="original"):
        write_output(path, b"third", inputs={digest_of(path)})
    (tmp_path / "backup").mkdir()
    path.rename(renamed := tmp_path / "backup/out.png")
    path.write_bytes(b"retouched")
    for users_own in (path, renamed):
        with pytest.raises(PosableError, match="did not write"):
            write_output(users_own, b"third")
    assert (path.read_bytes(), renamed.read_bytes()) == (b"retouched", b"second")
    write_output(path, b"retouched")
    write_output(renamed, b"third", overwrite=True)
    assert renamed.read_bytes() == b"third"


def test_a_killed_writers_partial_file_is_cleared_and_a_living_ones_is_not(tmp_path):
    program = """
import pathlib, sys
from posable.core.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"half")
    file.flush()
    print(flush=True)
    input()
"""
    (users_own := tmp_path / ".notes.partial").write_text("mine")
    command = [sys.executable, "-c", program, tmp_path / "theirs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        (partial,) = tmp_path.glob(".theirs.*")
        os.utime(partial, (0, 0))
        replace(tmp_path / "ours", b"")
        assert partial.exists()
        writer.kill()
    replace(tmp_path / "ours", b"")
    assert sorted(tmp_path.iterdir()) == [users_own, tmp_path / "ours"]
