"""The pose space's measurement, its cache on disk, and the sliders made from it."""

import copy

import pytest
import torch
from foreign import checkpoint, load_quietly
from posable.pose.preparation import prepare
from torch.nn import functional as F

import posable
from posable.pose.space import pose_space


@pytest.fixture(scope="module")
def model():
    return load_quietly(checkpoint("nvidia-sg2-state-dict"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_CACHE", str(tmp_path))
    return tmp_path


def test_a_model_is_measured_once_with_progress_and_again_if_its_file_is_damaged(model, cache):
    first, second, third = (copy.deepcopy(model.generator) for _ in range(3))
    progress = list(prepare(first))
    assert len(progress) > 5
    assert progress == sorted(progress)
    assert progress[-1] == 1
    assert list(prepare(second)) == []
    assert torch.equal(pose_space(second).motions, pose_space(first).motions)
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    assert list(prepare(third)) == progress
    torch.testing.assert_close(pose_space(third).sliders.directions, pose_space(first).sliders.directions)


def test_other_weights_are_measured_afresh_and_an_abandoned_measurement_goes_on(model, cache):
    whole = list(prepare(copy.deepcopy(model.generator)))
    other = copy.deepcopy(model.generator)
    other.tunable_parameters()[0].data += 0.1
    begun = next(prepare(other))
    assert [begun, *prepare(other)] == whole
    assert len(list(cache.iterdir())) == 2


def test_a_cache_that_cannot_be_written_costs_only_time(model, cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("POSABLE_CACHE", str(cache / "file" / "folder"))
    assert pose_space(copy.deepcopy(model.generator)).motions.isfinite().all()


def test_pose_sliders_are_the_default_and_each_reads_only_its_own_direction(model):
    editor = posable.Editor(model)
    assert [slider.name for slider in editor.sliders[:2]] == ["pose 0", "pose 1"]
    assert posable.Editor(model, sliders="own").sliders[0].name.startswith("geometry ")
    sliders = pose_space(model.generator).sliders
    torch.testing.assert_close(sliders.directions @ sliders.readout, torch.eye(12), atol=0.01, rtol=0)
    assert not sliders.directions[:, model.generator.columns_of("appearance")].any()


def test_a_new_pose_takes_the_other_seeds_main_motions_and_nothing_else(model):
    editor = posable.Editor(model, seed=1)
    before = editor.latent
    editor.new_pose(2)
    space = pose_space(model.generator)
    change = editor.latent - before
    left = posable.Editor(model, seed=2).latent - editor.latent
    assert space.pose_of(left).norm() < 0.01 * change.norm()
    assert F.cosine_similarity(space.pose_of(change), change) > 0.999
    assert torch.linalg.matrix_rank(space.pose_of(model.map(model.z_for(range(8)))), rtol=1e-3) == 3
