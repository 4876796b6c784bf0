"""Time one picture in onnxruntime and in posable, in turns on the same threads, and compare their pixels."""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch

import posable
from benchmarks import peers
from benchmarks.harness import seconds_in_turns, table
from benchmarks.options import ROUNDS, STYLEGAN3, Option
from posable.core.card import Card
from posable.core.model_file import write_model
from posable.models.generators.eigengan import EigenGAN, EigenGANConfig
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
import onnxruntime

WIDTHS = (512, 512, 512, 256, 128, 64)  # 128 px


def write_random_models(folder, stylegan3):
    """Write a model with random weights for each family of which no trained one is at hand, and yield its file."""
    torch.manual_seed(0)
    mapping = MappingConfig(z_dim=512, widths=(512,) * 8)
    for generator in (
        StyleGAN2(StyleGAN2Config(mapping=mapping, widths=WIDTHS)),
        EigenGAN(EigenGANConfig(widths=WIDTHS)),
    ):
        write_model(file := folder / f"random-{generator.family}", posable.Model(generator, Card()))
        yield file
    if stylegan3:
        with peers.checkout(stylegan3):
            torch.save(peers.stylegan3(64, radial=False)[0].state_dict(), file := folder / "random-stylegan3")
        yield file


def compare(source, folder, rounds):
    models = {precision: posable.load(source, device="cpu", precision=precision) for precision in ("float32", "auto")}
    exact = models["float32"]
    posable.export_onnx(exact, folder / "model.onnx", sliders=[], overwrite=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its idle threads slow posable's turn
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    z = exact.z_for([0])
    label = 0 if exact.classes else None
    inputs = {"z": z.numpy(), "truncation": np.float32([0.7])} | ({"label": np.int64([0])} if exact.classes else {})
    contestants = {name: lambda model=model: model.generate(z, 0.7, label) for name, model in models.items()}
    seconds = seconds_in_turns(contestants | {"onnx": lambda: session.run(None, inputs)}, rounds)
    error = np.abs(session.run(None, inputs)[0] - contestants["float32"]().numpy()).max()
    times = {f"{name}, ms": 1000 * each for name, each in seconds.items()}
    ratios = {f"onnx over {name}": seconds["onnx"] / seconds[name] for name in models}
    return {"model": exact, **times, **ratios, "largest difference": error}


OPTIONS = [
    STYLEGAN3,
    ROUNDS.default(9),
    Option("--models", nargs="+", default=[None], help="by default the bundled cats"),
    Option("--random", action="store_true", help="add a StyleGAN2 and an EigenGAN with random weights"),
]


def run(options):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = [*options.models, *(write_random_models(folder, options.stylegan3) if options.random else ())]
        return table(compare(source, folder, options.rounds) for source in sources)
