import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import run_cli, run_cli_here, write_pictures

import posable
from posable.cli.sample import parse_seeds
from posable.core.card import Card


def test_help_needs_no_torch():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "posable", "--help"], capture_output=True, text=True, check=True
    )
    assert "train" in result.stdout
    assert "typer" in result.stderr
    assert "torch" not in result.stderr


def test_check_lists_bad_files_and_draws_the_rest(tmp_path):
    folder = write_pictures(tmp_path / "set", 3)
    (folder / "[red]\x1b[2J.jpg").write_bytes(b"")
    (folder / os.fsdecode(b"caf\xe9.png")).write_bytes(b"?")
    for _ in range(2):  # its own sheet is no picture of the set
        result = run_cli_here("check", ".", "--fit", "pad", "--resolution", 32, cwd=folder)
        assert "3 usable, 2 skipped" in result.stdout
    assert r"[red]\x1b[2J.jpg: the file is empty" in result.stdout
    sheet = Image.open(folder / "posable-check.png")
    assert (sheet.size, sheet.getpixel((16, 0))) == ((100, 32), (255, 255, 255))
    report = json.loads(run_cli_here("check", folder, "--json", "--sheet", tmp_path / "sheet.png").stdout)
    assert report["images"] == 3
    assert report["skipped"][0] == {"file": "[red]\x1b[2J.jpg", "reason": "[red]\x1b[2J.jpg: the file is empty"}


def test_sample_writes_the_editors_picture_for_each_seed(tmp_path):
    assert run_cli("sample", "--seeds", "0-1,7", "--out", tmp_path).returncode == 0
    assert sorted(file.name for file in tmp_path.iterdir()) == ["seed0000.png", "seed0001.png", "seed0007.png"]
    assert np.array_equal(Image.open(tmp_path / "seed0007.png"), posable.Editor(posable.load(), seed=7).image)


def test_train_needs_no_network_and_info_describes_the_result(pictures, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty cache")}
    result = run_cli("train", pictures, "--out", tmp_path / "my run", "--preset", "debug", "--steps", 2, env=offline)
    assert f"posable edit '{tmp_path / 'my run'}'" in result.stdout
    facts = json.loads(run_cli_here("info", tmp_path / "my run", "--json").stdout)
    assert (facts["resolution"], facts["training"][0]["steps"]) == (32, 2)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["check", "nowhere"], "nowhere"),
        (["check", "."], "no usable pictures"),
        (["train", ".", "--out", "run"], "no usable pictures"),
        (["train", ".", "--out", "run", "--preset", "slow"], "--preset"),
        (["train", ".", "--out", "run", "--minutes", "nan"], "--minutes"),
        (["train", "."], "--out"),
        (["edit", "lost.safetensors"], "lost.safetensors"),
        (["sample", "--seeds", "9-1", "--out", "x"], "--seeds"),
        (["dance"], "dance"),
    ],
)
def test_a_mistake_ends_in_two_plain_lines_at_most(tmp_path, arguments, named):
    result = run_cli_here(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert named in result.stderr
    assert len(result.stderr.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_seed_lists():
    assert parse_seeds("3, 5-7,3") == [3, 5, 6, 7, 3]
    with pytest.raises(posable.PosableError, match="at most"):
        parse_seeds("0-99999999999")


@pytest.fixture
def run_here(tmp_path, monkeypatch):
    """Run a command in the test's folder. Return its exit code and all that it prints."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        result = run_cli_here(*arguments)
        return result.returncode, result.stdout + result.stderr

    return run


def test_a_name_or_a_credit_cannot_start_a_line_of_its_own(run_here, tmp_path):
    forged = "a\nforged.\nforged"
    (write_pictures(tmp_path / "set", 1) / f"{forged}.jpg").touch()
    for arguments in (
        ["check", "set", "--resolution", 32],
        ["convert", "cats@1", "--out", f"{forged}.safetensors", "--credit", forged],
        ["info", f"{forged}.safetensors"],
        ["check", forged],
    ):
        assert r"a\nforged. forged" in run_here(*arguments)[1]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["convert", "cats@1", "--out", "back.pkl"], "back.safetensors"),
        (["convert", "cats@1", "--out", "a.safetensors", "--license", "caf\udce9"], "--license"),
        (["train", "set", "--out", "run", "--preset", "debug", "--credit", "caf\udce9"], "--credit"),
        (["edit", "lost.safetensors", "--token=" + "\udce9" * 40], "--token"),
        (["sample", "cats@1", "--out", "n" * 300], "too long"),
    ],
)
def test_what_cannot_be_written_is_refused_in_a_line(run_here, tmp_path, arguments, named):
    write_pictures(tmp_path / "set", 3)
    code, printed = run_here(*arguments)
    assert (code, printed.count("\n"), named in printed) == (2, 1, True)
    assert [*tmp_path.iterdir()] == [tmp_path / "set"]


def test_a_card_refuses_terms_that_no_file_could_hold():
    with pytest.raises(posable.PosableError, match="credit is not valid UTF-8"):
        Card().with_terms("CC0", "caf\udce9")


def test_check_and_train_say_that_classes_are_not_used(run_here, tmp_path):
    folder = write_pictures(tmp_path / "set", 3)
    (folder / "dataset.json").write_text('{"labels": null}')
    assert "classes" not in run_here("check", "set")[1]
    (folder / "dataset.json").write_text(json.dumps({"labels": [["000.png", 0], ["001.png", 1]]}, indent=2))
    for command in (["check"], ["train", "--out", "run", "--preset", "debug", "--steps", 1]):
        assert "dataset.json: its classes are not used" in run_here(*command, "set")[1]
