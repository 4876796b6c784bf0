import pytest
from hypothesis import settings
from support import serving, write_pictures

import posable

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cats():
    return posable.load()


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("data") / "discs", 24)


@pytest.fixture(scope="session")
def address():
    """Of an editor on the bundled model."""
    with serving() as address:
        yield address
