"""Tests the Inception wrappers with random weights, since the standard file is not at hand."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from baselines import Thumbnails
from cleanfid.resize import build_resizer
from support import draw_picture, tiny_model, write_pictures
from torch_fidelity import FeatureExtractorInceptionV3

import posable
from posable.perception import inception
from posable.perception.inception import CleanInception, Inception, clean_resize


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("inception") / "random.pth"
    torch.save({}, path)
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        state = FeatureExtractorInceptionV3("random", ["2048"], path).state_dict()
    # PyTorch's own initial scale would fade the picture away.
    torch.save({name: value * 6**0.5 if value.ndim == 4 else value for name, value in state.items()}, path)
    return path


@pytest.fixture
def as_standard(weights, monkeypatch):
    monkeypatch.setattr(inception, "SHA256", hashlib.sha256(weights.read_bytes()).hexdigest())
    return weights


def test_other_weights_are_never_called_fid(weights):
    with pytest.raises(posable.PosableError, match=r"not the standard(.|\n)*torch-fidelity/releases"):
        Inception(weights, "cpu")


@pytest.mark.parametrize("size", [(48, 40), (700, 512)])
def test_the_resizing_is_clean_fids(size):
    image = draw_picture(0, size)
    assert np.array_equal(clean_resize(image), build_resizer("clean")(np.asarray(image)).transpose(2, 0, 1))


def test_the_two_networks_differ_only_in_resizing(as_standard):
    reference = FeatureExtractorInceptionV3("random", ["2048"], as_standard)
    fitting = draw_picture(0, (299, 299))
    large = draw_picture(1, (700, 700))
    expected = [reference(torch.tensor(np.array([image])).permute(0, 3, 1, 2))[0] for image in (fitting, large)]
    usual = Inception(as_standard, "cpu")
    clean = CleanInception(as_standard, "cpu")
    torch.testing.assert_close(usual([large]), expected[1])
    torch.testing.assert_close(clean([fitting]), expected[0], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(clean([large]), expected[1], atol=1e-4, rtol=1e-4)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that stands in for the published weights, on a server of this machine. It does not exist yet."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(inception, "SOURCE", f"http://127.0.0.1:{server.server_port}/weights.pth")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("POSABLE_CACHE", str(tmp_path / "kept"))
        yield tmp_path / "weights.pth"
        server.shutdown()


def test_fid_downloads_its_weights_once_and_keeps_only_the_standard_file(as_standard, served, tmp_path, monkeypatch):
    monkeypatch.setattr("posable.perception.dinov2.DinoV2", lambda _: Thumbnails())
    evaluate = partial(
        posable.run_evaluation, "quality", tiny_model(), data=write_pictures(tmp_path / "set", 2), samples=2
    )
    with pytest.raises(posable.PosableError, match=r"404.*\.\n.*--inception FILE, or add --no-fid"):
        evaluate()
    assert "fid" not in evaluate(fid=False)[0]
    torch.save({"other": torch.zeros(1)}, served)
    with pytest.raises(posable.PosableError, match="not the standard"):
        evaluate()
    assert not [*tmp_path.glob("kept/downloads/*/*")]

    shutil.copy(as_standard, served)
    (row,) = evaluate()
    assert {"fid", "clean_fid", "kid", "precision", "recall", "fid_stderr", "dinov2_frechet"} <= row.keys()
    assert row["fid"] == pytest.approx(row["clean_fid"], rel=0.5) and row["fid"] != row["clean_fid"]
    served.unlink()
    assert evaluate() == [row]
    shutil.rmtree(tmp_path / "kept")
    assert evaluate(inception=as_standard) == [row]
