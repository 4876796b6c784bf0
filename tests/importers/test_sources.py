"""Models come in folders, zips, forks' snapshots and downloads."""

import collections
import functools
import pickle
import shutil
import ssl
import subprocess
import sys
import threading
import types
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from foreign import CASES, assert_same, checkpoint, expected, load_quietly, state_dict
from support import SHARED, needs_shared, tiny_model

import posable
from posable.core.model_file import write_model
from posable.importers import nvidia
from posable.importers.containers import opened
from posable.importers.limits import ReadBudget
from posable.importers.weights import read_weights
from posable.loading import load_aux_networks, locate

CASE = "nvidia-sg2-state-dict"
SNAPSHOT = checkpoint("nvidia-sg2-orig").read_bytes()

pytestmark = pytest.mark.filterwarnings("ignore::posable.AssumptionWarning")


def assert_draws(source, case=CASE):
    right = expected(case)
    assert_same(load_quietly(source).generate(right["z"], 0.7, right["label"]), right["image_psi07"])


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("pattern", ["00003-cats/network-snapshot-{:06d}.pkl", "checkpoint/{:06d}.pt"])
def test_a_training_folder_gives_its_newest_snapshot_also_when_zipped(pattern, tmp_path):
    files = {pattern.format(1_000_000): SNAPSHOT, pattern.format(999_800): b"older", "sample/fakes.png": b""}
    folder = write_files(tmp_path / "runs", files)
    for source in (folder, folder / pattern.partition("/")[0], write_zip(tmp_path / "runs.zip", files)):
        assert load_quietly(source).card.origin.file == pattern.format(1_000_000).partition("/")[2]
    write_files(folder, {"00004-dogs/network-snapshot-000000.pkl": SNAPSHOT})
    with pytest.raises(posable.PosableError, match="snapshots of one StyleGAN run"):
        posable.load(folder)


def test_a_zip_gives_its_one_model_and_writes_nothing_beside_it(tmp_path):
    content = checkpoint(CASE).read_bytes()
    files = {"../../faces.pt": content, "README.txt": b"Faces.", "__MACOSX/._faces.pt": b"clutter"}
    assert_draws(path := write_zip(tmp_path / "download", files))
    assert (load_quietly(path).source, list(tmp_path.iterdir())) == (path, [path])


def test_a_zipped_model_or_run_keeps_what_lies_with_its_generator(tmp_path):
    run = shutil.copytree(CASES["lcgan"], tmp_path / "run")
    (run / "args.txt").write_text('{"max_flow_scale": 0.25}')
    assert posable.load(shutil.make_archive(run, "zip", tmp_path, "run")).generator.config.max_flow == 0.25
    write_model(tmp_path / "ours", tiny_model(), {"discriminator.bias": torch.ones(2)})
    ours = write_zip(tmp_path / "ours.zip", {"ours.safetensors": (tmp_path / "ours").read_bytes()})
    assert [weight.tolist() for weight in load_aux_networks(locate(ours)).values()] == [[1, 1]]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.pkl": SNAPSHOT, "b.pkl": SNAPSHOT}, r"set\.zip holds 2 model files \(a\.pkl, b\.pkl\)"),
        ({"a.jpg": b"", "b.jpg": b""}, "no model file"),
        ({"nets/a.pkl": SNAPSHOT[:999]}, r"^nets/a\.pkl in .*set\.zip is cut short"),
        ({"a.pkl": bytes(2**22)}, "claims more data than it holds"),
    ],
    ids=["two", "none", "cut", "bomb"],
)
def test_a_zip_without_one_sound_model_is_refused(files, cause, tmp_path):
    with pytest.raises(posable.PosableError, match=cause):
        posable.load(write_zip(tmp_path / "set.zip", files))


def prefixed(prefix, state):
    return {prefix + name: value for name, value in state.items()}


