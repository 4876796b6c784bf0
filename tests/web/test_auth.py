"""The token, the same-origin check, and the privacy of the work folder."""

import http.client
import os
import shutil
import signal
import socket
import stat
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import url2pathname

import pytest
from browsing import Tab
from editor_client import client_of, serving_here
from playwright.sync_api import expect
from support import REPOSITORY, run_cli, running, tiny_model, wait_for_line

from posable import PosableError
from posable.web.work_folder import WorkFolder

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


def request(address, path="/", method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=30)
    connection.request(method, path, headers=headers)
    return connection.getresponse()


def token_of(address):
    return parse_qs(urlsplit(address).query)["token"][0]


def cookie_of(address):
    return request(address, f"/?token={token_of(address)}").headers["Set-Cookie"]


def is_reachable_by_others(path, root):
    """Return whether another account could get from `root` to a file, going by the modes on the way."""
    on_the_way = [each for each in (path, *path.parents) if each.is_relative_to(root)]
    return all(each.stat().st_mode & 0o077 for each in on_the_way)


def reachable_contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and path.stat().st_size)
    return [file for file in files if is_reachable_by_others(file, root)]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/"),
        ("GET", "/?token=wrong"),
        ("GET", "/?token=%ff"),
        ("GET", "/main.js"),
        ("GET", "/socket"),
        ("GET", "/library"),
        ("GET", f"/library/work/{'0' * 32}"),
        ("DELETE", f"/library/work/{'0' * 32}"),
        ("GET", f"/library/models/{'0' * 80}"),
        ("POST", "/access"),
        ("POST", "/model"),
        ("GET", f"/tabs/{'0' * 32}/original"),
    ],
)
def test_nothing_is_answered_without_the_token(address, method, path):
    assert request(address, path, method).status == 403
    assert request(address, path, method, Cookie=cookie_of(address).partition("=")[0] + "=wrong").status == 403


def test_the_token_is_exchanged_for_a_lasting_cookie_that_scripts_cannot_read(address):
    cookie = cookie_of(address)
    assert ("HttpOnly" in cookie, "Max-Age" in cookie, token_of(address) in cookie) == (True, True, False)
    assert request(address, "/library", Cookie=cookie.partition(";")[0]).status == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_another_origin_is_refused_even_with_the_cookie(address, headers, status):
    headers = headers | {"Cookie": cookie_of(address).partition(";")[0]}
    response = request(address, **headers)
    assert response.status == status
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    handshake = request(address, "/socket", **headers, **UPGRADE)
    assert handshake.status == (101 if status == 200 else 403)
    handshake.close()


@pytest.mark.parametrize(
    "path",
    [
        "/../server.py",
        "/..%2fserver.py",
        "/%2e%2e/auth.py",
        "/static/main.js",
        "/library/work/..%2f..%2feditor-token",
        "/library/work/.lock",
        "/library/models/..%2feditor-token",
        "/tabs/none/downloads/none",
        "/tabs/none/seeds/0",
    ],
)
def test_no_address_names_a_file_on_the_server(address, path):
    assert request(address, f"{path}?token={token_of(address)}").status in (400, 404)


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(address):
    path = f"/model?name=big.pkl&token={token_of(address)}"
    response = request(address, path, "POST", **{"Content-Length": str(3 << 30)})
    assert (response.status, response.read()) == (413, b"big.pkl is too large: the limit for a model is 2048 MB.")


def test_it_listens_on_loopback_and_a_busy_port_is_named(address):
    assert urlsplit(address).hostname == "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_cli("edit", "--no-browser", "--port", taken.getsockname()[1])
    assert result.returncode == 2
    assert "--port" in result.stderr


