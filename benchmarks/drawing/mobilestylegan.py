"""Time one 1024 px picture of the trained MobileStyleGAN, in OpenVINO and in posable, taking turns.

--model is the wheel that `pip download random-face==2021.7.21.1 --no-deps` gets.
"""

import sys
import tempfile
import zipfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch

import posable
from benchmarks.harness import seconds_in_turns, table
from benchmarks.options import MODEL, ROUNDS


def compile_openvino(wheel, threads):
    """Compile the wheel's synthesis network for the lowest latency in float32."""
    sys.modules["openvino.tools.ovc"] = None  # importing its converter would send telemetry
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
        return openvino.Core().compile_model(Path(folder, "random_face/data/SynthesisNetwork.xml"), "CPU", options)


OPTIONS = [MODEL, ROUNDS.default(15)]


def run(options):
    # "auto" is bfloat16 only where the processor has it natively. Elsewhere the two are one entry.
    models = [posable.load(options.model, device="cpu", precision=precision) for precision in ("float32", "auto")]
    latent = models[0].map(models[0].z_for([0]))
    w = latent[:, : models[0].generator.w_dim].numpy()
    network = compile_openvino(options.model, torch.get_num_threads())
    contestants = {"OpenVINO, float32": lambda: torch.from_numpy(network(w)[0])}
    for model in models:
        precision = str(model.generator.compute_dtype).removeprefix("torch.")
        contestants[f"posable, {precision}"] = partial(model.synthesize, latent)

    seconds = seconds_in_turns(contestants, options.rounds)
    reference = contestants["OpenVINO, float32"]()
    rows = [
        {
            "program": name,
            "ms": 1000 * seconds[name],
            "times as fast": seconds["OpenVINO, float32"] / seconds[name],
            "dB": float(10 * torch.log10(4 / (draw() - reference).square().mean())),
        }
        for name, draw in contestants.items()
    ]
    return f"OpenVINO {version('openvino')}, the median of {options.rounds} rounds.\n\n{table(rows)}"
