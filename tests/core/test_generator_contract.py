"""What every generator must do."""

import pytest
import torch
from support import tiny_model

import posable
from posable.core.generator import KINDS
from posable.core.model_file import write_model
from posable.core.pictures import to_images

MODELS = {
    "paper": lambda: tiny_model("paper"),
    "compact": lambda: tiny_model("compact"),
    "compact-128": lambda: tiny_model("compact", levels=6),
    "grey": lambda: tiny_model("compact", channels=1),
    "bundled": lambda: posable.load(device="cpu", precision="float32"),
}


@pytest.fixture(params=MODELS, scope="module")
def model(request):
    return MODELS[request.param]()


def test_pictures_have_the_stated_shape_and_depend_on_z_alone(model):
    z = model.z_for(range(3))
    pictures = model.generate(z)
    assert pictures.shape == (3, model.generator.channels, model.resolution, model.resolution)
    assert pictures.dtype == torch.float32
    assert torch.equal(pictures, model.generate(z))
    assert torch.allclose(pictures[1:2], model.generate(z[1:2]), atol=1e-3)
    assert not torch.allclose(pictures[0], pictures[1], atol=1e-2)
    assert to_images(pictures)[0].size == (model.resolution,) * 2


def test_slots_tile_the_latent_and_follow_their_part_of_z(model):
    generator = model.generator
    assert [column for slot in generator.slots for column in range(slot.start, slot.columns.stop)] == list(
        range(generator.latent_dim)
    )
    assert len({slot.name for slot in generator.slots}) == len(generator.slots)
    z = model.z_for([0, 0])
    z[1, : model.geometry_dim] += 1
    first, second = model.map(z)
    assert torch.equal(~torch.isclose(first, second, atol=1e-6, rtol=0), generator.columns_of("geometry"))


def test_truncation_zero_is_the_mean(model):
    assert torch.allclose(model.map(model.z_for([4]), truncation=0), model.generator.mean_latent())


@pytest.mark.parametrize("kind", KINDS)
def test_the_spread_is_that_of_mapped_latents(model, kind):
    slot = next(slot for slot in model.generator.slots if slot.kind == kind)
    z = torch.randn(20_000, model.z_dim, generator=torch.Generator().manual_seed(0))
    rows, spread = model.map(z, truncation=1)[:, slot.columns], model.generator.spread(kind)
    scale = spread.covariance.max()
    assert torch.allclose(rows.mean(0), spread.mean, atol=0.05 * scale.sqrt())
    assert torch.allclose(rows.T.cov(), spread.covariance, atol=0.05 * scale)


def test_features_stop_early_and_carry_gradients(model):
    latent = model.map(model.z_for([1])).requires_grad_()
    features = model.generator.features(latent, 16)
    assert features.shape[2:] == (16, 16)
    features.square().sum().backward()
    assert latent.grad[0, model.generator.slots[0].columns].any()
    assert not latent.grad[0, model.generator.slots[-1].columns].any()


def test_a_saved_model_draws_the_same(model, tmp_path):
    write_model(tmp_path / "any name", model)
    loaded, z = posable.load(tmp_path / "any name", device="cpu", precision="float32"), model.z_for([2])
    assert torch.allclose(loaded.generate(z), model.generate(z), atol=1e-4)
    assert loaded.card == model.card


def test_the_editor_works_on_it(model):
    editor, middle = posable.Editor(model, seed=1), model.resolution / 2
    before = editor.latent
    result = editor.drag([((middle, middle), (middle * 1.1, middle))])
    assert result.error <= middle * 0.1 + 1e-6
    assert editor.image == to_images(model.synthesize(editor.latent))[0]
    editor.set_slider(editor.sliders[0].name, 2.5)
    assert not torch.equal(editor.latent, before)
    editor.undo()
    editor.undo()
    assert torch.equal(editor.latent, before)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.generate(torch.zeros(model.z_dim)), "shape"),
        (lambda model: model.generate(torch.full((1, model.z_dim), torch.nan)), "finite"),
        (lambda model: model.generate(model.z_for([0]), truncation=torch.inf), "finite"),
        (lambda model: model.generate(model.z_for([0]), label=torch.tensor([1])), "classes"),
        (lambda model: model.z_for([-1]), "seed"),
    ],
)
def test_mistakes_are_named(model, call, cause):
    with pytest.raises(posable.PosableError, match=cause):
        call(model)
