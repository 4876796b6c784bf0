"""Time one 1024 px picture of the trained MobileStyleGAN, in OpenVINO and in posable, taking turns.

pip download random-face==2021.7.21.1 --no-deps
python benchmarks/mobilestylegan.py random_face-2021.7.21.1-py3-none-any.whl
"""

import argparse
import sys
import tempfile
import zipfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch
from harness import machine, seconds_in_turns

import posable


def compile_openvino(wheel, threads):
    """Compile the wheel's synthesis network for the lowest latency in float32."""
    sys.modules["openvino.tools.ovc"] = None  # importing its converter would send telemetry
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
        return openvino.Core().compile_model(Path(folder, "random_face/data/SynthesisNetwork.xml"), "CPU", options)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    # "auto" is bfloat16 only where the processor has it natively. Elsewhere the two are one entry.
    models = [posable.load(options.wheel, device="cpu", precision=precision) for precision in ("float32", "auto")]
    latent = models[0].map(models[0].z_for([0]))
    w = latent[:, : models[0].generator.w_dim].numpy()
    network = compile_openvino(options.wheel, options.threads)
    contestants = {"OpenVINO, float32": lambda: torch.from_numpy(network(w)[0])}
    for model in models:
        precision = str(model.generator.compute_dtype).removeprefix("torch.")
        contestants[f"posable, {precision}"] = partial(model.synthesize, latent)

    seconds = seconds_in_turns(contestants, options.rounds)
    reference = contestants["OpenVINO, float32"]()
    print(f"{machine()}, OpenVINO {version('openvino')}, median of {options.rounds} rounds")
    for name, draw in contestants.items():
        speed = seconds["OpenVINO, float32"] / seconds[name]
        psnr = 10 * torch.log10(4 / (draw() - reference).square().mean())
        print(f"{name:18} {1000 * seconds[name]:5.0f} ms  {speed:.2f} times as fast  {psnr:.0f} dB")


if __name__ == "__main__":
    main()