@pytest.mark.parametrize("case", [CASE, "nvidia-sg3-state-dict", "rosinality-converted"])
def test_a_generator_is_found_under_any_prefix_and_its_average_is_preferred(case, tmp_path):
    whole = state_dict(case)
    state = whole.get("g_ema", whole)
    other = {name: value + 0.1 for name, value in state.items()}
    discriminator = {"D.b4.conv.weight": torch.ones(2)}
    for saved in (
        {"state_dict": discriminator | prefixed("model.netG._orig_mod.", state)},
        {"state_dict": prefixed("generator.", other) | discriminator | prefixed("generator_ema.", state)},
        {"generator": other, "ema": prefixed("module.", state), "step": 5},
    ):
        torch.save(saved | {"latent_avg": whole.get("latent_avg")}, tmp_path / "last.ckpt")
        assert_draws(tmp_path / "last.ckpt", case)
    torch.save(prefixed("a.", state) | prefixed("b.", state), tmp_path / "two.ckpt")
    assert "2 generators. That under 'a.'" in load_quietly(tmp_path / "two.ckpt").card.origin.assumptions[-1]


def test_unknown_objects_may_lie_beside_the_generator_but_not_in_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fork", fork := types.ModuleType("fork"))
    fork.Critic = type("Critic", (torch.nn.Linear,), {"__module__": "fork"})
    critic = fork.Critic(2, 2)
    critic.extras = [functools.partial(torch.nn.functional.relu), collections.defaultdict(list, a=[1]), tmp_path]
    torch.save({"D": critic, "G_ema": state_dict(CASE)}, tmp_path / "beside.pt")
    torch.save({"G_ema": state_dict(CASE) | {"gate": critic}}, tmp_path / "inside.pt")
    torch.save({"G_ema": critic, "G": state_dict(CASE)}, tmp_path / "instead.pt")
    monkeypatch.delitem(sys.modules, "fork")
    assert_draws(tmp_path / "beside.pt")
    for name in ("inside.pt", "instead.pt"):
        with pytest.raises(posable.PosableError, match=r"unknown global fork\.Critic"):
            posable.load(tmp_path / name)


def test_an_unknown_hook_on_a_layer_of_the_generator_is_refused(tmp_path):
    name = b"_forward_hooks"
    start = SNAPSHOT.index(name) + len(name) + 1
    end = SNAPSHOT.index(pickle.REDUCE, start) + 2
    (tmp_path / "hooked.pkl").write_bytes(SNAPSHOT[:end] + b"K\x00cfork\nbend\ns" + SNAPSHOT[end:])
    with pytest.raises(posable.PosableError, match=r"unknown global fork\.bend"):
        posable.load(tmp_path / "hooked.pkl")


@needs_shared
def test_the_reported_files():
    assert_draws(SHARED / "reported/foreign-discriminator.pkl", "nvidia-sg2-ada")
    original = load_quietly(SHARED / "checkpoints" / CASE / "generator.pt")
    z = original.z_for([0, 1])
    assert_same(load_quietly(SHARED / "reported/prefixed.ckpt").generate(z), original.generate(z))


def test_a_tall_stylegan3_is_also_recognised_by_its_tensors_alone(tmp_path):
    path = checkpoint("stylegan-human-sg3")
    budget = ReadBudget(path.stat().st_size)
    with opened(path, budget) as root:
        torch.save(dict(read_weights(nvidia._flatten(root["G_ema"])[0], budget)), tmp_path / "human.pt")
    assert_draws(tmp_path / "human.pt", "stylegan-human-sg3")


def test_an_unzipped_pt_is_not_called_damaged(tmp_path):
    zipfile.ZipFile(checkpoint(CASE)).extractall(tmp_path)
    (pickled,) = tmp_path.glob("*/data.pkl")
    for source in (tmp_path, pickled.parent, pickled):
        for read in (posable.load, functools.partial(posable.read_latents, model=tiny_model())):
            with pytest.raises(posable.PosableError, match=r"unzipped\. Give the \.pt itself"):
                read(source)


