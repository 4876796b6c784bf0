import json
from functools import partial

import numpy as np
import pytest
import torch
from foreign import checkpoint, load_quietly, reshaped
from support import REPOSITORY, locate_patch, run_cli, transformer_answer
from torchvision.models.optical_flow import Raft_Large_Weights, raft_large

import posable
from posable.core.model_file import read_aux_networks
from posable.core.pictures import to_images
from posable.perception.flow import dis_flow
from posable.pose.quick_pictures import quick_pictures
from posable.training.recipes.transformer.examples import Examples, as_drags
from posable.training.recipes.transformer.pairs import optical_flows, perturbations, random_start
from posable.training.recipes.transformer.spec import PRESETS
from posable.zoo import DEFAULT_MODEL

SOURCE = checkpoint("tf-stylegan2")


def debug(source, out, steps=2, **options):
    return posable.train_transformer(source, out, preset="debug", steps=steps, device="cpu", **options)


@pytest.mark.filterwarnings("ignore::posable.AssumptionWarning")
@pytest.mark.parametrize("case", ["nvidia-sg2-ada-grey", "nvidia-sg2-resnet", "nvidia-sg3-options", "lcgan", "wide"])
def test_every_family_gets_a_transformer_and_keeps_its_generator(case, tmp_path):
    source = tmp_path / "wide.pt" if case == "wide" else checkpoint(case)
    torch.save(reshaped("nvidia-sg2-state-dict", 2, 5), tmp_path / "wide.pt")
    model = debug(source, tmp_path / "run", steps=8, inputs="grid")
    torch.testing.assert_close(
        model.generator.state_dict(), load_quietly(source).generator.state_dict(), atol=0, rtol=0
    )
    assert 0 < model.transformer.scales.sigma_f != 1
    editor = posable.Editor(model)
    middle = np.divide(model.size, 2)
    change = transformer_answer(model, editor.latent, middle.tolist(), (1, 1))
    assert torch.equal(change[0] != 0, model.generator.columns_of("geometry"))


def test_pairs_follow_equations_2_and_3(cats):
    generator = cats.generator
    random = torch.Generator().manual_seed(0)
    spread = generator.latent_stats("geometry").axes.norm()
    centre = generator.latent_stats("geometry").mean
    starts = [random_start(generator, 0.3, random)[0] for _ in range(40)]
    rows = generator.geometry_rows(torch.cat(starts))
    changes = torch.stack([perturbations(generator, start, None, 2, 0.1, random) for start in starts])
    others = rows[:, None] + changes / 0.1
    assert (rows - centre).norm(dim=2).mean() / spread == pytest.approx(0.3, rel=0.15)
    assert (others - centre).norm(dim=3).mean() / spread == pytest.approx(1, rel=0.1)
    assert (others[:, :, 0] - others[:, :, 1]).norm(dim=2).mean() / spread == pytest.approx(2**0.5, rel=0.15)


def test_examples_are_scaled_as_the_network_scales_a_drag(cats):
    random = torch.Generator().manual_seed(0)
    motion = torch.randn(200, 5, 3, generator=random)
    drags = as_drags(Examples(*[motion] * 6), random)
    has_zoom = drags.motion[..., 2].any(1)
    assert 20 < has_zoom.sum() < 60
    torch.testing.assert_close((drags.alpha * drags.motion)[has_zoom], motion[has_zoom])
    for moves, scaled in zip(motion[~has_zoom, :, :2], drags.motion[~has_zoom], strict=True):
        torch.testing.assert_close(cats.transformer.motion_vectors(moves, 1.0)[0], scaled)


def test_it_learns_to_follow_a_drag_and_loses_nothing_of_its_source(tmp_path):
    model = posable.train_transformer(DEFAULT_MODEL, tmp_path, steps=40, seed=1)
    errors = []
    for seed, move in enumerate([(6, 0), (-6, 0), (0, 6), (0, -6)]):
        editor = posable.Editor(model, seed)
        after = to_images(model.synthesize(editor.latent + transformer_answer(model, editor.latent, (64, 70), move)))[0]
        errors.append(np.linalg.norm(locate_patch(editor.image, after, (64, 70)) - np.add((64, 70), move)))
    assert np.mean(errors) < 2.5
    assert (model.card.license, model.card.transformer.steps) == (posable.load().card.license, 40)
    assert read_aux_networks(tmp_path / "model.safetensors").keys() == read_aux_networks(DEFAULT_MODEL).keys()


