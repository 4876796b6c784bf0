"""Run a posable command, then print its wall time and the peak of its resident memory."""

import os
import subprocess
import sys
import time


def measure(arguments, **options):
    """Run posable with these arguments, and return its wall time in seconds and its peak memory in gigabytes."""
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "posable", *map(str, arguments)], **options)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The command failed.")
    return time.monotonic() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


if __name__ == "__main__":
    seconds, gigabytes = measure(sys.argv[1:])
    print(f"{seconds:.0f} s, {gigabytes:.2f} GB at the peak")
