"""Lists the benchmarks, or runs those that are named. A group's name, such as `posing`, stands for all of its own."""

import argparse
import ast
import importlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import takewhile

from benchmarks.harness import CHECKOUT, machine, table


def find_benchmarks():
    """Return each benchmark's description by its name. None is imported, as some need packages that few people have."""
    found = {}
    for file in sorted((package := CHECKOUT / "benchmarks").rglob("*.py")):
        tree = ast.parse(file.read_text(encoding="utf-8"))
        if any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in tree.body):
            found[".".join(file.relative_to(package).with_suffix("").parts)] = ast.get_docstring(tree).splitlines()[0]
    return found


def parser_for(name):
    module = importlib.import_module(f"benchmarks.{name}")
    parser = argparse.ArgumentParser(f"python -m benchmarks {name}", description=module.__doc__, allow_abbrev=False)
    for option in module.OPTIONS:
        option.add_to(parser)
    return parser


def section(name, options):
    result = importlib.import_module(f"benchmarks.{name}").run(options)
    return f"## {name}\n\n{machine()}.\n\n{result}\n"


def use_this_checkout():
    """Let this process and its children import posable with no installation. PYTHONPATH can name another version."""
    folders = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), str(CHECKOUT / "src"), str(CHECKOUT)]
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    sys.path[:0] = folders


def main(words):
    benchmarks = find_benchmarks()
    asked = [*takewhile(lambda word: not word.startswith("-"), words)]
    if not asked:
        print(table({"name": name, "what it does": description} for name, description in benchmarks.items()))
        print("\n`python -m benchmarks NAME --help` shows a benchmark's options.")
        return
    use_this_checkout()
    parsed = {}
    for word in asked:
        if not (names := [name for name in benchmarks if word in (name, name.partition(".")[0])]):
            raise SystemExit(f"There is no benchmark {word}. `python -m benchmarks` lists them.")
        parsed |= {name: parser_for(name).parse_known_args(words[len(asked) :]) for name in names}
    if unused := set.intersection(*(set(left) for _, left in parsed.values())):
        raise SystemExit(f"None of these benchmarks takes {' '.join(sorted(unused))}.")
    *earlier, last = ((name, options) for name, (options, _) in parsed.items())
    for each in earlier:  # in processes of their own, so that none leaves its caches or its peak memory to the next
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(section, *each).result(), flush=True)
    print(section(*last))