def test_the_token_lasts_until_another_account_could_have_read_it(tmp_path):
    folder = WorkFolder(tmp_path / "work")
    folder.prepare()
    token = folder.token()
    file = folder.path / "editor-token"
    assert (stat.S_IMODE(file.stat().st_mode), file.read_text().strip(), folder.token()) == (0o600, token, token)
    file.chmod(0o644)
    assert folder.token() != token
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_page_whose_token_has_changed_says_so_and_goes_on_once_the_new_address_is_opened(context, tmp_path):
    with serving_here(tmp_path) as address:
        tab = Tab(context, address)
        shown = tab.press("New picture")
        tab.wait_until_kept()
    banner = tab.page.locator("#banner")
    expect(banner).to_contain_text("has stopped")
    (tmp_path / "editor-token").unlink()
    with serving_here(tmp_path, port=urlsplit(address).port) as new_address:
        expect(banner).to_contain_text("The editor is running, but this browser's token is missing or wrong")
        Tab(context, new_address)
        expect(banner).to_be_hidden()
        assert tab.picture() == shown


def test_the_users_own_folders_keep_their_modes_and_what_the_editor_puts_there_is_private(tmp_path):
    work = tmp_path / "project"
    own = [work, *(work / name for name in ("models", "runs", "runs/first", "titles", "work"))]
    for folder in own:
        folder.mkdir()
        folder.chmod(0o775)
    (notes := work / "models/notes.txt").touch()
    notes.chmod(0o664)
    with serving_here(work) as address, client_of(address) as client:
        tab = client.tab()
        tab.do("rename_slider", name=tab.hello["model"]["sliders"][0]["name"], title="Mine")
        assert tab.saved()["problem"] is None
        assert reachable_contents(work) == []
        run = client.request("POST", "/runs", name="cats", size=3)[1]["id"]
        assert client.request("PUT", f"/runs/{run}/data", b"cat", name="a.png")[0] == 204
    assert [stat.S_IMODE(path.stat().st_mode) for path in (*own, notes)] == [0o775] * len(own) + [0o664]
    assert reachable_contents(work) == []


def test_no_work_is_kept_in_another_accounts_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(PosableError, match="another account owns it"):
        WorkFolder(tmp_path).prepare()


def test_the_open_files_of_an_earlier_release_become_private_with_all_that_is_added(tmp_path):
    work = shutil.copytree(REPOSITORY / "tests/stored/work-folder-v1/folder", tmp_path / "work")
    for path in (work, *work.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    with serving_here(work, tiny_model(levels=2)) as address, client_of(address) as client:
        tab = client.tab()
        tab.do("rename_slider", name=tab.hello["model"]["sliders"][0]["name"], title="Mine")
        assert tab.saved()["problem"] is None
    assert [path for path in work.rglob("*") if path.is_file() and is_reachable_by_others(path, work)] == []
    assert stat.S_IMODE(work.stat().st_mode) == 0o755


def test_plain_posable_reads_its_variables_and_opens_the_page_with_no_token_on_a_command_line(context, tmp_path):
    recorder = tmp_path / "browser"
    recorder.write_text(f'#!/bin/sh\necho "$@" > "{tmp_path}/partial" && mv "{tmp_path}/partial" "{tmp_path}/opened"\n')
    recorder.chmod(0o700)
    token = "a secret of some length"
    variables = {"POSABLE_TOKEN": token, "POSABLE_WORK": str(tmp_path / "work"), "BROWSER": str(recorder)}
    with running(env=os.environ | variables) as process:
        assert token_of(wait_for_line(process, r"http://\S+")[0]) == token
        while not (tmp_path / "opened").exists() and process.poll() is None:
            time.sleep(0.05)
        opened = (tmp_path / "opened").read_text().strip()
        page_file = Path(url2pathname(urlsplit(opened).path))
        assert "secret" not in opened
        assert not is_reachable_by_others(page_file, page_file.parent)
        tab = Tab(context, opened)
        shown = tab.press("New picture")
        tab.wait_until_kept()
        assert "secret" not in tab.page.url
        tab.page.reload()
        assert tab.picture() == shown
        assert len(list(tmp_path.glob("work/work/*/session.json"))) == 1
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert not page_file.exists()


def test_a_short_token_is_refused():
    result = run_cli("edit", "--no-browser", "--port", 0, "--token", "short")
    assert (result.returncode, "16 characters" in result.stderr) == (2, True)
