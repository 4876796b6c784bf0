"""Time `posable eval drag`, `transformer` and `inversion` with three samples, as whole commands with their figures."""

import os
import resource
import subprocess
import sys
import tempfile
import time

from harness import parser

COMMANDS = ("drag", "transformer", "inversion")


def main():
    arguments = parser(__doc__, datasets=False)
    arguments.add_argument("--threads", default="2")
    arguments.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS)
    options = arguments.parse_args()
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), options.threads)
    for name in options.only:
        command = [sys.executable, "-m", "posable", "eval", name, *filter(None, [options.model]), "--samples", "3"]
        with tempfile.TemporaryDirectory() as folder:
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            began = time.perf_counter()
            subprocess.run([*command, "--figure", f"{folder}/a.png"], env=environment, capture_output=True, check=True)
            seconds = time.perf_counter() - began
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(
            f"eval {name}, {options.threads} threads: {seconds:.1f} s, and {used:.1f} s of processor time", flush=True
        )


if __name__ == "__main__":
    main()
