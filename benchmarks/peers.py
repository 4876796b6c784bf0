"""Other projects' networks with random weights, from checkouts that the caller names."""

import argparse
import copy
import importlib
import itertools
import sys
import types
from contextlib import contextmanager
from unittest import mock

import torch


@contextmanager
def checkout(path):
    """Make a checkout importable, and forget its modules afterwards, as the projects use the same module names."""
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
    """Build a StyleGAN2 of the size of the published config-f models."""
    options = {"channel_base": 32768, "conv_clamp": 256}
    network = importlib.import_module("training.networks").Generator(512, 0, 512, resolution, 3, {}, options)
    return _roughened(network), lambda z: network(z, None, noise_mode="const", force_fp32=True)


def stylegan3(resolution, radial):
    """Build a StyleGAN3 of the size of the published 256 px models."""
    options = {"conv_kernel": 1, "channel_base": 32768, "channel_max": 1024, "use_radial_filters": True}
    network = importlib.import_module("training.networks_stylegan3").Generator(
        512, 0, 512, resolution, 3, {"num_layers": 2}, **(options if radial else {"channel_base": 16384})
    )
    return _roughened(network), lambda z: network(z, None)


def lcgan(resolution):
    network = importlib.import_module("cnn").Generator(_lcgan_options(resolution))
    return _roughened(network), lambda z: network(z[:, :64], z[:, 64:], 1.0)


def lcgan_training(pictures):
    """Return the authors' networks, and their training step as a function of its number. It needs its own process.

    Their worker is set up by hand, because its constructor needs CUDA. Its pictures come ready and augmented.
    """
    for name in ("custom_dataset", "eval", "eval.inception", "eval.fid", "av", "scipy.stats"):
        sys.modules[name] = mock.MagicMock(__spec__=None)
    torch.Tensor.cuda = lambda tensor: tensor
    theirs = importlib.import_module("worker")
    options = _lcgan_options(pictures.shape[-1])
    worker = object.__new__(theirs.WORKER)
    worker.args = options
    worker.local_rank = "cpu"
    worker.local_batch_size = len(pictures)
    worker.train_iter = ([pictures.clone() for _ in range(3)] for _ in itertools.count())
    networks = theirs.cnn.Generator(options), theirs.cnn.Discriminator(options)
    worker.generator, worker.discriminator = networks
    worker.ema = theirs.Ema(worker.generator, copy.deepcopy(worker.generator))
    vars(worker.generator)["module"] = worker.generator  # as under DistributedDataParallel
    worker.g_optimizer, worker.d_optimizer = (torch.optim.Adam(n.parameters(), 0.002, (0.0, 0.99)) for n in networks)

    def step(number):
        for player, train in zip(networks, (worker.train_generator, worker.train_discriminator), strict=True):
            for network in networks:
                network.requires_grad_(network is player)
            train(number)
        worker.ema_update(number)

    return networks, step


def _lcgan_options(resolution):
    sizes = {"geo_noise_dim": 64, "app_noise_dim": 64, "geo_latent_dim": 64, "app_latent_dim": 512}
    heads = {"geo_projection_dim": 256, "app_projection_dim": 256}
    weights = {"tau": 0.05, "l_aux": 0.5, "l_r1": 10.0, "l_s": 1e-7}
    return argparse.Namespace(img_resolution=resolution, max_flow_scale=0.1, **sizes, **heads, **weights)


def _roughened(network):
    """Randomise the biases and noise strengths, which start at zero and would hide a mistake in them."""
    network.eval().requires_grad_(False)
    for parameter in network.parameters():
        if parameter.ndim <= 1 and not parameter.any():
            parameter.normal_(std=0.05)
    return network