def test_the_command_resumes_to_the_same_weights(tmp_path):
    whole = debug(SOURCE, tmp_path / "whole", 16, features=False)
    debug(SOURCE, tmp_path / "parts", 9, features=False)
    result = run_cli(
        "train-transformer", SOURCE, "--out", tmp_path / "parts", "--steps", 16, "--no-features", "--device", "cpu"
    )
    assert "resuming at step 9" in result.stdout
    resumed = posable.load(tmp_path / "parts", device="cpu").transformer
    torch.testing.assert_close(resumed.state_dict(), whole.transformer.state_dict(), atol=0, rtol=0)


def test_a_large_generator_is_trained_on_sketches_that_show_its_motion(cats, monkeypatch):
    generator = cats.generator
    random = torch.Generator().manual_seed(0)
    start, _ = random_start(generator, 0.5, random)
    ends = start + generator.geometry_change(perturbations(generator, start, None, 4, 0.3, random))
    drawn = np.array(optical_flows(cats.synthesize, dis_flow, start, ends))
    monkeypatch.setattr("posable.pose.quick_pictures.is_large", lambda _: True)
    sketched = np.array(optical_flows(partial(quick_pictures, generator), dis_flow, start, ends))
    assert 0 < np.linalg.norm(sketched - drawn) < 0.4 * np.linalg.norm(drawn)


def test_a_stored_run_on_natural_motions_goes_on(tmp_path, monkeypatch):
    """Such a run has 24 pairs of each latent in its pool, and a network that no preset makes."""
    preset = PRESETS["debug"]
    stored = preset._replace(
        architecture=preset.architecture.model_copy(update={"motion_grid": 12, "reads_rows": False}),
        hyperparameters=preset.hyperparameters.model_copy(update={"perturbations": 24, "pool": 2}),
    )
    with monkeypatch.context() as patch:
        patch.setitem(PRESETS, "debug", stored)
        debug(SOURCE, tmp_path, 1)
    settings = json.loads((tmp_path / "posable-run.json").read_text())
    for name in ("sketches", "as_drags", "psi_spread"):
        del settings["hyperparameters"][name]
    del settings["network"]["modes"]
    settings["hyperparameters"] |= dict.fromkeys(["feature_flow", "natural_motions", "expected_changes"], True)
    settings["hyperparameters"]["perturbations"] = 4
    (tmp_path / "posable-run.json").write_text(json.dumps(settings))
    model = debug(SOURCE, tmp_path, 2)
    recipe = model.card.transformer.settings["recipe"]
    assert (model.card.transformer.steps, model.transformer.config.motion_grid) == (2, 12)
    assert (recipe["sketches"], recipe["as_drags"], recipe["perturbations"]) == (True, True, 24)


def test_a_changed_run_is_refused_and_the_source_is_never_rewritten(pictures, tmp_path):
    run = tmp_path / "run"
    generator_run = tmp_path / "generator"
    debug(SOURCE, run)
    posable.train(pictures, generator_run, preset="debug", steps=1)
    before = {file: file.read_bytes() for file in tmp_path.glob("*/*")}
    for call, cause in (
        (lambda: debug(SOURCE, run, inputs="grid"), "inputs subsets, not grid"),
        (lambda: debug(SOURCE, run, flow="farneback"), "--flow"),
        (lambda: debug(checkpoint("nvidia-sg2-orig"), run), "another generator"),
        (lambda: debug(run, run), "never rewritten"),
        (lambda: debug(SOURCE, generator_run), "trains the generator"),
        (lambda: posable.train(pictures, run), "trains the transformer"),
    ):
        with pytest.raises(posable.PosableError, match=cause):
            call()
    assert {file: file.read_bytes() for file in tmp_path.glob("*/*")} == before


def test_raft_runs_on_the_weights_in_torchs_cache(tmp_path, monkeypatch):
    """Its own weights cannot be had offline, so this shows only that the path works."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(
        raft_large().state_dict(), tmp_path / "hub/checkpoints" / Raft_Large_Weights.DEFAULT.url.rpartition("/")[2]
    )
    monkeypatch.setattr("posable.perception.raft._SIZE", 128)
    by_raft, by_dis = (debug(SOURCE, tmp_path / flow, 1, flow=flow) for flow in ("raft", "dis"))
    assert by_raft.card.transformer.settings["recipe"]["flow"] == "raft"
    assert 0 < by_raft.transformer.scales.sigma_f != by_dis.transformer.scales.sigma_f


def test_a_stored_transformer_predicts_as_it_did():
    run = REPOSITORY / "tests/stored/transformer-run-v1"
    model = posable.load(run, device="cpu")
    change = model.generator.geometry_rows(transformer_answer(model, posable.Editor(model).latent, (8, 8), (1, 0)))[0]
    torch.testing.assert_close(change, torch.load(run / "proposed.pt"), atol=1e-4, rtol=0)