def test_a_conditional_model_of_the_first_stylegan2_maps_as_its_code_does(tmp_path, monkeypatch):
    for name in ("dnnlib", "dnnlib.tflib", "dnnlib.tflib.network"):
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
    module.Network = type("Network", (), {"__module__": name})
    networks = pickle.loads(checkpoint("tf-stylegan2").read_bytes())
    mapping = networks[2].components["mapping"]
    variables = dict(mapping.variables)
    z_dim, width = variables["Dense0/weight"].shape
    random = np.random.default_rng(0)
    variables["LabelConcat/weight"] = 2 * random.standard_normal((3, z_dim), np.float32)
    variables["Dense0/weight"] = 100 * random.standard_normal((2 * z_dim, width), np.float32)
    mapping.variables = [*variables.items()]
    (path := tmp_path / "conditional.pkl").write_bytes(pickle.dumps(networks))

    z = random.standard_normal((3, z_dim), np.float32)
    w = np.hstack([z, variables["LabelConcat/weight"]])
    w /= np.sqrt((w**2).mean(1, keepdims=True))
    for layer in range(len(variables) // 2):
        w = 0.01 * (w @ variables[f"Dense{layer}/weight"] / np.sqrt(w.shape[1]) + variables[f"Dense{layer}/bias"])
        w = np.sqrt(2) * np.maximum(w, 0.2 * w)

    write_model(tmp_path / "converted", load_quietly(path))
    for model in map(load_quietly, (path, tmp_path / "converted")):
        np.testing.assert_allclose(model.map(torch.tensor(z), 1, torch.arange(3))[:, : w.shape[1]], w, atol=1e-4)


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(path := self.path.partition("?")[0])
        content = b"<!DOCTYPE html><title>Sign in</title>" if path == "/page.pkl" else SNAPSHOT
        self.send_response({"/moved/faces.pkl": 302, "/missing.pkl": 404}.get(path, 200))
        self.send_header("Location", "/blob")
        if path != "/unmeasured.pkl":
            self.send_header("Content-Length", str(2**60 if path == "/huge.pkl" else len(content)))
        self.end_headers()
        self.wfile.write(
            content[:5000] if path == "/cut.pkl" or self.server.requests == ["/unmeasured.pkl"] else content
        )

    def log_message(self, *arguments):
        pass


@contextmanager
def loopback_server(certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}", server.requests
        finally:
            server.shutdown()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("POSABLE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the server's certificate")
def test_an_https_address_is_downloaded_once_from_a_trusted_server(cache, tmp_path, monkeypatch):
    pem = tmp_path / "server.pem"
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", "req", *options.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    with loopback_server(pem) as (root, requests):
        address = f"{root}/moved/faces.pkl?token=secret"
        with pytest.raises(posable.PosableError, match="certificate"):
            posable.load(address)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        monkeypatch.setattr("urllib.request._opener", None)  # it keeps the certificates that it first read
        first = posable.load(address)
    assert (first.card.origin.file, requests) == ("faces.pkl", ["/moved/faces.pkl", "/blob"])
    assert posable.load(address).source == first.source == next(cache.rglob("*.pkl"))


def test_an_address_may_have_any_letters_but_no_password(cache):
    with loopback_server() as (root, requests):
        assert locate(f"{root}/Zoë's faces%2B.pkl").read_bytes() == SNAPSHOT
        with pytest.raises(posable.PosableError, match="password") as caught:
            locate(root.replace("//", "//me:secret@") + "/faces.pkl")
    assert "secret" not in str(caught.value)
    assert requests == ["/Zo%C3%AB's%20faces%2B.pkl"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing", "404"), ("page", "is a web page"), ("cut", "ended after 5,000 of"), ("huge", "free space")],
)
def test_a_failed_download_is_explained_and_not_kept(name, cause, cache):
    with loopback_server() as (root, _), pytest.raises(posable.PosableError, match=cause) as caught:
        posable.load(f"{root}/{name}.pkl?token=secret")
    assert f"{root}/{name}.pkl" in str(caught.value)
    assert "secret" not in str(caught.value)
    assert not [file for file in cache.rglob("*") if file.is_file()]


def test_a_download_of_no_stated_length_that_was_cut_off_is_fetched_again(cache):
    with loopback_server() as (root, requests):
        with pytest.raises(posable.PosableError, match=r"unmeasured\.pkl is cut short"):
            posable.load(locate(f"{root}/unmeasured.pkl"))
        for _ in range(2):
            assert posable.load(f"{root}/unmeasured.pkl").source.read_bytes() == SNAPSHOT
    assert len(requests) == 2
