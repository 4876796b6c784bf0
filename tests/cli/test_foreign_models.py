"""The commands on other projects' files."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from foreign import checkpoint, load_quietly
from PIL import Image
from support import run_cli, run_cli_here

from posable.cli.convert import convert
from posable.core.errors import PosableError
from posable.core.model_file import read_aux_networks
from posable.zoo import DEFAULT_MODEL


def test_a_seed_gives_the_bytes_of_nvidias_scripts(tmp_path):
    path = checkpoint("nvidia-sg2-resnet")
    assert (
        run_cli_here("sample", path, "--seeds", 85, "--truncation", 0.5, "--class", 2, "--out", tmp_path).returncode
        == 0
    )
    z = torch.from_numpy(np.random.RandomState(85).randn(1, 6))
    picture = load_quietly(path).generate(z, 0.5, torch.tensor([2]))[0].permute(1, 2, 0).numpy()
    assert np.array_equal(Image.open(tmp_path / "seed0085.png"), np.trunc(np.clip(127.5 * picture + 128, 0, 255)))


def test_convert_keeps_the_origin_and_info_tells_it(tmp_path):
    source, out = checkpoint("nvidia-sg3-state-dict"), tmp_path / "waves.safetensors"
    result = run_cli_here("convert", source, "--out", out, "--license", "CC0")
    assert (result.returncode, result.stderr[:5], len(result.stderr.splitlines())) == (0, "Note:", 1)
    facts = json.loads(run_cli_here("info", out, "--json").stdout)
    assert (facts["family"], facts["width"], facts["license"]) == ("stylegan3", 32, "CC0")
    assert (facts["origin"]["file"], facts["origin"]["format"]) == ("generator.pt", "NVIDIA state dict")


def test_convert_loses_nothing(tmp_path):
    copy = tmp_path / "copy"
    convert(str(DEFAULT_MODEL), copy)
    torch.testing.assert_close(read_aux_networks(copy), read_aux_networks(DEFAULT_MODEL), atol=0, rtol=0)
    before = copy.read_bytes()
    with pytest.raises(PosableError, match="--overwrite"):
        convert(str(checkpoint("tf-stylegan2")), copy)
    with pytest.raises(PosableError, match="never rewritten"):
        convert(str(copy), copy, overwrite=True)
    assert copy.read_bytes() == before


def test_a_hub_file_is_downloaded_once_into_the_usual_cache(tmp_path):
    content, downloads = checkpoint("tf-stylegan2").read_bytes(), []
    address = "hf://spaces/owner/repo@refs/pr/1/nets/faces.pkl"
    route = "/spaces/owner/repo/resolve/refs%2Fpr%2F1/nets/faces.pkl"

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path == route else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            downloads.append(self.path)
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        environment |= {"NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1", "TQDM_POSITION": "-1"}
        first, second = (run_cli("info", address, env=environment) for _ in range(2))
        hub.shutdown()
    assert "stylegan2" in first.stdout == second.stdout
    assert "faces.pkl" in first.stderr  # the progress bar
    assert downloads.count(route) == 1
    assert list(tmp_path.glob("hub/spaces--owner--repo/snapshots/*/nets/faces.pkl"))
