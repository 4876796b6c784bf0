"""Time one picture of a full-size model with random weights, in its own project's code and in posable, in turns."""

import itertools
import tempfile
import warnings
from pathlib import Path

import torch
from torch.nn import functional as F

import posable
from benchmarks import peers
from benchmarks.harness import seconds_in_turns, table
from benchmarks.options import LCGAN, ROUNDS, STYLEGAN2, STYLEGAN3, Option

CASES = {
    "stylegan2-256": ("stylegan2", lambda: peers.stylegan2(256)),
    "stylegan2-1024": ("stylegan2", lambda: peers.stylegan2(1024)),
    "stylegan3-t-256": ("stylegan3", lambda: peers.stylegan3(256, radial=False)),
    "stylegan3-r-256": ("stylegan3", lambda: peers.stylegan3(256, radial=True)),
    "lcgan-256": ("lcgan", lambda: peers.lcgan(256)),
}


def psnr(picture, reference):
    """Compute the PSNR for the nominal range, -1..1, although random weights draw far beyond it."""
    return 10 * torch.log10(4 / (picture - reference).square().mean())


def convolutions_alone(generator):
    """Return a function that runs only a StyleGAN2's 3x3 convolutions, in its precision and memory layout."""

    def random(*shape):
        return torch.randn(shape).to(generator.compute_dtype, memory_format=torch.channels_last)

    calls = []
    for before, stage in itertools.pairwise((None, *generator.stages)):
        if before:
            inputs = random(1, before.channels, *before.shape), random(before.channels, stage.channels, 3, 3)
            calls.append((F.conv_transpose2d, inputs, {"stride": 2}))
        inputs = random(1, stage.channels, *stage.shape), random(stage.channels, stage.channels, 3, 3)
        calls.append((F.conv2d, inputs, {"padding": 1}))
    return lambda: [convolve(*inputs, **options).shape for convolve, inputs, options in calls]


def measure(name, build, options):
    torch.manual_seed(0)
    network, draw = build()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        torch.save(network.state_dict(), Path(folder, "generator.pt"))
        model, exact = (
            posable.load(Path(folder, "generator.pt"), device="cpu", precision=precision)
            for precision in (options.precision, "float32")
        )
    z = model.z_for([0])
    contestants = {"peer": lambda: draw(z), "ours": lambda: model.generate(z, truncation=1)}
    if name == "stylegan2-256":
        contestants["its convolutions alone"] = convolutions_alone(model.generator)
    seconds = seconds_in_turns(contestants, options.rounds)
    peer = seconds.pop("peer")
    ours = seconds.pop("ours")
    reference = exact.generate(z, truncation=1)
    several = model.z_for(range(3))
    decibels = map(psnr, model.generate(several, truncation=1), exact.generate(several, truncation=1))
    return {
        "model": name,
        "precision": str(model.generator.compute_dtype).removeprefix("torch."),
        "seconds": ours,
        "times as fast": peer / ours,
        "float32's largest difference": float((reference - draw(z)).abs().max()),
        "least dB against float32": float(min(decibels)),
        **{f"time over {other}": ours / time for other, time in seconds.items()},
    }


OPTIONS = [
    STYLEGAN2,
    STYLEGAN3,
    LCGAN,
    ROUNDS.default(5),
    Option("--only", nargs="+", choices=CASES, default=CASES),
    Option("--precision", default="auto"),
]


def run(options):
    rows = []
    for name in options.only:
        project, build = CASES[name]
        if path := getattr(options, project):
            with peers.checkout(path), torch.no_grad():
                rows.append(measure(name, build, options))
    return table(rows)
