import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from baselines import Thumbnails, tiny_eigengan
from foreign import checkpoint, load_quietly, loaded_reshaped
from support import draw_picture, tiny_model, write_pictures

import posable
from posable.core.pictures import write_png
from posable.data.sources import open_source
from posable.data.survey import Crop
from posable.evaluate.quality import quality
from posable.evaluate.real import RealPictures
from posable.evaluate.sampling import candidates, images_of, latents_of


def rows_for(data, *models, network=None, samples=12, seed=0, **options):
    with closing(open_source(data)) as source:
        chosen = candidates(*(models or [tiny_model()]))
        return quality(chosen, [network or Thumbnails()], source, samples=samples, seed=seed, **options).flat_rows()


def test_the_model_that_drew_the_pictures_is_nearest_to_them(tmp_path):
    model = tiny_eigengan()
    data = tmp_path / "set"
    for seed, image in enumerate(images_of(model, latents_of(model, range(400), 1))):
        write_png(image, data / f"{seed}.png")
    conditional = load_quietly(checkpoint("nvidia-sg2-resnet"))
    rows = {row["method"]: row for row in rows_for(data, tiny_model(), conditional, model, samples=200)}
    assert list(rows) == ["lcgan", "sefa", "eigengan", "real"]
    assert all(row["samples"] == row["real_pictures"] == 200 for row in rows.values())
    for near in (rows["eigengan"], rows["real"]):
        assert abs(near["dinov2_kernel"]) < 4 * near["dinov2_kernel_stderr"]
        assert min(near["dinov2_precision"], near["dinov2_recall"]) > 0.7
        assert near["dinov2_frechet"] < min(rows["lcgan"]["dinov2_frechet"], rows["sefa"]["dinov2_frechet"]) / 3
    write_pictures(data / "never drawn", 400, (8, 8))
    partial, _ = rows_for(data, model, samples=200)
    assert partial["dinov2_recall"] < 0.6 < 0.75 < partial["dinov2_precision"]


def test_real_features_are_cached_by_content(tmp_path):
    folder = write_pictures(tmp_path / "a", 12)
    network = Thumbnails()

    def real_pictures_read(data, **options):
        network.seen = 0
        return rows_for(data, network=network, **options), network.seen - 12

    first, read = real_pictures_read(folder)
    assert read == 12
    (folder / "000.png").rename(folder / "last.png")
    assert real_pictures_read(Path(shutil.make_archive(tmp_path / "b", "zip", folder))) == (first, 0)
    assert real_pictures_read(folder, fit="pad")[1] == 12
    draw_picture(99).save(folder / "001.png")
    changed, read = real_pictures_read(folder)
    assert read == 12 and changed != first


def test_a_subject_run_is_compared_in_its_own_crops_and_no_picture_is_searched_needlessly(tmp_path, monkeypatch):
    searched = []
    corner = Crop(0.1, 0.1, 0.1)  # which no disc reaches

    def find_crops(source, network, progress, indices=None, **_):
        searched.append(indices)
        return dict.fromkeys(indices or range(len(source.names)), corner)

    monkeypatch.setattr("posable.training.pictures.find_crops", find_crops)
    monkeypatch.setattr("posable.evaluate.real.find_crops", find_crops)
    data = write_pictures(tmp_path / "set", 12)
    posable.train(data, tmp_path / "run", preset="debug", steps=1, only_generator=True, fit="subject")
    searched.clear()
    (data / "000.png").rename(data / "renamed.png")
    model = posable.load(tmp_path / "run")
    with closing(open_source(data)) as source:
        assert np.max([*RealPictures(source, model, 32, "subject", "RGB", 0).images(range(12))]) < 80
    own = rows_for(data, model, samples=3)
    assert searched == []
    alone = posable.load(shutil.copy(tmp_path / "run/model.safetensors", tmp_path))
    assert rows_for(data, alone, samples=3) == own
    assert [len(each) for each in searched] == [3, 3]


def test_a_seed_fixes_the_figures(pictures):
    assert rows_for(pictures, seed=3) == rows_for(pictures, seed=3) != rows_for(pictures, seed=4)


@pytest.mark.parametrize("build", [lambda: tiny_model(channels=1), lambda: loaded_reshaped("lcgan", 3, 2)])
def test_broken_files_are_named_and_not_counted(build, tmp_path, capsys):
    (write_pictures(tmp_path / "set", 3) / "broken.jpg").write_bytes(b"?")
    (row,) = rows_for(tmp_path / "set", build())
    assert row["real_pictures"] == 3
    assert capsys.readouterr().err.count("broken.jpg") == 1
    (tmp_path / "empty").mkdir()
    with pytest.raises(posable.PosableError, match="fewer than two"):
        rows_for(tmp_path / "empty", build())
