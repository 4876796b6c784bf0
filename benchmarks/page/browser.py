"""Starts the editor's server and Chromium for a benchmark."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright


@contextmanager
def serving(model, source=None):
    """Run `posable edit` from a source folder, by default this checkout's, and yield its address and process."""
    command = [sys.executable, "-m", "posable", "edit", *filter(None, [model]), "--no-browser", "--port", "0"]
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    with (
        tempfile.TemporaryDirectory() as work,
        subprocess.Popen([*command, "--work", work], stdout=subprocess.PIPE, text=True, env=environment) as server,
    ):
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0], server
        finally:
            server.terminate()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell") or shutil.which("chromium")
        )


def settle(page):
    """Wait until the page has no work left."""
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=900_000)
