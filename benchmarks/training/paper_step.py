"""Time the paper's training step on a CPU, in rakutentech/lcgan and in posable.

Each has a process of its own, for its peak memory. They take turns step by step through R1's cycle of eight steps.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import torch

from benchmarks import peers
from benchmarks.harness import peak_gigabytes, table
from benchmarks.options import LCGAN, Option

CYCLE = 8
_contestant = {}


def build_ours(pictures, precision):
    from posable.core.devices import choose_placement
    from posable.training.objective import make_step
    from posable.training.recipes.paper.spec import PAPER

    def sample_real(count, random):
        return pictures[:count].clone(memory_format=torch.channels_last)

    preset = PAPER.presets["paper-256"]
    placement = choose_placement("cpu", precision)
    hp = preset.hyperparameters.model_copy(update={"batch": len(pictures), "micro_batch": len(pictures), "ema_from": 0})
    objective = PAPER.objective(preset.networks.build(pictures.shape[-1]).place(placement), hp, placement, sample_real)
    return (objective.generator, objective.discriminator), lambda number: objective.train_step(make_step(0, number))


def set_up(name, options):
    """Build one contestant in this process, and return the parameter count of each of its networks."""
    torch.manual_seed(0)
    pictures = torch.rand(options.batch, 3, options.resolution, options.resolution) * 2 - 1
    if name == "peer":
        with peers.checkout(options.lcgan):
            networks, _contestant["step"] = peers.lcgan_training(pictures)
    else:
        networks, _contestant["step"] = build_ours(pictures, name)
    return [sum(weight.numel() for weight in network.parameters()) for network in networks]


def take_step(number):
    """Take one step, and return its seconds, its processor seconds, and the peak memory so far in gigabytes."""
    began = time.perf_counter()
    used = time.process_time()
    _contestant["step"](number)
    peak = peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF))
    return time.perf_counter() - began, time.process_time() - used, peak


OPTIONS = [
    LCGAN.required(),
    Option("--precisions", nargs="+", default=["auto", "float32"]),
    Option("--resolution", type=int, default=64),
    Option("--batch", type=int, default=8, help="default: what each of the paper's GPUs held"),
]


def run(options):
    spawn = multiprocessing.get_context("spawn")
    processes = {name: ProcessPoolExecutor(1, spawn) for name in ("peer", *options.precisions)}
    sizes = [process.submit(set_up, name, options).result() for name, process in processes.items()]
    assert all(each == sizes[0] for each in sizes), f"the networks differ in size: {sizes}"
    steps = {name: [] for name in processes}
    for number in range(CYCLE + 1):  # the first warms up
        for name, process in processes.items():
            steps[name].append(process.submit(take_step, number).result())
    results = {name: (*torch.tensor(taken)[1:, :2].sum(0).tolist(), taken[-1][2]) for name, taken in steps.items()}
    peer_seconds, peer_used, peer_peak = results["peer"]
    return table(
        {
            "program": name,
            "pictures a second": CYCLE * options.batch / seconds,
            "times the peer's": peer_seconds / seconds,
            "by processor time": peer_used / used,
            "GB": peak,
            "of the peer's": peak / peer_peak,
        }
        for name, (seconds, used, peak) in results.items()
    )
