from contextlib import closing
from functools import partial

import pytest
import torch
from short_runs import CPU
from support import tiny_model

import posable
from posable.core.pictures import to_images
from posable.data.sources import open_source
from posable.training.budget import TrainState
from posable.training.callbacks.dispatch import emit, listening
from posable.training.callbacks.events import Notice, StepTaken
from posable.training.callbacks.health import HealthMonitor, check_mode_collapse
from posable.training.callbacks.metrics import MetricsLog
from posable.training.callbacks.report import ReportWriter
from posable.training.callbacks.snapshots import SnapshotWriter
from posable.training.pictures import read_pictures
from posable.training.recipes.spec import StageOutputs
from posable.training.run_folder import RunFolder, StageFiles
from posable.training.validation import Validator, compare


@pytest.fixture(scope="module")
def own_pictures(tmp_path_factory):
    """Training pictures that are mirrored samples of `tiny_model` itself."""
    folder = tmp_path_factory.mktemp("own")
    model = tiny_model()
    for seed, image in enumerate(to_images(model.generate(model.z_for(range(70)), truncation=1).flip(3))):
        image.save(folder / f"{seed:02d}.png")
    with closing(read_pictures(open_source(folder), 32, "crop", folder)) as pictures:
        yield pictures


def test_a_collapse_is_reported_once_the_best_is_kept_and_old_models_are_pruned(own_pictures, tmp_path):
    model = tiny_model()
    folder = RunFolder(tmp_path / "<b>run", "generator")
    folder.path.mkdir()
    metrics = Validator(model, own_pictures, CPU, mirror=False).metrics
    checks = {"variety": partial(check_mode_collapse, folder.best)}
    outputs = StageOutputs(lambda _: model, lambda: model.generator, dict, lambda _: {}, metrics, "distance", checks)
    log = MetricsLog(folder.path, "generator", seconds_per_row=1)
    writer = SnapshotWriter(StageFiles(folder, "generator"), outputs, log, validate_every=1)
    good = model.generator.appearance.lengths.clone()
    events = []
    with listening([log, HealthMonitor(outputs, log), ReportWriter(folder, log, outputs.generator), events.append]):
        for step in (1, 2, 3, 4, 5, 8):
            emit(StepTaken("generator", step, 0.0, step / 10, {}))
            writer.write(TrainState(step), step / 10, model_only=False)
            model.generator.appearance.lengths.mul_(0.02)
            model.generator.geometry.lengths.mul_(0.02)
    assert ["collapsing into a few pictures" in event.text for event in events if isinstance(event, Notice)] == [True]
    page = (folder.path / "report.html").read_text()
    assert ("collapsing into" in page, "<b>" in page) == (True, False)
    assert torch.equal(posable.load(folder.best).generator.appearance.lengths.cpu(), good)
    assert sorted(int(file.stem[-7:]) for file in folder.path.glob("snapshot-*")) == [3, 5, 8]


def test_a_few_very_different_pictures_are_no_variety():
    real, good = torch.randn(2, 64, 20, generator=torch.Generator().manual_seed(0))
    assert compare(good, real)["variety"] == pytest.approx(1, abs=0.1)
    assert compare(good[:4].repeat(16, 1), real)["variety"] < 0.01
    assert compare(good, real)["distance"] < compare(good + 1, real)["distance"] / 5
    assert compare(good, real[:1]).keys() == {"distance"}


def test_a_copied_picture_stands_next_to_its_sample_even_if_mirrored(own_pictures):
    sheet = Validator(tiny_model(), own_pictures, CPU, mirror=True).sheets(is_last=False)["nearest.png"]
    sample, nearest, second = (
        torch.tensor([*sheet.crop((x, 0, x + 128, sheet.height)).tobytes()]) for x in (0, 130, 260)
    )
    assert (sample - nearest).abs().max() <= 1 < (sample - second).abs().max()
