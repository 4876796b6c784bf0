"""Advice on installing an optional package."""

import os
import shlex
import subprocess
import sys


def install_command(*arguments: str) -> str:
    """Return the command that installs packages for this very Python. A bare `pip` often belongs to another."""
    command = [sys.executable, "-m", "pip", "install", *arguments]
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)
