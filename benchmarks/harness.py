"""What the benchmarks share: the judge, timing, and the machine's name."""

import argparse
import importlib.util
import platform
import statistics
import time
from pathlib import Path

import torch

SHARED = Path(__file__).resolve().parents[2] / "shared"


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("model", nargs="?", help="default: the bundled cats")
    arguments.add_argument("--judge", type=Path, default=SHARED / "judge/judge.py")
    return arguments


def load_judge(path):
    """The judge sees only pictures and shares no code with the product."""
    if not path.is_file():
        raise SystemExit(f"There is no judge at {path}. Name it with --judge.")
    spec = importlib.util.spec_from_file_location("judge", path)
    judge = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(judge)
    return judge


def machine():
    return f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads"


def seconds_in_turns(contestants, rounds):
    """The median time of each. They take turns, so that a busy moment slows all alike; the first round warms up."""
    times = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, run in contestants.items():
            began = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
