"""Time every feature on a small input and on one ten times as large, as ratios to the work that it cannot avoid.

That floor is the time of the pictures that it must draw, embed, decode and encode, measured in the same run. A
command's floor also has Python's import of PyTorch. Each feature runs once before it is timed, to fill its caches.
On one thread, Python and the commands are timed by the processor's clock. The page needs an idle machine.
"""

import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.features.catalogue import FEATURES
from benchmarks.features.inputs import Inputs
from benchmarks.harness import clock, is_one_core, measure_posable, measure_python, table
from benchmarks.options import MODEL, Option
from benchmarks.page.browser import chromium, serving, settle

GROWTH = 10
MOST_ROUNDS = 9
PATIENCE = 4  # seconds, after which no round begins


@contextmanager
def through_python(inputs):
    """Yield a function that measures one use in seconds and gigabytes, and the seconds that any use must take."""

    def measure(prepare, size):
        use = prepare(inputs, size)
        began = clock()
        use()
        return clock() - began, None

    yield measure, 0


@contextmanager
def through_command(inputs):
    def seconds_of(usage):
        return usage.processor_seconds if is_one_core() else usage.seconds

    def measure(prepare, size):
        usage = measure_posable(*prepare(inputs, size))
        return seconds_of(usage), usage.peak_gigabytes

    yield measure, seconds_of(measure_python("-c", "import gc, torch; gc.freeze()"))


@contextmanager
def through_page(inputs):
    with ExitStack() as stack:
        address, _ = stack.enter_context(serving(str(inputs.model.source)))
        browser = stack.enter_context(chromium())

        def measure(prepare, size):
            with browser.new_page() as page:
                page.goto(address)
                settle(page)
                page.locator("#new_picture").click()  # the tab may have come back to an earlier use's photo
                settle(page)
                use = prepare(inputs, size, page)
                began = time.perf_counter()
                use()
                return time.perf_counter() - began, None

        yield measure, 0


WAYS = {"python": through_python, "command": through_command, "page": through_page}
OPTIONS = [
    MODEL,
    Option("--only", nargs="+", choices=FEATURES, default=FEATURES),
    Option("--through", nargs="+", choices=WAYS, default=WAYS),
    Option("--small", action="store_true", help="leave out the large inputs"),
    Option("--cold", action="store_true", help="leave out the run that fills the caches"),
]


def in_turns(measure, sizes):
    """Return the median seconds and the memory for each size. Brief uses are repeated, as one alone is noisy."""
    began = time.perf_counter()
    rounds = []
    while not rounds or (len(rounds) < MOST_ROUNDS and time.perf_counter() - began < PATIENCE):
        rounds.append([measure(size) for size in sizes])
    return [(median(seconds for seconds, _ in uses), uses[0][1]) for uses in zip(*rounds, strict=True)]


def rows_of(way, inputs, options):
    with WAYS[way](inputs) as (measure, start):
        for name in options.only:
            feature = FEATURES[name]
            if not (prepare := getattr(feature, way)):
                continue
            if not options.cold:
                measure(prepare, feature.size)
            sizes = [feature.size, GROWTH * feature.size][: 1 + (feature.grows and not options.small)]
            (seconds, memory), *large = in_turns(partial(measure, prepare), sizes)
            row = {
                "feature": name,
                "through": way,
                "small input": f"{feature.unit}: {feature.size}",
                "seconds": seconds,
            }
            row["over its floor"] = seconds / (start + inputs.floor(feature.floor(feature.size)))
            for more_seconds, more_memory in large:
                row["large, over its floor"] = more_seconds / (start + inputs.floor(feature.floor(sizes[1])))
                row["large over small"] = more_seconds / seconds
                row |= {"in memory": more_memory / memory} if memory else {}
            print(f"{name} through {way}: {seconds:.3g} s", file=sys.stderr)  # the whole table takes half an hour
            yield row


def run(options):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        inputs = Inputs(options.model, Path(folder))
        rows = [row for way in options.through for row in rows_of(way, inputs, options)]
    rows.sort(key=lambda row: [*FEATURES].index(row["feature"]))
    return f"The large input is {GROWTH} times the small. A floor is the time of unavoidable work.\n\n{table(rows)}"
