import os
import re
import shutil

import pytest
from browsing import Tab, launch
from editor_client import serving_here
from playwright.sync_api import expect, sync_playwright

# The headless shell is the same engine without the window around it, which takes a second to build for each tab.
_PROGRAMS = {
    "chromium": ["chromium-headless-shell", "chromium", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}


@pytest.fixture(scope="module")
def browser(pytestconfig):
    name = pytestconfig.getoption("browser")
    program = os.environ.get(name.upper()) or next(filter(shutil.which, _PROGRAMS[name]), None)
    if not program:
        is_needed = os.environ.get("CI") or name == "firefox"
        (pytest.fail if is_needed else pytest.skip)(f"no {name}: install it, or name it in {name.upper()}")
    with sync_playwright() as playwright:
        browser = launch(playwright, name, shutil.which(program))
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
    # In Firefox, Playwright adds a style for each screenshot, which the page forbids.
    is_firefox = browser.browser_type.name != "chromium"
    context.on("weberror", lambda e: (is_firefox and "inline style" in str(e.error)) or problems.append(e.error))
    # The browser logs each refused upload or token, and each attempt to reconnect.
    expected = re.compile("status of 40[03]|WebSocket connection|net::ERR_(CONNECTION|EMPTY|SOCKET)")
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
