import json
import warnings

import pytest
from baselines import Thumbnails, tiny_eigengan
from foreign import checkpoint
from PIL import Image
from support import run_cli_here, tiny_model, write_pictures
from typer.testing import CliRunner

import posable
from posable.cli.evaluate import evaluate
from posable.core.model_file import write_model

pytestmark = pytest.mark.filterwarnings("ignore::posable.AssumptionWarning")
CONDITIONAL = checkpoint("nvidia-sg2-resnet")
GREY = checkpoint("nvidia-sg2-ada-grey")
BASELINES = ["--sefa", CONDITIONAL, "--eigengan", "eigengan"]


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / "lcgan", tiny_model(levels=3))
    write_model(tmp_path / "eigengan", tiny_eigengan())


def run(*arguments):
    with warnings.catch_warnings(action="ignore", category=posable.OmissionWarning):
        result = CliRunner().invoke(evaluate, [*map(str, arguments), "--samples", "2"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def flat_rows(*arguments):
    """Run a command and return its JSON rows, checking that they are flat and that the figure is drawn."""
    rows = json.loads(run(*arguments, "--json", "--figure", "figure.png").stdout, parse_constant=pytest.fail)
    for row in rows:
        assert all(isinstance(cell, str | int | float | None) for cell in row.values())
        assert any(f"{name}_stderr" in row for name in row)
    assert len(Image.open("figure.png").getcolors(1 << 24)) > 200
    return rows


@pytest.mark.parametrize(
    ("arguments", "methods"),
    [
        (["quality", "lcgan", "--eigengan", "eigengan"], "lcgan eigengan"),
        (["identity", "lcgan", *BASELINES, "--eigengan-viewpoint", 4], "random lcgan sefa eigengan"),
        (["layout", GREY, *BASELINES], "random stylegan2 sefa eigengan"),
        (["spectrum", CONDITIONAL], "stylegan2"),
        (["inversion", GREY, "--no-tune"], "average latent"),
        (["drag", CONDITIONAL, "--method", "none", "--method", "solver"], "none solver"),
    ],
)
def test_each_command_gives_its_rows_and_its_figure(arguments, methods):
    assert list(dict.fromkeys(row["method"] for row in flat_rows(*arguments))) == methods.split()


@pytest.mark.parametrize(
    ("channels", "arguments"),
    [
        (4, ["quality", "--data", "photos", "--no-fid"]),
        (4, ["identity"]),
        (4, ["layout"]),
        (4, ["spectrum"]),
        (4, ["drag", "--method", "solver"]),
        (4, ["inversion", "--no-tune", "--data", "photos"]),
        (4, ["transformer"]),
        (1, ["quality", "--data", "photos", "--no-fid"]),
        (1, ["identity"]),
        (1, ["spectrum"]),
        (1, ["drag", "--method", "solver"]),
    ],
)
def test_grey_and_transparent_models_are_measured(channels, arguments, tiny_stylegan, tmp_path, monkeypatch):
    monkeypatch.setattr("posable.perception.dinov2.DinoV2.__call__", lambda _, images: Thumbnails()(images))
    write_pictures(tmp_path / "photos", 2)
    write_model(tmp_path / "model", tiny_stylegan(channels))
    if arguments == ["transformer"]:
        posable.train_transformer("model", "run", preset="debug", steps=1)
    rows = json.loads(run(*arguments, "run" if arguments == ["transformer"] else "model", "--json").stdout)
    assert any(row[name] for row in rows for name in row if f"{name}_stderr" in row)


def test_python_returns_the_rows_that_the_command_prints(tmp_path):
    printed = json.loads(run("layout", "lcgan", "--eigengan", "eigengan", "--faces", "--seed", 3, "--json").stdout)
    options = {"eigengan": tmp_path / "eigengan", "faces": True, "samples": 2, "seed": 3}
    assert posable.run_evaluation("layout", posable.load("lcgan"), figure="mine.png", **options) == printed
    assert [(row["method"], row["face_found"]) for row in printed] == [("random", 0), ("lcgan", 0), ("eigengan", 0)]
    assert [file.name for file in tmp_path.glob("*.png")] == ["mine.png"]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("fid", {}, "quality, identity"),
        ("layout", {"sample": 3}, "no option 'sample'. It takes: sefa"),
        ("layout", {"samples": 1}, "--samples"),
        ("drag", {"method": "solver"}, "--method"),
        ("quality", {"fit": "stretch"}, "--fit"),
        ("spectrum", {"figure": "lcgan"}, "new file"),
    ],
)
def test_mistakes_in_python_are_named(name, options, cause):
    with pytest.raises(posable.PosableError, match=cause):
        posable.run_evaluation(name, "lcgan", **options)


