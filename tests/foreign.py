"""Other projects' checkpoints: tiny, with random weights, each beside what its own project computed from it."""

import subprocess
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import safetensors.torch
import torch
from filelock import FileLock
from platformdirs import user_cache_path
from support import REPOSITORY, SHARED

import posable

STORED = REPOSITORY / "tests/stored/foreign"
# The larger ones are tested too where they are at hand.
CASES = {
    file.parent.name: file.parent
    for root in (SHARED / "checkpoints", STORED)
    for file in sorted(root.glob("*/expected.safetensors"))
}


def facts(case):
    with safetensors.safe_open(CASES[case] / "expected.safetensors", "pt") as file:
        return file.metadata()


def checkpoint(case):
    return CASES[case] / facts(case)["checkpoint"]


def expected(case):
    tensors = safetensors.torch.load_file(CASES[case] / "expected.safetensors")
    if "z_geometry" in tensors:
        tensors["z"] = torch.cat([tensors["z_geometry"], tensors["z_appearance"]], dim=1)
    return tensors | {"label": tensors["c"].argmax(1) if "c" in tensors else None}


def load_quietly(path):
    with warnings.catch_warnings(action="ignore", category=posable.AssumptionWarning):
        return posable.load(path, device="cpu", precision="float32")


@cache
def mobilestylegan_wheel():
    """Return the wheel that holds the trained MobileStyleGAN. pip downloads it once, into the user's cache."""
    folder = user_cache_path("posable-tests", ensure_exists=True)
    wheel = folder / "random_face-2021.7.21.1-py3-none-any.whl"
    with FileLock(folder / "download.lock"):
        if not wheel.is_file():
            command = [sys.executable, "-m", "pip", "download", "random-face==2021.7.21.1", "--no-deps", "--quiet"]
            subprocess.run(command, cwd=folder, check=True)
    return wheel


@cache
def trained_mobilestylegan():
    """Return the trained MobileStyleGAN, in float32. Tests share it, so they must not change it."""
    return load_quietly(mobilestylegan_wheel())


def state_dict(case):
    """Through PyTorch's own reader."""
    return torch.load(checkpoint(case), map_location="cpu", weights_only=True)


def reshaped(case, height, width):
    """A StyleGAN2 or LC-GAN state dict whose constant has another size, with noise maps to match."""
    random = torch.Generator().manual_seed(0)
    state = state_dict(case)
    state = state.get("g_ema", state)
    for name, value in state.items():
        if name.endswith(("const", "input.input")) or (".noise_" in name and value.ndim):
            scale = value.shape[-1] // 4
            state[name] = torch.randn(*value.shape[:-2], height * scale, width * scale, generator=random)
    return state


def loaded_reshaped(case, height, width):
    with tempfile.TemporaryDirectory() as folder:
        torch.save(reshaped(case, height, width), Path(folder, "model.pt"))
        return load_quietly(Path(folder, "model.pt"))


def assert_same(pictures, reference):
    torch.testing.assert_close(pictures, reference, atol=1e-4, rtol=0)
