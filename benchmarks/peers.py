"""Other projects' generators with random weights, from checkouts that the caller names."""

import argparse
import importlib
import sys
import types
from contextlib import contextmanager

import torch


@contextmanager
def checkout(path):
    """The projects use the same module names, so each is forgotten afterwards."""
    # They predate today's setuptools and PyTorch.
    sys.modules["pkg_resources"] = types.SimpleNamespace(parse_version=torch.torch_version.TorchVersion)
    torch.qr = torch.linalg.qr
    sys.path.insert(0, str(path))
    try:
        yield
    finally:
        sys.path.remove(str(path))
        for name in list(sys.modules):
            if name.split(".")[0] in ("training", "torch_utils", "dnnlib", "cnn", "custom_layers"):
                del sys.modules[name]


def stylegan2(resolution):
    """The size of the published config-f models."""
    options = {"channel_base": 32768, "conv_clamp": 256}
    network = importlib.import_module("training.networks").Generator(512, 0, 512, resolution, 3, {}, options)
    return _roughened(network), lambda z: network(z, None, noise_mode="const", force_fp32=True)


def stylegan3(resolution, radial):
    """The sizes of the published 256 px models."""
    options = {"conv_kernel": 1, "channel_base": 32768, "channel_max": 1024, "use_radial_filters": True}
    network = importlib.import_module("training.networks_stylegan3").Generator(
        512, 0, 512, resolution, 3, {"num_layers": 2}, **(options if radial else {"channel_base": 16384})
    )
    return _roughened(network), lambda z: network(z, None)


def lcgan(resolution):
    sizes = {"geo_noise_dim": 64, "app_noise_dim": 64, "geo_latent_dim": 64, "app_latent_dim": 512}
    options = argparse.Namespace(img_resolution=resolution, max_flow_scale=0.1, **sizes)
    network = importlib.import_module("cnn").Generator(options)
    return _roughened(network), lambda z: network(z[:, :64], z[:, 64:], 1.0)


def _roughened(network):
    """Biases and noise strengths start at zero, which would hide a mistake in them."""
    network.eval().requires_grad_(False)
    for parameter in network.parameters():
        if parameter.ndim <= 1 and not parameter.any():
            parameter.normal_(std=0.05)
    return network
