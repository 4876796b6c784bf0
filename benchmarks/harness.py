"""What the benchmarks share: their data sets, measuring time and memory, and the Markdown of their tables."""

import json
import platform
import re
import resource
import statistics
import subprocess
import sys
import time
from itertools import groupby
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[1]

# A process's peak memory starts at its parent's, so a small process goes between.
_LAUNCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(list(resource.getrusage(resource.RUSAGE_CHILDREN)))
sys.exit(code)
"""


def dataset(folder, name):
    """Return the path of a data set in the folder of data sets, or exit with a message that says how to get it."""
    path = (folder / name).resolve()
    if not path.exists():
        raise SystemExit(f"There is no {path}. docs/results.md says how to make it; --datasets names another folder.")
    return path


def machine():
    import torch  # not at the top, so that the list of benchmarks comes at once

    return f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), threads: {torch.get_num_threads()}"


def is_one_core():
    """Tell whether all work is on one thread of the processor, whose time other programs then hardly change."""
    import torch

    return torch.get_num_threads() == 1 and not torch.cuda.is_initialized()


def clock():
    return time.process_time() if is_one_core() else time.perf_counter()


def seconds_in_turns(contestants, rounds):
    """Return each function's median time. They take turns, so that a busy moment slows all alike, after a warm-up."""
    times = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, run in contestants.items():
            began = clock()
            run()
            times[name].append(clock() - began)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_gigabytes: float


def measure_python(*arguments, **options):
    """Run Python with these arguments and these options of `Popen`, and return what it used."""
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *command], stdout=subprocess.PIPE, check=False, **options
    )
    if process.returncode:
        raise SystemExit(f"This failed: {' '.join(command)}")
    usage = resource.struct_rusage(json.loads(process.stdout))
    return Usage(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak_gigabytes(usage))


def measure_posable(*arguments, **options):
    return measure_python("-m", "posable", *arguments, **options)


def peak_gigabytes(resource_usage):
    return resource_usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def process_gigabytes(pid, field):
    """Return a running process's memory on Linux, where the field is VmRSS for now and VmHWM for its peak."""
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e9


def growth(unit, usages):
    """Return the rows for a small and a large job's `Usage`, given by their sizes, and a row of their ratios."""
    ratios = Usage(*(large / small for small, large in zip(*usages.values(), strict=True)))
    return [{unit: size, **usage._asdict()} for size, usage in (usages | {"ratio": ratios}).items()]


def table(*groups):
    """Return a Markdown table for each group of rows, which are dictionaries from headings to values.

    A row may leave cells out, but one that starts with another heading than the row before it starts a new table.
    """
    tables = []
    for group in groups:
        for _, rows in groupby(group, key=lambda row: next(iter(row))):
            rows = list(rows)
            headings = [*dict.fromkeys(heading for row in rows for heading in row)]
            lines = [[heading.replace("_", " ") for heading in headings], ["---"] * len(headings)]
            lines += [[_cell(row.get(heading, "")) for heading in headings] for row in rows]
            tables.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(tables)


def _cell(value):
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value).replace("|", "\\|")
