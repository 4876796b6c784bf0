import gc
import os

import numpy as np
import pytest
from hypothesis import settings
from PIL import ExifTags, Image
from support import CAT_BOX, serving, write_pictures

import posable
from posable.core.devices import keep_freed_memory

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it on import
os.environ["POSABLE_NO_SAM"] = "1"  # a photo's subject is the crop's oval, but in a test that takes this away
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--browser", choices=["chromium", "firefox"], default="chromium", help="for the page's tests")
    parser.addoption("--large-model", help="a trained 1024 px model of faces, for one slow test of the page")


def pytest_collection_finish():
    keep_freed_memory()
    gc.freeze()  # or every full collection goes through PyTorch's million objects again


@pytest.fixture(scope="session", autouse=True)
def kept_work(tmp_path_factory):
    """Point the work folder and the cache at temporary folders, so that no test writes into the user's own.

    All the workers of one run share the cache, so that each model is measured once.
    """
    own = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSABLE_CACHE", str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"))
        patch.setenv("POSABLE_WORK", str(folder := tmp_path_factory.mktemp("work")))
        yield folder


@pytest.fixture(scope="session")
def faces_cache(kept_work):
    """A cache apart, for the tests that measure the trained MobileStyleGAN on a sixth of the usual pictures."""
    return os.environ["POSABLE_CACHE"] + "-of-faces"


@pytest.fixture(autouse=True)
def brief_validation(monkeypatch):
    """Validate the tests' runs of a few steps on few samples, as that otherwise takes longer than their training.

    The `finished` run and runs in other processes are validated in full, and so is all of test_validation.py.
    """
    monkeypatch.setattr("posable.training.validation._SAMPLES", 8)
    monkeypatch.setattr("posable.training.validation._SPLIT_PAIRS", 2)


@pytest.fixture(scope="session")
def cats():
    """The first bundled cats, which are the quicker. tests/test_bundled.py has the default ones."""
    return posable.load("cats@1")


@pytest.fixture(scope="session")
def photo(cats, tmp_path_factory):
    """A JPEG of 640 by 480 px with fine grain and a place on the map. Its cat is in `support.CAT_BOX`."""
    path = tmp_path_factory.mktemp("photo") / "cat.jpg"
    scene = Image.new("RGB", (640, 480), (70, 110, 150))
    scene.paste(posable.Editor(cats, seed=11).image.resize((256, 256)), CAT_BOX[:2])
    grainy = np.asarray(scene) + np.random.default_rng(0).normal(0, 5, (480, 640, 1))
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N", ExifTags.GPS.GPSLatitude: (51.0, 30.0, 0.0)}
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(path, quality=95, exif=exif)
    return path


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("data") / "discs", 24)


@pytest.fixture(scope="session")
def address(kept_work):
    """The address, with its token, of an editor that runs on `cats`."""
    with serving("cats@1") as address:
        yield address
