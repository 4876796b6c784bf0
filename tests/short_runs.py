"""Helpers for the tests that train for a few steps."""

import json

import torch
from torch.nn import functional as F

import posable
from posable.core.devices import choose_placement
from posable.training.objective import Step

CPU = choose_placement("cpu", "float32")
PICTURES = F.interpolate(torch.rand(16, 3, 3, 3, generator=torch.Generator().manual_seed(0)), 32, mode="bilinear") - 0.5


def debug(data, out, steps, **options):
    return posable.train(data, out, preset="debug", steps=steps, device="cpu", **options)


def debug_command(data, out, steps):
    return "train", data, "--out", out, "--preset", "debug", "--steps", steps, "--device", "cpu"


def weights_of(model):
    networks = {"generator": model.generator, "transformer": model.transformer, "encoder": model.encoder}
    return {name: network.state_dict() for name, network in networks.items() if network}


def assert_same_weights(ours, theirs):
    torch.testing.assert_close(weights_of(ours), weights_of(theirs), atol=0, rtol=0, check_device=False)


def contents(folder):
    """Return the bytes and the time of last change of every file below a folder, except its empty lock."""
    files = (file for file in folder.rglob("*") if file.is_file() and (file.name, file.stat().st_size) != (".lock", 0))
    return {file.relative_to(folder): (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


def finished_models(run):
    return sorted(file.read_bytes() for file in run.glob("finished/*.safetensors"))


def logged(run):
    return [*map(json.loads, (run / "log.jsonl").read_text().splitlines())]


def step(number, progress=0.0):
    return Step(number, progress, torch.Generator().manual_seed(number))


def sample_real(count, random):
    return PICTURES[:count].clone()


def changed_by(action, network):
    """Return the names of the network's parameters that an action changes."""
    before = {name: weight.detach().clone() for name, weight in network.named_parameters()}
    action()
    return {name for name, weight in network.named_parameters() if not torch.equal(weight, before[name])}
