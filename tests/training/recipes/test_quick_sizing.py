import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import posable
from posable.core.card import Card
from posable.core.model import Model
from posable.core.model_file import write_model
from posable.loading import load_aux_networks
from posable.models.generators.lcgan.generator import LCGAN
from posable.training.api import plan_training
from posable.training.recipes.quick import sizing
from posable.training.recipes.quick.spec import QUICK


@pytest.mark.parametrize(
    ("budget", "widths"),
    [
        ({"minutes": 10}, [192, 192, 128, 64, 32]),
        ({"minutes": 60}, [192, 192, 128, 64, 32]),  # 33,000 steps, but a quarter of those at twice the width
        ({"minutes": 240}, [384, 384, 256, 128, 64]),
        ({"minutes": 2400}, [512, 512, 512, 256, 128]),
        ({"minutes": 2400, "steps": 5_000}, [192, 192, 128, 64, 32]),
        ({"steps": 20_000}, [384, 384, 256, 128, 64]),
    ],
)
def test_the_width_follows_the_budget(pictures, tmp_path, monkeypatch, budget, widths):
    def seconds(networks, hp, size, placement):
        return 0.1 * (networks.config_at(size).widths[0] / 192) ** 2

    monkeypatch.setattr(sizing, "seconds_per_step", seconds)
    assert plan_training(pictures, tmp_path / "run", resolution=64, **budget).settings["generator"]["widths"] == widths


@pytest.mark.parametrize(("first_width", "gated_size", "added_width"), [(192, 0, 16), (192, 16, 16), (384, 16, 32)])
def test_a_model_goes_on_with_its_own_width_and_codes(pictures, tmp_path, first_width, gated_size, added_width):
    widths = (first_width, 8, 8, 8, 8)
    config = QUICK.presets["quick"].networks.config_at(64)
    with torch.no_grad():
        generator = LCGAN(config.model_copy(update={"widths": widths, "gated_size": gated_size}))
    write_model(tmp_path / "model", Model(generator, Card()))
    plan = plan_training(pictures, tmp_path / "run", from_model=tmp_path / "model", resolution=128, steps=10**6)
    assert plan.settings["generator"]["widths"] == [*widths, added_width]
    assert plan.settings["generator"]["gated_size"] == gated_size
    assert plan.settings["hyperparameters"]["pose_first"] == bool(gated_size)


@pytest.mark.parametrize(
    ("origin", "steps", "scales"), [(None, 2_000, [1, 1]), (None, 8_000, [1, 0.8]), ("cats@2", 10, [0.8, 0.8])]
)
def test_only_a_long_training_shrinks_the_codes(pictures, tmp_path, origin, steps, scales):
    plan = plan_training(pictures, tmp_path / "run", from_model=origin, steps=steps)
    assert plan.settings["hyperparameters"]["code_scales"] == scales


def write_faces(folder, count, axis):
    """Draw faces of random colours, whose features are shifted at random along x (a turn) or along y (a nod)."""
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        picture = Image.new("RGB", (64, 64), "white")
        pen = ImageDraw.Draw(picture)
        pen.circle((32, 32), 28, fill=tuple(random.integers(150, 230, 3).tolist()))
        shift = random.uniform(-12, 12) * np.eye(2)[axis]
        for place in ((24, 27), (40, 27), (32, 40)):
            pen.circle((place + shift).tolist(), 4, fill="black")
        picture.save(folder / f"{number}.png")
    return folder


@pytest.mark.parametrize(
    ("preset", "count", "axis", "is_gated"),
    [("quick", 64, 0, True), ("quick", 64, 1, False), ("quick", 8, 0, False), ("quick-ungated", 64, 0, False)],
)
def test_the_default_has_gates_only_where_the_subjects_turn(tmp_path, preset, count, axis, is_gated):
    faces = write_faces(tmp_path / "faces", count, axis)
    settings = plan_training(faces, tmp_path / "run", preset=preset, steps=5).settings
    assert bool(settings["generator"]["gated_size"]) == settings["hyperparameters"]["pose_first"] == is_gated
    assert settings["hyperparameters"]["turning"] == is_gated


@pytest.mark.parametrize("preset", ["quick", "quick-gated", "quick-stylegan2", "quick-eigengan"])
@pytest.mark.parametrize(("axis", "weight"), [(0, 1), (1, 0)])
def test_subjects_that_turn_are_judged_as_a_whole(tmp_path, preset, axis, weight):
    settings = plan_training(
        write_faces(tmp_path / "faces", 64, axis), tmp_path / "run", preset=preset, steps=5
    ).settings
    assert settings["hyperparameters"]["whole_picture_weight"] == weight


def test_a_model_goes_on_with_its_own_discriminators(tmp_path):
    faces = write_faces(tmp_path / "faces", 64, 0)
    options = {"only_generator": True, "callbacks": [], "steps": 4}
    posable.train(faces, tmp_path / "a", resolution=32, **options)
    posable.train(faces, tmp_path / "b", from_model=tmp_path / "a", resolution=64, **options)
    before, after = (
        load_aux_networks(tmp_path / run / "model.safetensors")["whole_discriminator.last_conv.weight"] for run in "ab"
    )
    assert 0 < (before.float() - after.float()).abs().mean() < 0.1
    plan = plan_training(faces, tmp_path / "c", from_model="cats@2", steps=5)
    assert plan.settings["hyperparameters"]["whole_picture_weight"] == 0


def test_a_subject_with_moving_limbs_gets_gates_for_more_than_a_turn(tmp_path):
    random = np.random.default_rng(0)
    (tmp_path / "hands").mkdir()
    for number in range(200):
        picture = Image.new("RGB", (64, 64), "white")
        pen = ImageDraw.Draw(picture)
        colour = tuple(random.integers(60, 160, 3).tolist())
        pen.rectangle((8, 44, 56, 63), fill=colour)
        for x in (10, 24, 38, 52):
            pen.line((x, 44, x, random.choice([8, 36])), fill=colour, width=6)
        picture.save(tmp_path / f"hands/{number}.png")
    hyperparameters = plan_training(tmp_path / "hands", tmp_path / "run", steps=5).settings["hyperparameters"]
    assert [hyperparameters[name] for name in ("pose_first", "turning", "articulated")] == [True, False, True]


def test_a_gated_run_trains_resumes_and_goes_on_from_its_model(tmp_path):
    faces = write_faces(tmp_path / "faces", 2, 0)
    options = {"only_generator": True, "callbacks": []}
    for steps in (1, 2):
        first = posable.train(faces, tmp_path / "a", preset="quick-gated", resolution=32, steps=steps, **options)
    second = posable.train(faces, tmp_path / "b", from_model=tmp_path / "a", steps=2, **options)
    assert second.card.training[-1].settings["recipe"]["turning"]
    assert [(record.preset, record.steps) for record in second.card.training] == [
        ("quick-gated", 2),
        ("quick-gated", 2),
    ]
    before, after = (model.generator.gate_weights() for model in (first, second))
    assert 0 < (before - after).abs().max() < 0.01
