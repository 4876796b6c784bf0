import pytest
from support import write_pictures

from posable.core.devices import choose_placement
from posable.core.errors import PosableError
from posable.data.sources import open_source
from posable.training import planning
from posable.training.presets import AUGMENTING
from posable.training.settings import Budget, Options


def plan(folder, budget, **options):
    return planning.plan_run(open_source(folder), Options(**options), budget, None, choose_placement("cpu"))


@pytest.mark.parametrize(
    ("minutes", "speed", "side", "resolution"),
    [(5, 1, 300, 64), (60, 1, 300, 128), (60, 100, 300, 256), (60, 100, 100, 128), (60, 100, 60, 64)],
)
def test_the_resolution_fits_the_time_the_device_and_the_pictures(
    tmp_path, monkeypatch, minutes, speed, side, resolution
):
    monkeypatch.setattr(planning, "_seconds_per_step", lambda preset, size, placement: size / 250 / speed)
    settings = plan(write_pictures(tmp_path, 3, (side, side)), Budget(minutes=minutes))
    assert settings.resolution == resolution
    assert 0 < settings.recipe.warm_until < 0.5


def test_a_given_resolution_stands_and_mirroring_is_off(pictures):
    settings = plan(pictures, Budget(steps=5), resolution=256)
    assert (settings.preset, settings.resolution, settings.mirror) == ("quick", 256, False)


@pytest.mark.parametrize(
    ("schedule", "steps", "freeze_from"),
    [(None, 900_000, 500_000), ("celeba-hq", 700_000, 300_000), ("afhq", 450_000, 150_000)],
)
def test_the_papers_schedules(pictures, schedule, steps, freeze_from):
    settings = plan(pictures, Budget(), preset="paper-1024", schedule=schedule)
    assert (settings.budget, settings.recipe.freeze_from) == (Budget(steps=steps), freeze_from)
    assert (settings.resolution, settings.recipe.rate, settings.recipe.batch) == (1024, 0.001, 32)
    assert settings.recipe.part == 2


def test_small_sets_are_augmented_unless_told_otherwise(pictures, monkeypatch):
    def augmented(**options):
        return plan(pictures, Budget(steps=5), **options).recipe.augment_over is not None

    assert (augmented(), augmented(preset="paper-256"), augmented(augment=False)) == (True, True, False)
    monkeypatch.setitem(AUGMENTING, "quick", AUGMENTING["quick"]._replace(below=24))
    assert (augmented(), augmented(augment=True)) == (False, True)


def test_setting_up_counts_but_leaves_time_to_train():
    budget = Budget(minutes=10)
    assert budget.progress(0, 270, setup_seconds=60) == 0.5
    assert budget.progress(0, 225, setup_seconds=9999) == 0.5
    assert Budget(minutes=10, steps=4).progress(3, 1, 0) == 0.75


def test_a_loss_can_be_left_out_only_where_there_is_one(pictures):
    whole, ablated = (plan(pictures, Budget(steps=5), without=names) for names in ([], ["tint", "contrast", "tint"]))
    assert ablated.without == ("contrast", "tint")
    assert ablated.recipe == whole.recipe.model_copy(update={"tint_weight": 0, "contrast_weight": 0}) != whole.recipe
    assert plan(pictures, Budget(), preset="scratch", without=["spectral"]).recipe.spectral_weight == 0
    for preset, loss in (("scratch", "tint"), ("quick-stylegan2", "contrast")):
        with pytest.raises(PosableError, match=f"has no {loss} loss"):
            plan(pictures, Budget(steps=5), preset=preset, without=[loss])
