import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from foreign import assert_same, checkpoint, expected, load_quietly
from support import locate_patch, tiny_model, transformer_answer

import posable
from posable.core.model_file import write_model
from posable.core.pictures import to_images
from posable.core.transformer import KEY_ZOOM_RATE
from posable.models.transformer.config import TransformerConfig
from posable.models.transformer.network import LatentTransformer
from posable.models.transformer.ridge import SIDE, Ridge
from posable.pose.feature_maps import cell_centres
from posable.training.recipes.transformer.spec import PRESETS

SMALL = PRESETS["debug"].architecture.model_dump() | {"rows": 3, "row_width": 5, "feature_channels": 4}


@pytest.mark.parametrize(("run", "key_held"), [("k1", 0), ("k5", 1)])
def test_the_authors_checkpoint_answers_a_drag_as_his_demo_does(run, key_held, tmp_path, monkeypatch):
    right = expected("uclt")
    write_model(tmp_path / "converted", load_quietly(checkpoint("uclt")))
    monkeypatch.setattr("posable.edit.seeds.latent_of", lambda *_: right["w_plus"].flatten(1))
    model = load_quietly(tmp_path / "converted")
    editor = posable.Editor(model)
    per_canvas_pixel = model.resolution / 256
    (point, *anchors) = right[f"{run}.points"].numpy() * per_canvas_pixel
    drag = right[f"{run}.drag"].numpy()
    zoom = math.exp(key_held * KEY_ZOOM_RATE * np.linalg.norm(drag) / 256)
    editor.drag([(point, point + drag * per_canvas_pixel)], anchors, "transformer", zoom)
    assert_same(model.generator.geometry_rows(editor.latent), right[f"{run}.w_out"])
    assert_same(model.synthesize(editor.latent), right[f"{run}.image"])
    assert editor.image == to_images(model.synthesize(editor.latent))[0]


def test_the_wheel_gives_the_authors_input():
    motion, _ = load_quietly(checkpoint("uclt")).transformer.motion_vectors(torch.zeros(1, 2), zoom=0.9)
    assert motion.tolist() == [pytest.approx([1, 0, 100])]


def test_the_papers_size():
    sizes = {"rows": 6, "row_width": 512, "feature_channels": 512}
    with torch.device("meta"):
        network = LatentTransformer(TransformerConfig(**PRESETS["paper"].architecture.model_dump(), **sizes))
    assert (len(network.encoder), len(network.decoder), network.decoder[0].attention.heads) == (6, 6, 8)
    assert [layer.weight.shape for layer in (network.motion_in, network.features_in, network.merge)] == [
        (256, 3),
        (256, 512),
        (512, 512),
    ]


@pytest.mark.parametrize("features", [True, False])
@pytest.mark.parametrize("position_embeddings", [True, False])
def test_the_ablations_take_away_what_they_name(features, position_embeddings):
    torch.manual_seed(0)
    switches = {"features": features, "position_embeddings": position_embeddings}
    network = LatentTransformer(TransformerConfig(**SMALL | switches))
    rows = torch.randn(1, 1, 5).expand(1, 3, 5)
    inputs = [torch.randn(1, 7, width) for width in (3, 4, 2)]
    answer = network(rows, *inputs)
    assert torch.allclose(answer, network(rows, *(part.flip(1) for part in inputs)), atol=1e-5)
    assert torch.allclose(answer, network(rows, inputs[0], -inputs[1], inputs[2]), atol=1e-6) != features
    assert torch.allclose(answer[0, 0], answer[0, 1], atol=1e-6) != position_embeddings


def linear_motion(changes, points):
    """Six values of a latent make an affine flow and its expansion."""
    flow = torch.einsum("nab,kb->nka", changes, torch.nn.functional.pad(points - 0.5, (0, 1), value=1.0))
    return torch.cat([flow, -(changes[:, 0, 0] + changes[:, 1, 1])[:, None, None].expand(-1, len(points), 1)], 2)


def fitted_ridge(pairs):
    torch.manual_seed(0)
    ridge = Ridge(8, 4, 2, 3)
    changes = torch.randn(pairs, 2, 3)
    ridge.fit(linear_motion(changes, cell_centres((SIDE, SIDE), "cpu")), changes)
    return ridge


@pytest.mark.parametrize("has_z", [True, False])
def test_the_ridge_regression_recovers_a_linear_motion_before_any_training(has_z):
    ridge = fitted_ridge(300)
    changes, points = torch.randn(20, 2, 3), torch.rand(32, 2)
    motion = linear_motion(changes, points) * torch.tensor([1, 1, has_z])
    answer = ridge(ridge.amounts(motion, points.expand(20, -1, -1), torch.randn(20, 32, 4)))
    assert (answer - changes).norm() < 0.15 * changes.norm()


def test_a_ridge_regression_on_fewer_pairs_than_modes_still_moves_the_right_way():
    ridge = fitted_ridge(3)
    changes, points = torch.randn(20, 2, 3), torch.rand(32, 2)
    answer = ridge(ridge.amounts(linear_motion(changes, points), points.expand(20, -1, -1), torch.randn(20, 32, 4)))
    assert (answer - changes).norm() < 0.95 * changes.norm()


def test_a_transformer_of_another_generator_is_refused(tmp_path):
    write_model(tmp_path / "mixed", replace(tiny_model(), transformer=LatentTransformer(TransformerConfig(**SMALL))))
    with pytest.raises(posable.PosableError, match="another generator"):
        posable.load(tmp_path / "mixed")


def test_the_bundled_transformer_moves_a_point_about_as_far_as_the_pointer(cats):
    shares = []
    for seed, move in enumerate([(6, 0), (-6, 0), (0, 6), (0, -6)] * 2):
        editor = posable.Editor(cats, seed=seed)
        eye = np.array([46, 64])
        change = transformer_answer(cats, editor.latent, eye.tolist(), move)
        after = to_images(cats.synthesize(editor.latent + change))[0]
        shares.append((locate_patch(editor.image, after, eye) - eye) @ move / 36)
        assert not change[0, cats.generator.columns_of("appearance")].any()
    assert min(shares) > 0.3
    assert np.mean(shares) == pytest.approx(1, abs=0.3)
