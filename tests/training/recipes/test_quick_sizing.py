import pytest
import torch
from support import write_pictures

from posable.core.card import Card
from posable.core.devices import Placement
from posable.core.model import Model
from posable.core.model_file import write_model
from posable.data.sources import open_source
from posable.models.generators.lcgan.generator import LCGAN
from posable.training.api import plan_training
from posable.training.options import TrainOptions
from posable.training.planning import plan_generator
from posable.training.recipes.quick import sizing
from posable.training.recipes.quick.spec import QUICK


@pytest.mark.parametrize("budget", [{"minutes": 10}, {"minutes": 2400}, {"steps": 200_000}])
def test_no_budget_is_spent_on_width(pictures, tmp_path, monkeypatch, budget):
    def seconds(networks, hp, size, placement):
        return 0.1 * (networks.config_at(size).widths[0] / 192) ** 2

    monkeypatch.setattr(sizing, "seconds_per_step", seconds)
    plan = plan_training(pictures, tmp_path / "run", resolution=64, **budget)
    assert plan.settings["generator"]["widths"] == [192, 192, 128, 64, 32]


@pytest.mark.parametrize(
    ("pixels_for_free", "device", "expected"),
    [
        (64**2 * 16, "cuda", (128, 192, 16)),
        (256**2 * 16, "cuda", (256, 192, 16)),
        (256**2 * 32, "cuda", (256, 192, 32)),
        (256**2 * 64, "cuda", (256, 384, 16)),
        (256**2 * 128, "cpu", (128, 192, 16)),
    ],
)
def test_a_run_on_a_gpu_grows_while_that_is_nearly_free(tmp_path, monkeypatch, pixels_for_free, device, expected):
    def seconds(networks, hp, size, placement):
        work = size**2 * hp.batch * (networks.config_at(size).widths[0] / 192) ** 2
        return 0.05 * max(1, work / pixels_for_free)

    monkeypatch.setattr(sizing, "seconds_per_step", seconds)
    options = TrainOptions(data=write_pictures(tmp_path, 1, (300, 300)), out="run", minutes=8)
    settings = plan_generator(open_source(tmp_path), options, None, Placement(torch.device(device), torch.float32))
    assert (settings.resolution, settings.generator["widths"][0], settings.hyperparameters["batch"]) == expected


@pytest.mark.parametrize(("first_width", "gated_size", "added_width"), [(192, 0, 16), (192, 16, 16), (384, 16, 32)])
def test_a_model_goes_on_with_its_own_width_and_gates(pictures, tmp_path, first_width, gated_size, added_width):
    widths = (first_width, 8, 8, 8, 8)
    config = QUICK.presets["quick"].networks.config_at(64)
    with torch.no_grad():
        generator = LCGAN(config.model_copy(update={"widths": widths, "gated_size": gated_size}))
    write_model(tmp_path / "model", Model(generator, Card()))
    plan = plan_training(pictures, tmp_path / "run", from_model=tmp_path / "model", resolution=128, steps=10**6)
    assert plan.settings["generator"]["widths"] == [*widths, added_width]
    assert plan.settings["generator"]["gated_size"] == gated_size


@pytest.mark.parametrize(
    ("origin", "steps", "scales"), [(None, 2_000, [1, 1]), (None, 8_000, [1, 0.8]), ("cats@2", 10, [0.8, 0.8])]
)
def test_only_a_long_training_shrinks_the_codes(pictures, tmp_path, origin, steps, scales):
    plan = plan_training(pictures, tmp_path / "run", from_model=origin, steps=steps)
    assert plan.settings["hyperparameters"]["code_scales"] == scales
