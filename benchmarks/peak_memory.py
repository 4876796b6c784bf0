"""Run a posable command, and measure its time and the peak of its resident memory."""

import shlex

from benchmarks.harness import measure_posable, table
from benchmarks.options import Option

OPTIONS = [Option("--command", required=True, help="the words after `posable`, in quotes")]


def run(options):
    return table([measure_posable(*shlex.split(options.command))._asdict()])
