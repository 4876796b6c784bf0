"""The benchmarks' command line. What they measure is too slow and too unsteady for a test."""

import re

import pytest
from support import REPOSITORY

from benchmarks import runner
from benchmarks.harness import measure_python


def test_every_benchmark_imports_and_takes_the_commands_in_the_docs(capsys):
    runner.main([])
    listed = capsys.readouterr().out
    parsers = {name: runner.parser_for(name) for name in runner.find_benchmarks()}
    assert all(f"| {name} |" in listed for name in parsers)
    docs = "".join(file.read_text(encoding="utf-8") for file in (REPOSITORY / "docs").glob("*.md"))
    commands = re.findall(r"python -m benchmarks ([a-z][\w.]+)([^`\n]*)", docs)
    assert commands
    for name, rest in commands:
        help_text = "".join(parser.format_help() for each, parser in parsers.items() if each.startswith(name))
        flags = re.findall(r"--[\w-]+", re.sub(r'".*?"', "", rest))
        assert help_text and all(flag in help_text for flag in flags), (name, rest)


def test_a_benchmark_prints_its_table_and_mistakes_are_named(capsys, monkeypatch):
    monkeypatch.setattr(runner, "use_this_checkout", lambda: None)  # it would change this process's paths
    runner.main(["peak_memory", "--command=--help"])
    assert re.search(r"\| peak gigabytes \|\n(\| --- ){3}\|\n(\| [\d.]+ ){3}\|", capsys.readouterr().out)
    with pytest.raises(SystemExit, match=r"no benchmark posing\.nothing"):
        runner.main(["posing.nothing"])
    with pytest.raises(SystemExit, match="takes --casez"):
        runner.main(["posing.drag", "posing.rotation", "--cases", "1", "--casez"])


def test_a_commands_peak_memory_is_its_own_and_not_the_benchmarks():
    held = b"x" * 300_000_000
    idle, busy = (measure_python("-c", f"b'x' * {size}").peak_gigabytes for size in (1, len(held) // 2))
    assert busy - idle == pytest.approx(0.15, abs=0.02)
