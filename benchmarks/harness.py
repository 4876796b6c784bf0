"""What the benchmarks share: the judge, and the machine's name."""

import argparse
import importlib.util
import platform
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
