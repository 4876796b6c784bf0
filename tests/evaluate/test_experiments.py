"""Runs the experiments' protocols on cases whose answers are known."""

import numpy as np
import pytest
import torch
from baselines import Thumbnails, tiny_eigengan
from PIL import Image
from support import difference, tiny_model

import posable
from posable.core.model_file import write_model
from posable.core.pictures import to_images, write_png
from posable.data.sources import open_source
from posable.evaluate.drag import drag_table, follow_flow, one_point
from posable.evaluate.inversion import inversion_table
from posable.evaluate.pairs import PairMetrics, identity, layout, mean_motions, resampling
from posable.evaluate.sampling import Candidate, candidates, draw_seeds, images_of, latents_of
from posable.evaluate.search import Search, Target
from posable.evaluate.spectrum import spectrum
from posable.evaluate.transformer import INPUTS, flow_between, perturbed_pair, transformed
from posable.perception.dinov2 import DinoV2
from posable.perception.lpips import Lpips


@pytest.fixture(scope="module")
def metrics():
    return PairMetrics(DinoV2("cpu"))


def shifted(image, right):
    return image.transform(image.size, Image.Transform.AFFINE, (1, 0, -right, 0, 1, 0), Image.Resampling.BICUBIC)


def test_matched_features_find_a_known_shift_even_under_another_look(cats, metrics):
    z = cats.z_for([0, 1])
    z[1, : cats.geometry_dim] = z[0, : cats.geometry_dim]
    cat, other = images_of(cats, cats.map(z))
    first = metrics.read(cat)
    same, near, far, changed = (
        metrics.compare(first, metrics.read(image), cats.size)
        for image in (cat, shifted(cat, 4), shifted(cat, 10), shifted(other, 10))
    )
    assert same == {"dinov2_distance": 0, "matched_distance": pytest.approx(0, abs=1e-3)}
    assert [each["matched_distance"] for each in (near, far, changed)] == pytest.approx([4, 10, 10], abs=1.5)
    assert far["dinov2_distance"] < changed["dinov2_distance"] / 2


def test_the_bundled_model_keeps_the_cat_under_a_pose_and_the_pose_under_a_look(cats, metrics):
    random, posed = identity(candidates(cats), metrics, samples=3, seed=0, viewpoints=[1]).flat_rows()
    _, redrawn = layout(candidates(cats), metrics, samples=3, seed=0).flat_rows()
    assert posed["slider"] == "geometry 1"
    assert 0 < posed["dinov2_distance"] < redrawn["dinov2_distance"] / 2
    assert 0 < redrawn["matched_distance"] < 0.7 * random["matched_distance"]


@pytest.mark.parametrize("build", [tiny_model, tiny_eigengan])
def test_resampling_a_component_is_resampling_that_column_of_z(build):
    model = build()
    z = model.z_for([0, 1, 0])
    z[2, 2] = z[1, 2]
    latent, other, expected = model.map(z, 1).split(1)
    change = resampling(model.generator.directions("geometry").moves, [2])
    torch.testing.assert_close(change(latent, other), expected, atol=1e-4, rtol=0)


def test_the_viewpoint_is_the_direction_that_moves_things(cats):
    geometry, appearance = (cats.generator.directions(kind).moves for kind in ("geometry", "appearance"))
    assert mean_motions(cats, torch.stack([appearance[9], geometry[1], geometry[1] / 4])).argmax() == 1


def test_the_measures_see_a_transparent_picture_as_it_looks_on_white(tiny_stylegan):
    model = tiny_stylegan(4)
    latents = latents_of(model, [0], 1)
    (transparent,) = to_images(model.synthesize(latents))
    expected = Image.alpha_composite(Image.new("RGBA", model.size, "white"), transparent).convert("RGB")
    assert difference(transparent.convert("RGB"), expected) > 20
    assert difference(images_of(model, latents)[0], expected) < 1


def test_the_spectrum_counts_the_dimensions_that_are_left():
    model = tiny_model("paper")
    model.generator.appearance.lengths.copy_(torch.tensor([0, -0.2, 0, 0.3, 0]))
    rows = [row for row in spectrum(model, samples=4, seed=0).flat_rows() if row["kind"] == "appearance"]
    assert (rows[0]["dimensions"], rows[0]["in_use"]) == (5, 2)
    assert 1 < rows[0]["effective"] <= 2
    assert {row["axis"]: row["eigenvalue"] for row in rows[1:3]} == pytest.approx({1: 0.04, 3: 0.09})


