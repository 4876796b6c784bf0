import pytest
import torch
from short_runs import CPU
from support import write_pictures

from posable.core.devices import Placement
from posable.core.errors import PosableError
from posable.data.sources import open_source
from posable.training.budget import Budget, TrainState
from posable.training.options import TrainOptions
from posable.training.planning import plan_generator
from posable.training.recipes.quick import sizing


def plan(folder, placement=CPU, **options):
    return plan_generator(open_source(folder), TrainOptions(data=folder, out="run", **options), None, placement)


@pytest.mark.parametrize(
    ("minutes", "speed", "side", "resolution"),
    [
        (5, 1, 300, 64),
        (60, 1, 300, 128),
        (60, 100, 300, 256),
        (60, 100, 100, 128),
        (60, 100, 60, 64),
        (1e308, 1, 300, 256),
    ],
)
def test_the_resolution_fits_the_time_the_device_and_the_pictures(
    tmp_path, monkeypatch, minutes, speed, side, resolution
):
    monkeypatch.setattr(sizing, "seconds_per_step", lambda networks, hp, size, placement: size / 250 / speed)
    settings = plan(write_pictures(tmp_path, 3, (side, side)), minutes=minutes)
    assert settings.resolution == resolution
    assert 0 < settings.hyperparameters["warm_until"] < 0.5


def test_a_given_resolution_stands_and_mirroring_is_off(pictures):
    settings = plan(pictures, steps=5, resolution=256)
    assert (settings.preset, settings.resolution, settings.mirror) == ("quick", 256, False)


@pytest.mark.parametrize(
    ("schedule", "steps", "freeze_from"),
    [(None, 900_000, 500_000), ("celeba-hq", 700_000, 300_000), ("afhq", 450_000, 150_000)],
)
def test_the_papers_schedules(pictures, schedule, steps, freeze_from):
    settings = plan(pictures, preset="paper-1024", schedule=schedule)
    hp = settings.hyperparameters
    assert (settings.budget, hp["freeze_from"]) == (Budget(steps=steps), freeze_from)
    assert (settings.resolution, hp["lr"], hp["batch"]) == (1024, 0.001, 32)
    assert settings.later_budgets == {"transformer": Budget(steps=60_000), "encoder": Budget(minutes=5)}


@pytest.mark.parametrize("preset", ["paper-256", "paper-512", "paper-1024"])
@pytest.mark.parametrize(("resolution", "on_cpu", "on_cuda"), [(64, 4, 8), (256, 4, 8), (512, 2, 8), (1024, 2, 4)])
def test_the_micro_batch_follows_the_size_and_not_the_presets_name(pictures, preset, resolution, on_cpu, on_cuda):
    for placement, expected in ((CPU, on_cpu), (Placement(torch.device("cuda"), torch.float32), on_cuda)):
        assert (
            plan(pictures, placement, preset=preset, resolution=resolution).hyperparameters["micro_batch"] == expected
        )


@pytest.mark.parametrize(("resolution", "weight"), [(None, 10 / 64), (64, 10 / 16), (256, 10)])
def test_scratchs_r1_weight_follows_the_pixels(pictures, resolution, weight):
    assert plan(pictures, preset="scratch", resolution=resolution).hyperparameters["r1_weight"] == weight


def test_small_sets_are_augmented_unless_told_otherwise(pictures, tmp_path):
    def augmented(folder, **options):
        return plan(folder, steps=5, resolution=32, **options).hyperparameters["augment_over"] is not None

    for index in range(1000):
        (tmp_path / f"{index}.png").touch()
    assert (augmented(pictures), augmented(pictures, augment=False)) == (True, False)
    assert (augmented(tmp_path), augmented(tmp_path, augment=True)) == (False, True)
    assert augmented(tmp_path, preset="paper-256")


def test_setting_up_counts_but_leaves_time_to_train():
    budget = Budget(minutes=10)
    assert budget.progress(TrainState(seconds=270, setup_seconds=60)) == 0.5
    assert budget.progress(TrainState(seconds=150, setup_seconds=300)) == 0.5
    assert budget.progress(TrainState(seconds=75, setup_seconds=9999)) == 0.5
    assert Budget(minutes=10, steps=4).progress(TrainState(step=3, seconds=1)) == 0.75


@pytest.mark.parametrize(("minutes", "split"), [(10, [9.2, 0.4, 0.4]), (1000, [970, 15, 15])])
def test_the_stages_share_the_minutes(pictures, minutes, split):
    settings = plan(pictures, preset="debug", minutes=minutes, steps=7)
    budgets = [settings.budget, *settings.later_budgets.values()]
    assert [budget.minutes for budget in budgets] == pytest.approx(split)
    assert [budget.steps for budget in budgets] == [7, 7, 7]


def test_a_loss_can_be_left_out_only_where_there_is_one(pictures):
    whole = plan(pictures, steps=5)
    ablated = plan(pictures, steps=5, without=["color-histogram", "color-histogram", "alignment"])
    assert ablated.without == ("alignment", "color-histogram")
    zeroed = dict.fromkeys(["alignment_weight", "color_histogram_weight"], 0)
    assert ablated.hyperparameters == whole.hyperparameters | zeroed
    assert all(whole.hyperparameters[name] for name in zeroed)
    assert plan(pictures, preset="scratch", without=["spectral"]).hyperparameters["spectral_weight"] == 0
    for preset, loss in (
        ("scratch", "alignment"),
        ("quick-stylegan2", "alignment"),
        ("quick", "contrast"),
        ("quick", "tint"),
    ):
        with pytest.raises(PosableError, match=f"has no {loss} loss"):
            plan(pictures, steps=5, preset=preset, without=[loss])
