"""The pose space's measurement, its cache on disk, and the sliders made from it."""

import copy

import pytest
import torch
from foreign import checkpoint, load_quietly
from torch.nn import functional as F

import posable
from posable.pose import statistics
from posable.pose.main_motions import pose_sliders, with_pose_of
from posable.pose.offsets import Offsets
from posable.pose.space import measure_pose_space, pose_space


@pytest.fixture(scope="module")
def model():
    return load_quietly(checkpoint("nvidia-sg2-state-dict"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_CACHE", str(tmp_path))
    return tmp_path


def test_a_model_is_measured_once_with_progress_and_again_if_its_file_is_damaged(model, cache):
    first, second, third = (copy.deepcopy(model.generator) for _ in range(3))
    progress = list(measure_pose_space(first))
    assert len(progress) > 5
    assert progress == sorted(progress)
    assert 0.9 < progress[-1] <= 1
    assert list(measure_pose_space(second)) == []
    assert torch.equal(pose_space(second).flows, pose_space(first).flows)
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    assert list(measure_pose_space(third)) == progress
    torch.testing.assert_close(pose_sliders(third).directions, pose_sliders(first).directions)


def test_other_weights_are_measured_afresh_and_an_abandoned_measurement_goes_on(model, cache):
    whole = list(measure_pose_space(copy.deepcopy(model.generator)))
    other = copy.deepcopy(model.generator)
    other.tunable_parameters()[0].data += 0.1
    begun = next(measure_pose_space(other))
    assert [begun, *measure_pose_space(other)] == whole
    assert len(list(cache.iterdir())) == 2


def test_a_cache_that_cannot_be_written_costs_only_time(model, cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("POSABLE_CACHE", str(cache / "file" / "folder"))
    assert pose_space(copy.deepcopy(model.generator)).flows.isfinite().all()


def test_pose_sliders_are_the_default_and_each_reads_only_its_own_direction(model):
    editor = posable.Editor(model)
    assert [slider.name for slider in editor.sliders[:2]] == ["pose 0", "pose 1"]
    assert posable.Editor(model, sliders="own").sliders[0].name.startswith("geometry ")
    sliders = pose_sliders(model.generator)
    torch.testing.assert_close(sliders.directions @ sliders.readout, torch.eye(12), atol=0.01, rtol=0)
    assert not sliders.directions[:, model.generator.columns_of("appearance")].any()


def test_a_new_pose_takes_the_other_seeds_main_motions_and_nothing_else(model):
    editor = posable.Editor(model, seed=1)
    before = editor.latent
    editor.new_pose(2)

    def pose_of(changes):
        return with_pose_of(model.generator, 0 * changes, changes)

    change = editor.latent - before
    left = posable.Editor(model, seed=2).latent - editor.latent
    assert pose_of(left).norm() < 0.01 * change.norm()
    assert F.cosine_similarity(pose_of(change), change) > 0.999
    assert torch.linalg.matrix_rank(pose_of(model.map(model.z_for(range(8)))), rtol=1e-3) == 3


@pytest.mark.parametrize("case", ["nvidia-sg3-r", "lcgan", "mobilestylegan"])
def test_every_row_of_a_pose_space_reaches_the_features_that_it_is_measured_on(case):
    generator = load_quietly(checkpoint(case)).generator
    space = pose_space(generator)
    assert (space.offsets.by_slot(space.statistics.change_metric).square().sum((0, 2)) > 0).all()


def test_a_costly_model_is_still_measured_on_dozens_of_pictures(model, monkeypatch):
    for name, value in (("WORK", 1), ("CHANNELS", 1), ("RESOLUTION", 1)):
        monkeypatch.setattr(statistics, f"_FULL_EFFORT_{name}", value)
    assert len(list(statistics.StatisticsMeter(model.generator, Offsets(model.generator)).steps())) > 50
