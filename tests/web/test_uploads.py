"""Uploads that are cut short or do not fit, and the files and the process of a training job on Windows."""

import http.client
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from editor_client import address_of, client_of, serving_here

from posable.web.training.job import Job, Order

SIZE = 1 << 20
FORM_START = b'--b\r\nContent-Disposition: form-data; name="picture"; filename="a.png"\r\n\r\n'


@pytest.fixture
def client(tmp_path, monkeypatch):
    """A client of an editor that keeps its work and its temporary files in the test's folder."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with serving_here(tmp_path / "work") as address, client_of(address) as client:
        yield client


def new_run(client, size):
    return f"/runs/{client.request('POST', '/runs', name='cats', size=size)[1]['id']}"


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("It never happened.")


def fragments(folder):
    return [Path(root, name) for root, _, names in os.walk(folder) for name in names if name in ("a.zip", "model")]


@contextmanager
def half_sent(client, folder, method, path, name="a.zip", kind="application/zip"):
    """Send half of an upload, wait until the editor is writing it, and cut the connection when the context ends."""
    address = urlsplit(address_of(client.address, path, name=name))
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        headers = {"Content-Length": str(SIZE), "Content-Type": kind}
        connection.request(method, f"{address.path}?{address.query}", FORM_START + bytes(SIZE // 2), headers)
        wait_for(lambda: fragments(folder))
        yield


def test_a_cut_upload_leaves_nothing_and_can_be_sent_again(client, tmp_path):
    run = new_run(client, SIZE)
    pictures = f"/tabs/{client.tab().work}/pictures"
    form = "a", "multipart/form-data; boundary=b"
    for request in (("PUT", f"{run}/data"), ("POST", "/model"), ("POST", pictures), ("POST", pictures, *form)):
        with half_sent(client, tmp_path, *request):
            pass
        wait_for(lambda: not fragments(tmp_path))
    assert client.request("PUT", f"{run}/data", b"x" * SIZE, name="a.zip")[0] == 204
    assert [file.read_bytes() for file in fragments(tmp_path)] == [b"x" * SIZE]
    assert client.get(run)["problem"] is None


def test_a_run_is_deleted_whole_while_a_file_is_still_arriving(client, tmp_path):
    run = new_run(client, SIZE)
    with half_sent(client, tmp_path, "PUT", f"{run}/data"):
        assert client.request("DELETE", run)[0] == 204
    assert list(tmp_path.glob("work/runs/*")) == []


def test_a_part_of_the_files_is_neither_checked_nor_trained(client, tmp_path):
    run = new_run(client, 150)
    client.request("PUT", f"{run}/data", bytes(33), name="deep/down/a.png")
    status, refusal = client.request("POST", f"{run}/check", fit="pad")
    assert (status, refusal.partition(".")[0]) == (400, "Only 22% of these files arrived")
    assert client.get(run)["problem"] == refusal
    assert client.request("POST", f"{run}/start", minutes=1)[0] == 400
    next(tmp_path.glob("work/runs/*/order.json")).write_text('{"version": 1, "title": "cats"}')  # from release 0.6
    assert "may not all have arrived" in client.request("POST", f"{run}/check", fit="pad")[1]


def test_what_would_fill_the_disk_is_refused_before_it_is_copied(client, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=SIZE // 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "no room for cats: it takes 3,000 MB" in client.request("POST", "/runs", name="cats", size=3 * 10**9)[1]
    assert "no room for a.pkl" in client.request("POST", "/model", bytes(SIZE // 2 + 1), name="a.pkl")[1]
    assert list(tmp_path.glob("work/runs/*")) == []


@pytest.fixture
def open_files_stay(monkeypatch):
    """Refuse, as Windows does, to delete a file that this process has open."""
    unlink = os.unlink

    def unlink_as_windows(path, *, dir_fd=None):
        status = os.lstat(path, dir_fd=dir_fd)
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208 (names, not paths)
            try:
                is_open = os.path.samestat(status, os.fstat(descriptor))
            except OSError:  # the listing's own
                continue
            if is_open:
                raise PermissionError(13, "The file is being used by another process")
        unlink(path, dir_fd=dir_fd)

    monkeypatch.setattr(os, "unlink", unlink_as_windows)


@pytest.mark.usefixtures("open_files_stay")
def test_on_windows_a_run_is_deleted_with_its_lock_or_else_keeps_its_name(client, tmp_path):
    run = new_run(client, 1)
    client.request("PUT", f"{run}/data", b"x", name="a.zip")
    with fragments(tmp_path)[0].open():
        status, refusal = client.request("DELETE", run)
    assert (status, "used by another process" in refusal, client.get(run)["title"]) == (400, True, "cats")
    assert client.request("DELETE", run)[0] == 204
    assert list(tmp_path.glob("work/runs/*")) == []


@pytest.mark.usefixtures("open_files_stay")
def test_on_windows_work_is_deleted_with_its_lock(client, tmp_path):
    (folder := tmp_path / "work/work" / ("0" * 32)).mkdir()
    (folder / "session.json").touch()
    assert client.request("DELETE", f"/library/work/{folder.name}")[0] == 204
    assert not folder.exists()


def test_a_job_hears_the_editor_end_with_no_thread_on_standard_input(tmp_path):
    """On Windows, NumPy cannot be imported while a thread waits for a pipe that is the standard input."""
    (job := Job(tmp_path)).write(Order(title="cats"))
    job.wanted.touch()
    program = """
import os, pathlib, time
from posable.cli.train_job import Job, StopRequest
stop = StopRequest(Job(pathlib.Path()))
print(os.path.samestat(os.fstat(0), os.stat(os.devnull)), stop.is_set(), flush=True)
while not stop.is_set():
    time.sleep(0.01)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, **pipes) as process:
        assert process.stdout.readline().split() == [b"True", b"False"]
        process.stdin.close()
        assert process.wait(60) == 0
