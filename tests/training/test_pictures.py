from contextlib import closing

import numpy as np
import pytest
import torch
from clips import write_video
from PIL import Image, ImageDraw
from short_runs import debug
from support import write_pictures

import posable
from posable.data.sources import open_source
from posable.training.pictures import read_pictures


def test_mirroring_flips_some_pictures(tmp_path):
    with closing(read_pictures(open_source(write_pictures(tmp_path, 1)), (32, 32), "crop", tmp_path)) as pictures:
        batch = pictures.sampler(mirror=True, device=torch.device("cpu"))(16, torch.Generator().manual_seed(0))
    first, second = batch.unique(dim=0)
    assert torch.equal(first, second.flip(2))


def test_a_small_subject_is_warned_of_and_a_run_that_crops_to_it_keeps_its_crops(tmp_path):
    """A disc crosses the view of a fixed camera."""
    frames = [Image.new("RGB", (192, 128), (40, 90, 60)) for _ in range(8)]
    for number, frame in enumerate(frames):
        ImageDraw.Draw(frame).circle((25 + 20 * number, 34 + 60 * (number % 2)), 18, (240, 220, 200))
    video = write_video(tmp_path / "walk.mkv", frames, "ffv1")
    debug(video, tmp_path / "whole", 1, only_generator=True)
    assert (tmp_path / "whole/report.html").read_text().count("The subject is small") == 1

    run = tmp_path / "cropped"
    for steps in (1, 2):
        debug(video, run, steps, fit="subject", only_generator=True)
    assert "The subject is small" not in (run / "report.html").read_text()
    nearest = np.asarray(Image.open(run / "nearest.png"))[:128, 130:258]
    assert 0.45 < (nearest[..., 0] > 140).mean() < 0.8  # of the whole frame, the disc covers 0.04
    (run / "pictures.jsonl").unlink()
    with pytest.raises(posable.PosableError, match="holds the run's crops"):
        debug(video, run, 3, only_generator=True)
