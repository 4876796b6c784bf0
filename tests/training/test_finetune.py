import copy
import shutil

import pytest
import torch
from foreign import checkpoint
from short_runs import debug, step
from support import tiny_model, write_pictures
from torch.nn import functional as F

import posable
from posable.core.devices import choose_placement
from posable.core.model_file import read_aux_networks, write_model
from posable.training.api import plan_training
from posable.training.recipes.quick.objective import QuickHyperparameters, QuickObjective
from posable.zoo import BUNDLED_MODELS


def test_the_papers_networks_go_on_at_a_higher_resolution(finished, pictures, tmp_path):
    larger = debug(pictures, tmp_path, 1, from_model=finished, resolution=64, only_generator=True)
    assert larger.resolution == 64
    blocks = (model.generator.synthesis.block32.state_dict() for model in (larger, posable.load(finished)))
    torch.testing.assert_close(*blocks, atol=0.01, rtol=0)
    before, after = (read_aux_networks(run / "model.safetensors") for run in (finished, tmp_path))
    weights = after["discriminator.blocks.1.conv0.weight"], before["discriminator.blocks.0.conv0.weight"]
    torch.testing.assert_close(*weights, atol=0.04, rtol=0)


@pytest.mark.parametrize("family", ["stylegan2", "eigengan"])
def test_other_families_train_on_the_same_loop(tmp_path, family):
    few = write_pictures(tmp_path / "few", 2)
    first = posable.train(few, tmp_path / "a", preset=f"quick-{family}", steps=2, resolution=32, only_generator=True)
    second = posable.train(few, tmp_path / "b", steps=1, from_model=tmp_path / "a", only_generator=True)
    assert (second.generator.family, second.generator.config) == (family, first.generator.config)
    latents = second.map(second.z_for(range(500)), truncation=1)
    assert (latents.mean(0) - second.generator.mean_latent()).norm() < 0.15 * latents.std(0).norm()
    strongest = second.generator.spectrum("geometry")[0]
    weakest = second.generator.spectrum("geometry")[-1]
    assert strongest > 2 * weakest
    assert f'alt="geometry, last {weakest:.3g}"' in (tmp_path / "b/report.html").read_text()


def test_quick_trains_resumes_and_goes_on_larger_from_its_model_file_alone(pictures, tmp_path):
    posable.train(pictures, tmp_path / "first", steps=4, credit="Discs.", only_generator=True)
    first = posable.train(pictures, tmp_path / "first", steps=5, only_generator=True)
    alone = shutil.move(tmp_path / "first/model.safetensors", tmp_path / "alone.safetensors")
    shutil.rmtree(tmp_path / "first")
    second = posable.train(pictures, tmp_path / "second", steps=1, from_model=alone, resolution=128)
    assert (first.resolution, second.resolution, second.card.credit) == (64, 128, "Discs.")
    assert [(record.preset, record.steps) for record in second.card.training] == [("quick", 5), ("quick", 1)]
    torch.testing.assert_close(second.generator.constant, first.generator.constant, atol=0.01, rtol=0)
    before, after = (read_aux_networks(path) for path in (alone, tmp_path / "second/model.safetensors"))
    for name in ("warm_start.geometry.5.weight", "warm_start.rotation", "discriminator.heads.1.1.weight"):
        torch.testing.assert_close(after[name], before[name], atol=0.005, rtol=0)


def test_the_networks_that_trained_the_bundled_model_go_on(tmp_path):
    few = write_pictures(tmp_path / "few", 2)
    posable.train(few, tmp_path / "run", steps=1, from_model="cats@1", only_generator=True)
    before = read_aux_networks(BUNDLED_MODELS["cats@1"])["critic.heads.1.1.weight"]
    after = read_aux_networks(tmp_path / "run/model.safetensors")["discriminator.heads.1.1.weight"]
    torch.testing.assert_close(after, before, atol=0.005, rtol=0)


def test_a_model_goes_on_with_its_own_framing_and_mirror_unless_told_otherwise(pictures, tmp_path):
    debug(pictures, tmp_path / "a", 1, fit="pad", mirror=True, only_generator=True)
    for options, expected in (({}, ("pad", True)), ({"fit": "crop", "mirror": False}, ("crop", False))):
        settings = plan_training(pictures, tmp_path / "b", from_model=tmp_path / "a", **options).settings
        assert (settings["fit"], settings["mirror"]) == expected


def test_the_bundled_cats_are_rebuilt_from_todays_codes():
    """They were trained on other codes, so going on from them must first find out what their own columns mean."""
    model = posable.load("cats@2", device="cpu")
    cats = F.avg_pool2d(model.generate(model.z_for(range(32)), truncation=1), 4)
    errors = []
    for is_inherited in (False, True):
        objective = QuickObjective(
            copy.deepcopy(model.generator),
            QuickHyperparameters(),
            choose_placement("cpu"),
            lambda count, random: cats[torch.randint(32, (count,), generator=random)],
        )
        objective.generator.init_for_warm_start = lambda *_: None
        objective.prepare(step(0), 32, is_inherited=is_inherited)
        with torch.no_grad():
            errors.append(objective._warm_start_losses(step(0, 0.44)).reported["reconstruction"])
    assert errors[1] < 0.85 * errors[0], errors


def test_a_pose_field_moves_to_the_presets_size_with_its_weights(pictures, tmp_path):
    earlier = tiny_model("compact", levels=5)
    write_model(tmp_path / "earlier", earlier)
    later = posable.train(pictures, tmp_path / "run", steps=1, from_model=tmp_path / "earlier", only_generator=True)
    fields = earlier.generator.synthesis.block32.pose, later.generator.synthesis.block64.pose
    torch.testing.assert_close(*(field.amounts.weight.cpu() for field in fields), atol=0.01, rtol=0)


@pytest.mark.parametrize(("blocks", "levels", "preset"), [("compact", 5, "quick"), ("paper", 8, "paper-512")])
def test_a_model_with_no_history_gets_the_first_preset_that_fits(pictures, tmp_path, blocks, levels, preset):
    write_model(tmp_path / "model", tiny_model(blocks, levels))
    assert plan_training(pictures, tmp_path / "run", from_model=tmp_path / "model").settings["preset"] == preset


def test_models_that_cannot_go_on_are_refused(pictures, finished, tmp_path):
    write_model(tmp_path / "grey", tiny_model(channels=1))
    write_model(tmp_path / "large", tiny_model(levels=5))
    for options, cause in (
        ({"from_model": tmp_path / "grey"}, "colour model"),
        ({"from_model": tmp_path / "large", "resolution": 32}, "cannot shrink"),
        ({"from_model": finished, "preset": "quick"}, "cannot train the --from model's architecture"),
        ({"from_model": checkpoint("nvidia-sg3-r")}, "--from takes an LC-GAN, a StyleGAN2 or"),
        ({"from_model": checkpoint("tf-stylegan2"), "resolution": 64}, "cannot train the --from model's architecture"),
        ({"from_model": checkpoint("tf-stylegan2"), "compile": True}, "--compile"),
        ({"preset": "finetune-stylegan2"}, "Give one with --from"),
        ({"preset": "finetune-mobilestylegan", "resolution": 32}, "Give one with --from"),
    ):
        with pytest.raises(posable.PosableError, match=cause):
            plan_training(pictures, tmp_path / "run", **options)