def test_the_default_figure_replaces_only_an_earlier_figure(tmp_path):
    mine = tmp_path / "posable-eval-spectrum.png"
    mine.write_bytes(b"the user's")
    drawn = []
    for seed in (0, 1):
        assert "drew posable-eval-spectrum-2.png" in run("spectrum", "lcgan", "--seed", seed).stdout
        drawn.append((tmp_path / "posable-eval-spectrum-2.png").read_bytes())
    assert drawn[0] != drawn[1]
    assert mine.read_bytes() == b"the user's"
    assert len([*tmp_path.glob("*.png")]) == 2


def test_transformers_of_one_generator_are_compared():
    for seed, name in enumerate(["first", "a$_$b"]):
        posable.train_transformer("eigengan", name, preset="debug", steps=1, seed=seed)
    rows = flat_rows("transformer", "first", "--compare", "a$_$b")
    assert {row["method"] for row in rows} == {"none", "transformer", "sefa", "latentclr"}
    ours, theirs = ([row for row in rows if row["inputs"] and row["variant"] == name] for name in ("", "a$_$b"))
    assert [row["inputs"] for row in ours] == [row["inputs"] for row in theirs] == [1, 2, 4, 8, 16, 32]
    assert ours[0]["mse"] != theirs[0]["mse"]
    methods = ["--method", "sefa-greedy", "--method", "transformer-32"]
    chosen = json.loads(run("transformer", "first", *methods, "--json").stdout)
    none, many, rival = chosen
    assert [row for row in rows if row in chosen] == chosen
    assert (none["method"], many["inputs"], rival["variant"]) == ("none", 32, "greedy")
    assert many["lpips_over_sefa"] == pytest.approx(many["lpips"] - rival["lpips"])
    with pytest.raises(posable.PosableError, match="another generator"):
        run("transformer", "--compare", "first")


def test_with_no_option_it_says_what_is_missing_and_draws_its_figure(tmp_path):
    result = run_cli_here("eval", "quality", "--samples", 2)
    assert result.returncode == 0
    assert result.stdout.split()[:4] == ["method", "samples", "real_pictures", "dinov2_diversity"]
    assert all(word in result.stderr for word in ("--data", "AFHQ"))
    assert (tmp_path / "posable-eval-quality.png").is_file()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["quality", "--data", "nowhere"], "nowhere"),
        (["quality", "--inception", "lcgan"], "--data"),
        (["quality", "lcgan", "--eigengan", "lcgan"], "both of the family lcgan"),
        (["identity", "lcgan", "--viewpoint", 4], "from 0 to 3"),
        (["identity", "--sefa-viewpoint", 1], "--sefa MODEL"),
        (["identity", "--arcface", "lcgan"], "not an ONNX network"),
        (["spectrum", "lcgan", "--truncation", "nan"], "finite"),
        (["spectrum", "--figure", "lcgan"], "new file"),
        (["transformer", "lcgan"], "train-transformer"),
        (["transformer", "--phi", "nan"], "--phi"),
        (["transformer", "--method", "sefa"], "sefa-greedy"),
        (["drag", "lcgan", "--method", "transformer"], "none, solver, draggan"),
        (["drag", "--draggan-rate", -1], "--draggan-rate.* greater than 0"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    with pytest.raises(posable.PosableError, match=cause):
        run(*arguments)
