"""Runs the benchmarks' own measures and data script, on cases whose answers are known."""

import zipfile

import numpy as np
import pytest
from PIL import Image
from support import draw_picture
from torch_fidelity.metric_fid import fid_statistics_to_metric

import posable
from benchmarks import make_datasets as script
from benchmarks.judges import judge


def test_the_judge_finds_a_known_shift_and_a_known_change_of_colour(cats):
    cat = posable.Editor(cats).image
    shifted = cat.rotate(0, translate=(6, -3))
    assert judge.track(cat, shifted, np.array([[50.0, 70]]))[0] == pytest.approx([56, 67], abs=0.3)
    assert judge.layout_change(cat, cat) == pytest.approx(0, abs=1e-6)
    assert judge.layout_change(cat, shifted) * cat.width == pytest.approx(np.hypot(6, 3), rel=0.3)
    dark = cat.point(lambda value: value // 2)
    assert judge.colour_change(dark, dark.point(lambda value: value + 51)) == pytest.approx(0.2, abs=1e-3)
    assert judge.colour_change(cat, cat.transpose(Image.Transpose.FLIP_LEFT_RIGHT)) == pytest.approx(0, abs=1e-3)


def test_the_cats_are_split_by_name_and_give_the_frechet_distance(tmp_path, monkeypatch):
    monkeypatch.setattr(script, "TRAINING_PICTURES", 8)
    monkeypatch.setattr(script, "PHOTOS", 1)
    (afhq := tmp_path / "afhq/train/cat").mkdir(parents=True)
    for seed in range(10):
        draw_picture(seed).save(afhq / f"{seed}.jpg")
    script.make_datasets(tmp_path / "afhq", tmp_path)
    with zipfile.ZipFile(tmp_path / "cats-256.zip") as archive:
        assert archive.namelist() == [f"cats/{seed}.webp" for seed in range(8)]
        real = [Image.open(archive.open(name)).copy() for name in archive.namelist()]
    assert [file.read_bytes() for file in (tmp_path / "cat-photos").iterdir()] == [(afhq / "8.jpg").read_bytes()]
    with pytest.raises(SystemExit, match="already holds"):
        script.make_datasets(tmp_path / "afhq", tmp_path)

    def mean_colours(pictures):
        return np.array([np.mean(picture, axis=(0, 1)) for picture in pictures])

    monkeypatch.setattr(judge, "embed", mean_colours)
    monkeypatch.setattr(judge, "user_cache_path", lambda *_, **__: tmp_path)
    samples = [draw_picture(seed) for seed in range(20, 30)]
    statistics = ({"mu": rows.mean(0), "sigma": np.cov(rows.T)} for rows in map(mean_colours, (samples, real)))
    (expected,) = fid_statistics_to_metric(*statistics, verbose=False).values()
    assert judge.frechet_distance(samples, tmp_path / "cats-256.zip") == pytest.approx(expected, rel=1e-4)
