"""Tall and wide pictures."""

import numpy as np
import pytest
from PIL import Image
from support import difference, locate_patch, run_cli_here, write_pictures

import posable
from posable.core.card import Card
from posable.models.generators.lcgan.generator import LCGAN
from posable.training.api import plan_training


@pytest.mark.parametrize(
    ("sizes", "options", "resolution"),
    [
        ([(50, 100), (54, 96)], {}, "32x64"),
        ([(120, 90)], {}, "64x48"),
        ([(20, 100)], {}, "32x64"),  # a quarter of 64 px would be too narrow
        ([(50, 100), (100, 50)], {}, 64),
        ([(90, 100)], {}, 64),
        ([(50, 100)], {"fit": "subject"}, 64),
        ([(50, 100)], {"resolution": "64"}, 64),
        ([(50, 100)], {"preset": "debug"}, 32),
        ([(50, 50)], {"resolution": "128X32"}, "128x32"),
    ],
)
def test_a_model_takes_the_shape_that_the_whole_set_has(tmp_path, sizes, options, resolution):
    for number, size in enumerate(sizes):
        write_pictures(tmp_path / f"data/{number}", 2, size)
    assert plan_training(tmp_path / "data", tmp_path / "run", steps=5, **options).settings["resolution"] == resolution


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"resolution": each}, "--resolution") for each in ("64x100", "16x64", "96x96", "64x", "0x0", "big", -64)),
        ({"resolution": "32x64", "preset": "debug"}, "only square"),
        ({"resolution": "32x64", "fit": "subject"}, "crops squares"),
        ({"resolution": "128x256", "from_model": "cats@2"}, "keeps those proportions"),
    ],
)
def test_a_shape_that_cannot_be_trained_is_refused(pictures, tmp_path, options, cause):
    with pytest.raises(posable.PosableError, match=cause):
        plan_training(pictures, tmp_path / "run", steps=5, **options)


def test_tall_pictures_train_resume_grow_and_are_edited(tmp_path):
    tall = write_pictures(tmp_path / "tall", 2, (40, 80))
    posable.train(tall, tmp_path / "run", steps=2, only_generator=True)
    model = posable.train(tall, tmp_path / "run", steps=3, resolution="32x64")
    assert (model.size, model.card.transformer.steps, model.card.encoder.steps) == ((32, 64), 3, 3)
    nearest = np.asarray(Image.open(tmp_path / "run/nearest.png"))[:128, 66:130, 0] > 140
    assert nearest.any(0).sum() == pytest.approx(nearest.any(1).sum(), abs=3)  # the disc is still round
    assert posable.Editor(model).image.size == (32, 64)
    assert Image.open(tmp_path / "run/encodings.png").size == (8 * 34 - 2, 2 * 66 - 2)

    options = {"steps": 1, "only_generator": True, "from_model": tmp_path / "run"}
    larger = posable.train(tall, tmp_path / "larger", resolution="128x256", **options)
    assert larger.size == (128, 256)
    assert difference(posable.Editor(larger).image.resize((32, 64)), posable.Editor(model).image) < 10
    assert posable.train_encoder(tmp_path / "run", tmp_path / "encoder", data=tall, steps=1, preset="debug").encoder


def test_a_drag_on_a_wide_model_moves_its_picture():
    cats = posable.load(device="cpu")
    wide = LCGAN(cats.generator.config.model_copy(update={"constant": (3, 4)})).requires_grad_(False)
    wide.load_state_dict(cats.generator.state_dict() | {"constant": cats.generator.constant[:, :, :3]})
    editor = posable.Editor(posable.Model(wide, Card()), seed=7)
    before = editor.image
    editor.drag([((128, 110), (128, 98))])
    assert locate_patch(before, editor.image, (128, 110)) == pytest.approx((128, 98), abs=3)


def test_a_crop_that_cuts_much_off_is_warned_of(tmp_path):
    for size in ((40, 100), (100, 40)):
        write_pictures(tmp_path / f"mixed/{size[0]}", 1, size)
    assert "cuts off 60%" in run_cli_here("check", tmp_path / "mixed", "--json").stdout
    for fit, count in (("crop", 1), ("pad", 0)):
        posable.train(tmp_path / "mixed", tmp_path / fit, preset="debug", steps=1, only_generator=True, fit=fit)
        assert (tmp_path / fit / "report.html").read_text().count("cuts off 60%") == count
