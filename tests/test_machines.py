"""Macs, NVIDIA cards and Windows, each through a stand-in that fails where the real one is known to."""

import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
import torch
from editor_client import client_of, serving_here
from packaging.requirements import Requirement
from short_runs import debug
from stand_in_devices import OnApple, OnNvidia, moved_to
from support import REPOSITORY, difference, tiny_model

import posable
from posable.core import devices, files
from posable.core.card import Card
from posable.core.extras import install_command
from posable.core.reference import reference_operations
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.pose.directions import feature_changes
from posable.training.callbacks.events import Notice, StepTaken


def test_a_tensors_own_name_for_the_apple_gpu_is_a_device(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert devices.choose_placement(torch.device("mps", 0)) == devices.choose_placement("mps")
    with pytest.raises(posable.PosableError, match="mps:1"):
        devices.choose_placement("mps:1")


def test_latentclr_pools_uneven_sizes_on_apple():
    plain = tiny_model(levels=5).generator  # its 64 px map is pooled to 45
    apple = moved_to(OnApple, tiny_model(levels=5)).generator
    moves = plain.directions("appearance").moves
    found, expected = (feature_changes(each, "appearance", each.mean_latent(), moves) for each in (apple, plain))
    assert expected.shape[2] == 8 * 45**2
    torch.testing.assert_close(found, expected)


@reference_operations()  # the stand-in's results are views, which a custom gradient cannot return
def test_a_stylegan_is_measured_and_dragged_on_apple():
    torch.manual_seed(0)
    config = StyleGAN2Config(mapping=MappingConfig(z_dim=4, widths=(4,)), widths=(4, 4, 4))
    editor = posable.Editor(moved_to(OnApple, posable.Model(StyleGAN2(config).requires_grad_(False), Card())))
    before = editor.image
    drag = editor.begin_drag([(8, 8)])
    drag.aim([(10, 8)])
    drag.step()
    assert difference(editor.image, before) > 0
    editor.commit()  # random weights cannot follow, so landing may give the first picture back
    assert editor.latent.is_mps


def test_on_apple_only_the_worker_touches_the_device_while_tabs_are_served(tmp_path):
    model = moved_to(OnApple, tiny_model())
    with serving_here(tmp_path, model) as address, client_of(address) as client:
        OnApple.threads.clear()
        tab = client.tab()
        before = tab.picture
        tab.do("grab", points=[(16, 16)])
        tab.do("move", targets=[(19, 16)])
        tab.do("release")
        assert difference(tab.picture, before) > 0
        assert tab.saved()["problem"] is None
        (download,) = tab.do("export_session")["downloads"]
        assert client.get(f"/tabs/{tab.work}/downloads/{download['id']}").startswith(b"PK")
        assert len(client.get("/library")["work"]) == 1
    assert len(OnApple.threads) == 1


@pytest.mark.parametrize(
    ("platform", "name", "refused"), [("darwin", "torch", "2.12.1"), ("linux", "opencv-python-headless", "4.10.0.82")]
)
def test_releases_that_are_known_to_fail_are_not_installed(platform, name, refused):
    stated = map(Requirement, tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"])
    applying = [each for each in stated if not each.marker or each.marker.evaluate({"sys_platform": platform})]
    assert any(each.name == name and refused not in each.specifier for each in applying)


@pytest.fixture
def cards(monkeypatch):
    """Two NVIDIA cards. PyTorch has no kernels for those whose names the test adds to this set."""
    too_old = {"cuda", "cuda:0"}
    ones = torch.ones

    def ones_on(*shape, device=None, **options):
        if device in too_old:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for ...")
        return ones(*shape, **options)

    monkeypatch.setattr(torch, "ones", ones_on)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    devices._problem_with.cache_clear()
    yield too_old
    devices._problem_with.cache_clear()


def test_a_card_without_kernels_is_passed_over_with_a_note(cards):
    cards.add("cuda:1")
    with pytest.warns(posable.DeviceWarning, match=r"Using cpu.*no kernel image.*\n.*CUDA 12\.6"):
        assert devices.choose_placement().device.type == "cpu"
    with pytest.raises(posable.PosableError, match="no kernel image"):
        devices.choose_placement("cuda")


def test_a_second_card_that_works_is_taken(cards):
    with pytest.warns(posable.DeviceWarning, match="Using cuda:1"):
        assert devices.choose_placement().device == torch.device("cuda:1")


def test_float32_is_not_tf32_and_the_callers_setting_stays():
    model = moved_to(OnNvidia, tiny_model())
    model.generate(model.z_for([0]))
    assert OnNvidia.precisions == {"ieee"}
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
    assert torch.backends.cudnn.allow_tf32


def test_training_keeps_the_callers_cudnn_settings(pictures, tmp_path, monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "deterministic", True)
    monkeypatch.setattr(cudnn, "fp32_precision", "ieee")
    seen = set()

    def watch(event):
        if isinstance(event, StepTaken):
            seen.add((cudnn.benchmark, cudnn.deterministic, cudnn.fp32_precision))

    debug(pictures, tmp_path, 1, callbacks=[watch])
    assert seen == {(True, True, "ieee")}
    assert not cudnn.benchmark


@pytest.fixture
def held_open(monkeypatch):
    """Maps the names of files to how many more times Windows will refuse to replace them."""
    refusals = {}
    replace = os.replace

    def replace_as_windows(source, target):
        if refusals.get(Path(target).name, 0) > 0:
            refusals[Path(target).name] -= 1
            error = PermissionError(13, "Access is denied")
            error.winerror = 5
            raise error
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_as_windows)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    return refusals


def test_a_run_on_windows_waits_for_its_model_and_never_stops_for_a_sheet(pictures, tmp_path, held_open):
    held_open |= {"model.safetensors": 3, "checkpoint.pt": 3, "samples.png": 1000, "report.html": 1000}
    events = []
    assert debug(pictures, tmp_path, 1, callbacks=[events.append]).card.training[-1].steps == 1
    assert held_open["model.safetensors"] == held_open["checkpoint.pt"] == 0
    assert sum(isinstance(event, Notice) and "open in another" in event.text for event in events) == 2
    assert not [*tmp_path.glob("*.partial")]


def test_a_file_that_stays_open_is_named_and_unchanged(tmp_path, held_open):
    (path := tmp_path / "cat.png").write_bytes(b"old")
    held_open["cat.png"] = 1000
    with pytest.raises(posable.PosableError, match=r"cat\.png: another program"), files.replacing(path) as file:
        file.write(b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def make(folder, *arguments):
    (folder / "pyproject.toml").touch()
    command = ["make", "--no-print-directory", "--file", REPOSITORY / "Makefile", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=os.environ | {"MAKEFLAGS": ""})


def test_too_old_a_python_is_named_and_leaves_no_environment(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 9, 2)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = make(tmp_path, "run", f"PYTHON={sys.executable}")
    assert "needs Python 3.11 or later" in result.stderr
    assert "is 3.9" in result.stderr
    assert not (tmp_path / ".venv").exists()


def test_make_knows_windows_and_other_builds_of_torch(tmp_path):
    *_, install, _, start = make(tmp_path, "--dry-run", "run", "OS=Windows_NT", "TORCH=cpu").stdout.splitlines()
    assert install.startswith(".venv/Scripts/python -m pip install")
    assert all(part in install for part in ("whl/cpu", "heic", "video"))
    assert start.startswith(".venv/Scripts/posable edit")


def test_the_advice_on_an_extra_reaches_this_environments_pip(tmp_path, monkeypatch):
    (spaced := tmp_path / "my projects").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(spaced / Path(sys.executable).relative_to(sys.prefix)))
    usage = subprocess.check_output(install_command("--help"), shell=True, text=True, env={"PATH": ""})
    assert f"{sys.executable} -m pip install" in usage