def test_pairs_follow_equations_2_and_3(cats):
    generator = cats.generator
    spread = cats.generator.latent_stats("geometry")
    pairs = [perturbed_pair(cats, seeds, 0.3, 0.1) for seeds in draw_seeds(0, 40, 5)]
    before, after = (torch.cat(latents) for latents in zip(*pairs, strict=True))
    assert torch.equal((before != after).any(0), generator.columns_of("geometry"))
    rows, others = map(generator.geometry_rows, (before, before + (after - before) / 0.1))
    differences = rows - spread.mean, others - spread.mean, others[:, 0] - others[:, 1]
    lengths = [float(each.norm(dim=-1).mean() / spread.axes.norm()) for each in differences]
    assert lengths == pytest.approx([0.3, 1, 2**0.5], rel=0.15)


@pytest.mark.parametrize("exhaustive", [False, True])
def test_the_greedy_search_finds_the_slider_that_was_turned(exhaustive):
    model = tiny_model("paper", levels=3)
    latent = latents_of(model, [0], 0.7)
    moves = Candidate(model, uses_sefa=True).directions("geometry").moves
    turned = latent - 0.6 * moves[2]
    target = Target(model, Lpips("cpu"), turned)
    greedy, random = (Search(moves, each, exhaustive)(latent, target, 1.0, torch.Generator()) for each in (True, False))
    torch.testing.assert_close(greedy.picture, target.picture)
    assert greedy.lpips < 1e-6 < random.lpips


def test_more_inputs_bring_the_transformer_nearer(cats):
    errors = []
    for seeds in draw_seeds(0, 6, 5):
        before, after = perturbed_pair(cats, seeds, 0.7, 0.3)
        flow = flow_between(cats.synthesize(before), cats.synthesize(after))
        answers = transformed({"": cats}, before, flow, INPUTS, torch.Generator().manual_seed(int(seeds[0])))
        pictures = cats.synthesize(torch.cat([before, *answers.values()]))
        errors.append((pictures - cats.synthesize(after)).square().mean((1, 2, 3)))
    unedited, one, *_, many = torch.stack(errors).mean(0)
    assert many < 0.75 * one < 0.75 * unedited


def test_drags_are_judged_from_the_pictures(cats):
    (cat,) = images_of(cats, latents_of(cats, [0], 0.7))
    assert follow_flow(cat, shifted(cat, 5), np.array([[50.0, 70]]))[0] == pytest.approx([55, 70], abs=0.3)
    methods = {"none": "none", "solver": "solver"}
    idle, solver = drag_table(cats, methods, range(3), {"1 point": one_point}).flat_rows()
    assert (idle["distance"], idle["removed"], idle["drift"]) == (pytest.approx(0.08 * 128), 0, None)
    assert solver["removed"] > 0.85


def test_each_stage_of_fitting_comes_nearer_to_the_photo(tmp_path):
    write_model(tmp_path / "model", tiny_eigengan(levels=3))
    model = posable.train_encoder(tmp_path / "model", tmp_path / "run", preset="debug", steps=1)
    write_png(images_of(model, latents_of(model, [5], 1))[0], tmp_path / "photos/drawn.png")
    (tmp_path / "photos/broken.jpg").write_bytes(b"?")
    report = inversion_table(model, Thumbnails(), open_source(tmp_path / "photos"), samples=2, seed=0)
    rows = {row["method"]: row for row in report.flat_rows()}
    assert list(rows) == ["average", "encoder", "latent", "tuning", "no-encoder"]
    assert [row["passes"] for row in report.rows if row["method"] == "encoder"] == [*range(1, model.encoder.passes + 1)]
    assert rows["tuning"]["mse"] < rows["latent"]["mse"] < rows["average"]["mse"] / 2
    assert rows["tuning"]["psnr"] == pytest.approx(-10 * np.log10(rows["tuning"]["mse"] / 2**2))
    assert (rows["tuning"]["samples"], rows["tuning"]["mse_stderr"]) == (1, None)
