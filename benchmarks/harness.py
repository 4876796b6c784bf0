"""What the benchmarks share: their command line, the data sets' folder, timing, and the machine's name."""

import argparse
import platform
import statistics
import time
from pathlib import Path

import torch

DATASETS = Path(__file__).resolve().parents[1] / "datasets"


def parser(description, *, datasets=True):
    """Return an argument parser that takes a model and, for benchmarks that read real pictures, --datasets."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("model", nargs="?", help="default: the bundled cats")
    if datasets:
        arguments.add_argument("--datasets", type=Path, default=DATASETS, help="default: datasets/ in this checkout")
    return arguments


def dataset(folder, name):
    """Return the path of a data set in the folder of data sets, or exit with a message that says how to get it."""
    path = (folder / name).resolve()
    if not path.exists():
        raise SystemExit(f"There is no {path}. docs/results.md says how to make it; --datasets names another folder.")
    return path


def machine():
    return f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads"


def seconds_in_turns(contestants, rounds):
    """Return each function's median time. They take turns, so that a busy moment slows all alike, after a warm-up."""
    times = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, run in contestants.items():
            began = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
