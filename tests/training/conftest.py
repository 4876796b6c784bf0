import shutil

import pytest
from short_runs import debug


@pytest.fixture(scope="session")
def finished(pictures, tmp_path_factory):
    """A finished debug run of 20 steps, which no test may change."""
    out = tmp_path_factory.mktemp("runs") / "debug"
    debug(pictures, out, 20, license="CC0", credit="Drawn by code.")
    return out


@pytest.fixture
def run(finished, tmp_path):
    """A copy of the finished run."""
    return shutil.copytree(finished, tmp_path / "run")
