"""The Python functions and the commands derive from one declaration of the options."""

import inspect
import json
import os
import subprocess
from pathlib import Path

import pytest
import typer.main
from short_runs import assert_same_weights, contents, debug_command
from support import POSABLE, REPOSITORY
from typer.testing import CliRunner

import posable
from posable.cli.app import app

SOURCE = REPOSITORY / "tests/stored/model-v1/model.safetensors"


def invoke(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def dry_run(*arguments):
    printed = invoke(*arguments, "--dry-run")
    settings, end = json.JSONDecoder().raw_decode(printed)
    return settings, printed[end:].strip().splitlines()


def test_a_small_set_is_named_before_any_training(pictures, tmp_path):
    assert "24 pictures are too few" in invoke("check", pictures, "--sheet", tmp_path / "sheet.png")
    assert "24 pictures are too few" in dry_run("train", pictures, "--out", tmp_path / "run", "--steps", 5)[1][-2]


@pytest.mark.parametrize("name", ["train", "train_transformer", "train_encoder"])
def test_each_option_is_a_typed_documented_keyword_and_on_the_command_line(name):
    function = getattr(posable, name)
    parameters = inspect.signature(function).parameters
    command = typer.main.get_command(app).commands[name.replace("_", "-")]
    assert {each.name for each in command.params} ^ parameters.keys() == {"dry_run", "callbacks", "cancel"}
    assert list(parameters)[:2] == ["data" if name == "train" else "model", "out"]
    assert all(each.annotation is not each.empty for each in parameters.values())
    for each in command.params:
        assert each.help
        assert each.name == "dry_run" or f"    {each.name}: {each.help}" in function.__doc__
    with pytest.raises(TypeError, match="epochs"):
        function("a", "b", epochs=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"minutes": float("inf")}, "--minutes"),
        ({"minutes": float("nan")}, "--minutes"),
        ({"steps": 0}, "--steps"),
        ({"seed": 2**32}, "--seed"),
        ({"resolution": 48}, "--resolution"),
        ({"without": "contrast"}, "--without"),
        ({"callbacks": [None]}, "callbacks"),
        ({"preset": "slow"}, "--preset must be one of quick, .*debug"),
        ({"preset": "paper-256", "schedule": "lsun"}, "--schedule must be one of ffhq"),
        ({"preset": "debug", "schedule": "ffhq"}, "Leave out --schedule"),
    ],
)
def test_a_bad_option_is_named(pictures, tmp_path, options, cause):
    with pytest.raises(posable.PosableError, match=cause):
        posable.train(pictures, tmp_path, **options)
    assert contents(tmp_path) == {}


def test_a_dry_run_prints_what_training_then_stores_and_writes_nothing(pictures, tmp_path):
    out = tmp_path / "new/run"
    options = [
        "--minutes",
        "50",
        "--mirror",
        "--no-augment",
        "--without",
        "spectral",
        "--without",
        "contrast",
        "--fit",
        "pad",
        "--seed",
        "3",
    ]
    command = *debug_command(pictures, out, 1), *options, "--resolution", 64, "--credit", "Me"
    settings, lines = dry_run(*command)
    assert lines[:3] == [
        "generator: 46 minutes or 1 steps",
        "transformer: 2 minutes or 1 steps",
        "encoder: 2 minutes or 1 steps",
    ]
    assert [settings[name] for name in ("mirror", "augment", "fit", "seed", "resolution")] == [
        True,
        False,
        "pad",
        3,
        64,
    ]
    assert (settings["without"], settings["card"]["credit"]) == (["contrast", "spectral"], "Me")
    assert not out.parent.exists()
    assert "posable edit" in invoke(*command, "--only-generator")
    assert posable.load(out).transformer is None
    stored = json.loads((out / "posable-run.json").read_text()) | {"finished": None}
    assert settings == {name: stored[name] for name in settings}
    before = contents(out)
    settings, lines = dry_run("train", pictures, "--out", out, "--steps", 9, "--only-generator")
    assert (settings["seed"], lines) == (3, ["generator: 9 steps", "This would resume the run. Nothing was written."])
    assert contents(out) == before


def test_the_other_trainers_have_a_dry_run_too(pictures, tmp_path):
    settings, lines = dry_run("train-transformer", SOURCE, "--out", tmp_path / "a", "--no-features", "--inputs", "grid")
    assert (settings["network"]["features"], settings["hyperparameters"]["inputs"]) == (False, "grid")
    assert lines[0] == "transformer: 5 minutes"
    settings, lines = dry_run("train-encoder", "--out", tmp_path / "b", "--preset", "debug", "--data", pictures)
    assert (settings["data"], lines[0]) == ("discs", "encoder: 100 steps")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no device that is always full")
def test_full_and_closed_outputs_do_not_harm_a_command(finished, pictures, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as broken_pipe:
        assert subprocess.run([*POSABLE, "--help"], stdout=broken_pipe, timeout=60).returncode == 0
    for redirection, arguments in (
        (">/dev/full", ["--help"]),
        (">&- 2>&-", ["check", pictures, "--json"]),
        (">/dev/full 2>&-", debug_command(pictures, tmp_path, 20)),
    ):
        command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *POSABLE, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, timeout=300)
        assert (result.returncode, result.stderr) == (0, b"")
    assert_same_weights(posable.load(tmp_path), posable.load(finished))
