"""Run folders of format versions 1 to 3, as earlier releases left them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from foreign import checkpoint
from PIL import Image
from short_runs import contents, debug, finished_models, logged
from support import REPOSITORY

import posable
from posable.models.discriminators.projected import ProjectedDiscriminator
from posable.training.api import plan_training
from posable.training.migrations import with_todays_heads
from posable.training.recipes.quick.objective import QuickHyperparameters

STORED = REPOSITORY / "tests/stored"
PICTURES = STORED / "run-v1/pictures"
OWN_RUNS = {
    "transformer": (posable.train_transformer, checkpoint("nvidia-sg2-resnet"), 8),
    "encoder": (posable.train_encoder, STORED / "model-v1/model.safetensors", 2),
}


@pytest.fixture
def old_run(tmp_path):
    """A run of all three stages that version 0.4.0 finished with `--minutes 0.02`."""
    return shutil.copytree(STORED / "finished-run-v1", tmp_path / "run")


def test_a_stored_run_opens_and_resumes(tmp_path, capsys):
    run = shutil.copytree(STORED / "run-v1/run", tmp_path / "run")
    model = posable.load(run, device="cpu", precision="float32")
    expected = torch.load(STORED / "run-v1/seed0.pt", weights_only=True)
    torch.testing.assert_close(model.generate(model.z_for([0])), expected, atol=1e-4, rtol=0)
    assert posable.train(PICTURES, run, steps=4).card.training[-1].steps == 4
    assert "resuming at step 3\n" in capsys.readouterr().out
    settings = json.loads((run / "posable-run.json").read_text())
    assert (settings["version"], settings["finished"]["step"], settings["hyperparameters"]["batch"]) == (4, 4, 4)


@pytest.mark.parametrize("options", [{}, {"minutes": 0.02}, {"minutes": 0.02, "only_generator": True}])
def test_a_finished_run_is_left_as_it_is(old_run, options):
    before = contents(old_run)
    model = posable.train(PICTURES, old_run, preset="debug", credit="Drawn by code.", **options)
    assert None not in (model.transformer, model.encoder)
    assert contents(old_run) == before


def test_so_is_one_whose_generator_had_less_of_the_minutes(old_run):
    stored = torch.load(old_run / "checkpoint.pt")
    stored["position"] |= {"seconds": 0.89 * 1.2, "setup_seconds": 0.0}  # as version 0.3.0 would have ended it
    torch.save(stored, old_run / "checkpoint.pt")
    before = contents(old_run)
    posable.train(PICTURES, old_run, minutes=0.02)
    assert contents(old_run) == before


@pytest.mark.parametrize("was_begun", [False, True])
def test_training_further_keeps_its_model_and_updates_its_sheets_and_report(old_run, was_begun):
    before = {name.name: content for name, (content, _) in contents(old_run).items()}
    steps = posable.load(old_run).card.training[-1].steps + 1
    if was_begun:  # by the earlier release, which was then killed before its first save
        settings = json.loads(before["posable-run.json"]) | {"budget": {"steps": steps}}
        (old_run / "posable-run.json").write_text(json.dumps(settings))
    model = posable.train(PICTURES, old_run, steps=None if was_begun else steps)
    assert (model.card.training[-1].steps, model.card.encoder.steps) == (steps, steps)
    assert finished_models(old_run) == [before["model.safetensors"]]
    for name in ("samples.png", "drags.png", "report.html"):
        assert (old_run / name).read_bytes() != before[name]


@pytest.mark.parametrize("stage", OWN_RUNS)
def test_a_later_stages_own_run_is_left_as_it_is_or_resumes(stage, tmp_path, capsys):
    train, source, steps = OWN_RUNS[stage]
    run = shutil.copytree(STORED / f"{stage}-run-v1", tmp_path / "run")
    before = contents(run)
    train(source, run, preset="debug", steps=steps)
    with pytest.raises(posable.PosableError, match="another generator"):
        train(checkpoint("nvidia-sg2-orig"), run)
    assert contents(run) == before
    assert getattr(train(source, run, steps=steps + 1).card, stage).steps == steps + 1
    assert f"resuming at step {steps}\n" in capsys.readouterr().out
    assert finished_models(run) == [(STORED / f"{stage}-run-v1/model.safetensors").read_bytes()]


def test_a_later_version_is_refused(run, pictures):
    (run / "posable-run.json").write_text('{"version": 5}')
    with pytest.raises(posable.PosableError, match="Upgrade posable"):
        debug(pictures, run, 21)


def old_quick_run(kind, folder):
    """Return a run of five steps that version 0.6.0 wrote, with a narrow generator.

    To keep the zip small, the other networks' large tensors repeat their first few values.
    """
    shutil.unpack_archive(STORED / f"quick-runs-v2/{kind}.zip", folder)
    return folder


@pytest.mark.parametrize("kind", ["warp", "gated"])
def test_an_old_quick_run_resumes_with_its_weights_under_todays_losses_and_says_so(kind, tmp_path, capsys):
    run = old_quick_run(kind, tmp_path / "run")
    before, files = posable.load(run), contents(run)
    posable.train(PICTURES, run, only_generator=True)
    with pytest.raises(posable.PosableError, match="now part of quick"):
        posable.train(PICTURES, run, preset="quick-gated", steps=8)
    assert contents(run) == files
    assert plan_training(PICTURES, tmp_path / "next", from_model=run).settings["preset"] == "quick"

    after = posable.train(PICTURES, run, steps=8, only_generator=True)
    printed = capsys.readouterr().out
    assert "resuming at step 5\n" in printed
    assert "goes on under today's losses" in printed
    assert (after.card.training[-1].steps, after.generator.config) == (8, before.generator.config)
    assert 0 < (after.generator.constant - before.generator.constant).abs().max() < 0.02
    assert finished_models(run) == [files[Path("model.safetensors")][0]]
    posable.train(PICTURES, run, steps=9, only_generator=True)
    assert "today's losses" not in capsys.readouterr().out


def test_a_quick_run_of_version_3_keeps_its_codes_and_its_discriminator_and_loses_the_texture_loss(tmp_path, capsys):
    shutil.unpack_archive(STORED / "quick-run-v3.zip", run := tmp_path / "run")  # made by 0.8.0 as `old_quick_run` was
    before = torch.load(run / "checkpoint.pt")["objective"]["aux_networks"]
    posable.train(PICTURES, run, steps=6, only_generator=True)
    assert "goes on under today's losses" in capsys.readouterr().out
    after = torch.load(run / "checkpoint.pt")["objective"]["aux_networks"]
    assert torch.equal(after["warm_start.projection"], before["warm_start.projection"])
    assert "discriminator.heads.0.1.weight" in before.keys() - after.keys()
    kernel = "discriminator.heads.1.0"
    assert torch.allclose(after[f"{kernel}.weight"], before[f"{kernel}.parametrizations.weight.original"], atol=0.005)
    assert "texture_weight" not in json.loads((run / "posable-run.json").read_text())["hyperparameters"]
    posable.train(PICTURES, run, steps=7, only_generator=True)
    assert "today's losses" not in capsys.readouterr().out


def test_a_discriminator_gives_the_same_logits_without_its_inner_spectral_norms():
    torch.manual_seed(0)
    earlier, later = ProjectedDiscriminator([8]), ProjectedDiscriminator([8])
    for layer in (layer for layer in earlier.heads["1"][:-1] if isinstance(layer, torch.nn.Conv2d)):
        layer.weight.data *= 5
        torch.nn.utils.parametrizations.spectral_norm(layer)
    later.load_state_dict(with_todays_heads(earlier.state_dict()))
    seen = [torch.randn(2, 8, 8, 8)]
    torch.testing.assert_close(later.eval().logits(seen), earlier.eval().logits(seen), atol=1e-3, rtol=0)


# This test gives such a run the names that version 0.4.0 wrote.
QUICK_V1 = {
    "objective": "quick",
    "warm_until": 0.45,
    "batch": 16,
    "augment_over": None,
    "warm_rate": 0.016,
    "rate": 0.003,
    "style_share": 1.0,
    "coder_rate": 0.0004,
    "critic_rate": 0.0002,
    "projection_rate": 0.005,
    "slip_weight": 3.0,
    "tint_weight": 0.0,
    "final_rate": 0.25,
    "final_reconstruction": 0.33,
}


def test_a_quick_run_resumes_under_its_old_names(tmp_path):
    run = old_quick_run("warp", tmp_path / "run")
    new = torch.load(run / "checkpoint.pt")
    old_names = {"warm_start_encoder": "coder", "discriminator": "critic"}
    objective = {name: new["objective"][name] for name in ("generator", "generator_optimizer", "projections_optimizer")}
    objective |= {"average": new["objective"]["ema"], "critic_optimizer": new["objective"]["discriminator_optimizer"]}
    objective |= {"warming": False, "companions": {}}
    for name, weight in new["objective"]["aux_networks"].items():
        network, _, rest = name.partition(".")
        objective["companions"][f"{old_names[network]}.{rest}"] = weight
    torch.save({"position": new["state"], "objective": objective}, run / "checkpoint.pt")
    settings = json.loads((run / "posable-run.json").read_text())
    old = {name: settings[name] for name in json.loads((STORED / "finished-run-v1/posable-run.json").read_text())}
    (run / "posable-run.json").write_text(
        json.dumps(old | {"version": 1, "preset": "quick", "recipe": QUICK_V1, "without": ["tint"]})
    )
    (run / "log.jsonl").write_text('{"stage": "generator", "step": 1, "seconds": 1, "slip": 0.5}\n')

    posable.train(PICTURES, run, steps=7, without=["color-histogram"], only_generator=True)
    expected = QuickHyperparameters(color_histogram_weight=0.0).model_dump(mode="json")
    assert json.loads((run / "posable-run.json").read_text())["hyperparameters"] == expected
    assert [row["step"] for row in logged(run) if "alignment" in row] == [1, 7]


def test_a_users_photo_under_a_sheets_name_in_an_old_run_is_left_alone(old_run):
    Image.new("RGB", (40, 40), "red").save(mine := old_run / "samples.png", "JPEG")
    content = mine.read_bytes()
    posable.train(PICTURES, old_run, steps=posable.load(old_run).card.training[-1].steps + 1, only_generator=True)
    assert mine.read_bytes() == content
