import numpy as np
import pytest
import torch
from foreign import checkpoint, load_quietly, reshaped
from support import REPOSITORY, run_cli
from torchvision.models.optical_flow import Raft_Large_Weights, raft_large

import posable
from posable.core.model_file import read_aux_networks
from posable.training.recipes.transformer.examples import expected_examples
from posable.training.recipes.transformer.pairs import Pairs, perturbations, random_start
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
    before = editor.latent
    editor.drag([(middle, middle + 1)], method="transformer")
    assert torch.equal((editor.latent != before)[0], model.generator.columns_of("geometry"))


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


@pytest.mark.parametrize("size", [1, 3, 12])
def test_an_expected_change_makes_its_motion_where_things_move_and_is_small_where_nothing_does(size):
    random = torch.Generator().manual_seed(size)
    places = torch.arange(16.0)[:, None].expand(4, 16, 2)
    motion = torch.randn(4, 16, 60, 3, generator=random)
    changes = torch.eye(60).view(1, 60, 2, 30).expand(4, -1, -1, -1)
    pairs = Pairs(changes[:, 0], changes, places, places, motion, motion[:, 0, :, :2])
    examples = expected_examples(pairs, torch.ones(3), size, random)
    latents = torch.arange(4).repeat_interleave(len(examples.rows) // 4)[:, None]
    slopes = motion[latents, examples.points[..., 0].long()]
    made = torch.einsum("bn,bknc->bkc", examples.changes.flatten(1), slopes)
    torch.testing.assert_close(made[..., :2], examples.motion[..., :2], atol=0.02, rtol=0)
    assert examples.motion.norm(dim=2).amax(1).min() >= 0.999
    still = expected_examples(pairs._replace(motion=1e-4 * motion), torch.ones(3), size, random)
    assert still.changes.norm() < 0.3 * examples.changes.norm()


def test_it_learns_to_follow_a_drag_and_loses_nothing_of_its_source(tmp_path):
    model = posable.train_transformer(DEFAULT_MODEL, tmp_path, steps=90, seed=1)
    errors = [
        posable.Editor(model, seed).drag([((64, 70), np.add((64, 70), move))], method="transformer").error
        for seed, move in enumerate([(6, 0), (-6, 0), (0, 6), (0, -6)])
    ]
    assert np.mean(errors) < 4.5
    assert (model.card.license, model.card.transformer.steps) == (posable.load().card.license, 90)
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


def test_a_stored_transformer_drags_as_it_did():
    run = REPOSITORY / "tests/stored/transformer-run-v1"
    model = posable.load(run, device="cpu")
    editor = posable.Editor(model)
    editor.drag([((8, 8), (9, 8))], method="transformer")
    torch.testing.assert_close(model.synthesize(editor.latent), torch.load(run / "dragged.pt"), atol=1e-3, rtol=0)
