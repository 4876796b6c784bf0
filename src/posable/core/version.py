"""The version of posable."""

import tomllib
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path


def posable_version() -> str:
    """Return the installed version, or that of the checkout from which posable runs without being installed."""
    try:
        return version("posable")
    except PackageNotFoundError:
        return tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text("utf-8"))["project"]["version"]
