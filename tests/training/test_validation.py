from contextlib import closing
from functools import partial

import pytest
import torch
from short_runs import CPU
from support import tiny_model

import posable
from posable.core.pictures import to_images
from posable.data.sources import open_source
from posable.perception.resnet import ResNetFeatures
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
from posable.training.validation import Validator, compare, measure_split
from posable.training.verdict import pose_verdict


@pytest.fixture
def brief_validation():
    """Validate in full here."""


@pytest.fixture(scope="module")
def own_pictures(tmp_path_factory):
    """Training pictures that are mirrored samples of `tiny_model` itself."""
    folder = tmp_path_factory.mktemp("own")
    model = tiny_model()
    for seed, image in enumerate(to_images(model.generate(model.z_for(range(70)), truncation=1).flip(3))):
        image.save(folder / f"{seed:02d}.png")
    with closing(read_pictures(open_source(folder), (32, 32), "crop", folder)) as pictures:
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
            writer.write(TrainState(step), step / 10, is_stopping=False)
            model.generator.appearance.lengths.mul_(0.02)
            model.generator.geometry.lengths.mul_(0.02)
    assert ["collapsing into a few pictures" in event.text for event in events if isinstance(event, Notice)] == [True]
    page = (folder.path / "report.html").read_text()
    assert ("collapsing into" in page, "<b>" in page) == (True, False)
    assert torch.equal(posable.load(folder.best).generator.appearance.lengths.cpu(), good)
    assert sorted(int(file.stem[-7:]) for file in folder.path.glob("snapshot-*")) == [3, 5, 8]


class Spots:
    """Draws a patterned square. The first two columns of z place it, or with `is_swapped` the last two do."""

    def __init__(self, *, is_swapped):
        self.is_swapped = is_swapped
        self.pattern = torch.rand(6, 6, generator=torch.Generator().manual_seed(0)).kron(torch.ones(6, 6))

    def __call__(self, z):
        places, tints = (z.flip(1) if self.is_swapped else z).tanh().chunk(2, dim=1)
        pictures = -torch.ones(len(z), 3, 64, 64)
        for picture, (x, y), tint in zip(pictures, (14 + 8 * places).int(), tints, strict=True):
            picture[:2, y : y + 36, x : x + 36] = self.pattern + 0.3 * tint[:, None, None] - 0.3
        return pictures


@pytest.mark.parametrize(("is_swapped", "words"), [(False, "leaves it in place"), (True, "barely poses")])
def test_the_verdict_tells_a_pose_that_moves_the_subject_from_a_look_that_does(is_swapped, words):
    z = torch.randn(16, 4, generator=torch.Generator().manual_seed(0))
    verdict = pose_verdict(measure_split(Spots(is_swapped=is_swapped), z, 2, ResNetFeatures(CPU)))
    assert (words in verdict.text, verdict.is_warning) == (True, is_swapped)
    assert "does not leave" in pose_verdict({"pose_motion": 1.0, "look_motion": 0.9}).text


def test_the_report_of_an_untrained_model_says_that_it_does_not_pose_and_that_its_set_is_small(finished):
    page = (finished / "report.html").read_text()
    assert page.count("24 pictures are too few") == 1
    assert page.count("between two unrelated samples") == 1
    assert "leaves it in place" not in page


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
