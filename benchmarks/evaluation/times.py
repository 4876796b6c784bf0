"""Time `posable eval drag`, `transformer` and `inversion` with three samples, as whole commands with their figures."""

import tempfile

from benchmarks.harness import measure_posable, table
from benchmarks.options import MODEL, Option

COMMANDS = ("drag", "transformer", "inversion")


OPTIONS = [MODEL, Option("--only", nargs="+", choices=COMMANDS, default=COMMANDS)]


def run(options):
    rows = []
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            words = "eval", name, *filter(None, [options.model]), "--samples", 3, "--figure", f"{folder}/figure.png"
            rows.append({"eval": name, **measure_posable(*words)._asdict()})
    return table(rows)
