import os
import re
import shutil

import pytest
from browsing import Tab
from editor_client import serving_here
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or next(filter(shutil.which, ["chromium", "google-chrome"]), None)
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium: install it, or name it in CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which(chromium))
        yield browser
        browser.close()


@pytest.fixture
def device():
    """The options of the browser's context, which a test can replace with a phone's."""
    return {"viewport": {"width": 1200, "height": 800}}


@pytest.fixture
def context(browser, device):
    """A browser profile, which fails the test if its pages log an error or ask another host for anything."""
    context = browser.new_context(**device)
    problems = []
    context.on("weberror", lambda error: problems.append(error.error))
    # The browser logs each refused upload and each attempt to reconnect.
    expected = re.compile("status of 400|WebSocket connection|net::ERR_(CONNECTION|EMPTY|SOCKET)")
    context.on("console", lambda m: m.type == "error" and not expected.search(m.text) and problems.append(m.text))
    local = ("http://127.0.0.1:", "file://")
    context.on("request", lambda request: request.url.startswith(local) or problems.append(request.url))
    expect.set_options(timeout=60_000)
    yield context
    context.close()
    assert not problems


@pytest.fixture
def tab(context, address):
    return Tab(context, address)


@pytest.fixture
def tiny_tab(context, tmp_path):
    """A tab on a tiny model, with a server and a work folder of its own."""
    with serving_here(tmp_path / "work") as address:
        yield Tab(context, address)
