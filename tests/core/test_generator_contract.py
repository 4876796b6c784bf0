"""What every generator must do."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from baselines import tiny_eigengan
from foreign import checkpoint, load_quietly, loaded_reshaped
from support import tiny_model

import posable
from posable.core.generator import KINDS
from posable.core.model_file import write_model
from posable.core.pictures import to_images
from posable.core.reference import reference_operations
from posable.core.stored_names import stored_name, stored_state
from posable.models.layers import Dense
from posable.pose.directions import sefa
from posable.pose.drawing import StageCache

MODELS = {
    "paper": lambda: tiny_model("paper"),
    "compact": lambda: tiny_model("compact"),
    "compact-128": lambda: tiny_model("compact", levels=6),
    "gated": lambda: tiny_model("compact", gated_size=16),
    "grey": lambda: tiny_model("compact", channels=1),
    "bundled": lambda: posable.load(device="cpu", precision="float32"),
    "eigengan": tiny_eigengan,
    "authors-lcgan": lambda: load_quietly(checkpoint("lcgan")),
    "stylegan2-grey": lambda: load_quietly(checkpoint("nvidia-sg2-ada-grey")),
    "stylegan2-resnet-conditional": lambda: load_quietly(checkpoint("nvidia-sg2-resnet")),
    "stylegan2-orig": lambda: load_quietly(checkpoint("nvidia-sg2-orig")),
    "stylegan2-wide": lambda: loaded_reshaped("nvidia-sg2-state-dict", 3, 5),
    "lcgan-tall": lambda: loaded_reshaped("lcgan", 3, 2),
    "mobilestylegan": lambda: load_quietly(checkpoint("mobilestylegan")),
    "stylegan3-r": lambda: load_quietly(checkpoint("nvidia-sg3-r")),
    "stylegan3-tall": lambda: load_quietly(checkpoint("stylegan-human-sg3")),
    "stylegan3-conditional": lambda: load_quietly(checkpoint("nvidia-sg3-options")),
}


@pytest.fixture(params=MODELS, scope="module")
def model(request):
    return MODELS[request.param]()


def label(model):
    return 1 if model.classes else None


def test_pictures_have_the_stated_shape_and_depend_on_z_alone(model):
    z = model.z_for(range(3))
    generate = partial(model.generate, label=label(model))
    pictures = generate(z)
    assert pictures.shape == (3, model.generator.channels, *model.size[::-1])
    assert model.resolution == max(model.size)
    assert pictures.dtype == torch.float32
    assert torch.equal(pictures, generate(z))
    assert torch.allclose(pictures[1:2], generate(z[1:2]), atol=1e-3)
    assert not torch.allclose(pictures[0], pictures[1], atol=1e-2)
    assert to_images(pictures)[0].size == model.size


def test_slots_tile_the_latent_and_follow_their_part_of_z(model):
    generator = model.generator
    assert [column for slot in generator.slots for column in range(slot.start, slot.columns.stop)] == list(
        range(generator.latent_dim)
    )
    assert len({slot.name for slot in generator.slots}) == len(generator.slots)
    if not model.geometry_dim:
        geometry = [slot.kind == "geometry" for slot in generator.slots]
        assert geometry[:6] == [True] * min(6, len(geometry) - 1) + [False] * (len(geometry) <= 6)
        assert not any(geometry[6:])
        return
    z = model.z_for([0, 0])
    z[1, : model.geometry_dim] += 1
    first, second = model.map(z)
    assert torch.equal(~torch.isclose(first, second, atol=1e-6, rtol=0), generator.columns_of("geometry"))


def test_truncation_zero_is_the_mean(model):
    assert torch.allclose(model.map(model.z_for([4]), 0, label(model)), model.generator.mean_latent())


@pytest.mark.parametrize("kind", KINDS)
def test_the_spread_is_that_of_mapped_latents(model, kind):
    slot = next(slot for slot in model.generator.slots if slot.kind == kind)
    z = torch.randn(20_000, model.z_dim, generator=torch.Generator().manual_seed(0))
    labels = torch.arange(len(z)) % model.classes if model.classes else None
    rows = model.map(z, 1, labels)[:, slot.columns]
    spread = model.generator.latent_stats(kind)
    scale = spread.covariance.max()
    assert torch.allclose(rows.mean(0), spread.mean, atol=0.05 * scale.sqrt())
    assert torch.allclose(rows.T.cov(), spread.covariance, atol=0.05 * scale)


def test_features_stop_early_and_carry_gradients(model):
    latent = model.map(model.z_for([1]), label=label(model)).requires_grad_()
    features = model.generator.features(latent, model.resolution // 2)
    shrinkage = 4 if model.generator.family == "mobilestylegan" else 2  # its last stage doubles the size twice
    assert shrinkage * features.shape[2] == model.size[1] or model.generator.stages[0].size == model.resolution
    assert features.shape[2] / features.shape[3] == model.size[1] / model.size[0]
    features.square().sum().backward()
    assert latent.grad[0, model.generator.columns_of("geometry")].any()
    assert not latent.grad[0, model.generator.slots[-1].columns].any()


def test_a_fixed_appearance_draws_any_pose_alike_and_leaves_the_generator_alone(model):
    generator = model.generator
    latent, other = model.map(model.z_for([1, 2]), label=label(model)).split(1)
    before = generator.synthesize(other)
    is_geometry = generator.columns_of("geometry")
    posed = torch.where(is_geometry, other, latent).requires_grad_()
    twins = [each.synthesize(posed) for each in (generator.with_fixed_appearance(latent), generator)]
    torch.testing.assert_close(*twins, atol=1e-4, rtol=1e-4)
    slopes = [torch.autograd.grad(picture.square().mean(), posed)[0] * is_geometry for picture in twins]
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-3)
    assert torch.equal(generator.synthesize(other), before)


def test_each_stage_reads_and_gives_what_it_says(model):
    generator = model.generator
    latent = model.map(model.z_for([1]), label=label(model))
    states = list(generator.run(latent))
    for index, stage in enumerate(generator.stages):
        assert generator.aligned(index, states[index]).shape[1:] == (stage.channels, *stage.shape)
        other = latent + (torch.arange(generator.latent_dim) >= stage.reads)
        last = [states[index], *generator.run(other, states[: index + 1])][-1]
        assert torch.equal(last.picture, generator.synthesize(other))


@pytest.mark.parametrize("kind", KINDS)
def test_directions_change_only_their_kind(model, kind):
    moves, strengths = model.generator.directions(kind)
    assert len(moves) == len(strengths) > 1
    assert torch.equal(moves.any(0), model.generator.columns_of(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_sefa_finds_directions_of_each_kind(model, kind):
    moves, strengths = sefa(model.generator, kind, 3)
    assert len(moves) == len(strengths) == 3
    assert moves.isfinite().all() and (strengths > 0).all()
    assert torch.equal(moves.any(0), model.generator.columns_of(kind))
    assert len(model.generator.eigenvalues(kind)) == len(model.generator.directions(kind).moves)


@pytest.mark.parametrize("kind", KINDS)
def test_the_spectrum_falls(model, kind):
    spectrum = model.generator.spectrum(kind)
    assert (spectrum.diff() <= 0).all()
    assert spectrum[0] > spectrum[-1] >= 0


def test_the_tunable_weights_are_those_that_version_1_sessions_hold(model):
    stored = [stored_name(name) for name, weight in model.generator.named_parameters() if weight.ndim == 4]
    assert list(model.generator.tunable_weights()) == stored
    assert not any("to_rgb" in name for name in stored)


def test_the_kernels_that_an_optimiser_may_rescale_draw_the_same_at_any_scale(model):
    generator = copy.deepcopy(model.generator)
    latent = generator.sample_latents(1, torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = generator.synthesize(latent)
        for kernel in generator.lr_groups().get("kernel", []):
            kernel.mul_(2)
        torch.testing.assert_close(generator.synthesize(latent), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["compact-128", "bundled"])
def test_the_first_picture_is_the_same_when_it_is_warped_in_place_of_its_features(name):
    generator = MODELS[name]().generator
    latent = generator.sample_latents(2, torch.Generator().manual_seed(0))
    expected = next(picture for _, picture in generator.run(latent) if picture is not None)
    torch.testing.assert_close(generator.synthesize_at(latent, 64), expected, atol=1e-4, rtol=0)


def test_learning_rate_groups_are_disjoint_and_the_mapping_is_what_map_reads(model):
    groups = model.generator.lr_groups()
    grouped = [weight for group in groups.values() for weight in group]
    assert len(set(grouped)) == len(grouped)
    assert set(grouped) <= set(model.generator.parameters())
    if "mapping" in groups:
        modules = map(model.generator.get_submodule, model.generator.mapping_modules)
        assert set(groups["mapping"]) == {weight for module in modules for weight in module.parameters()}


@pytest.mark.parametrize("name", ["paper", "compact", "stylegan2-orig", "mobilestylegan", "stylegan3-conditional"])
def test_the_style_weights_are_those_of_the_layers_that_read_each_slot(name):
    generator = MODELS[name]().generator
    latent = torch.linspace(-1, 1, generator.latent_dim)[None]
    calls = []
    for layer in generator.modules():
        if isinstance(layer, Dense):
            layer.register_forward_pre_hook(lambda layer, inputs: calls.append((inputs[0], layer.weight)))
    generator.synthesize(latent)
    for slot in generator.slots:
        readers = [weight for row, weight in calls if torch.equal(row, latent[:, slot.columns])]
        assert torch.equal(generator.style_weights([slot]), torch.cat(readers))


def test_a_state_dict_loads_under_its_stored_names(model):
    holder = torch.nn.ModuleDict({"ema": copy.deepcopy(model.generator)})
    holder.load_state_dict({f"ema.{name}": value + 1 for name, value in stored_state(model.generator).items()})
    expected = {name: value + 1 for name, value in model.generator.state_dict().items()}
    torch.testing.assert_close(holder["ema"].state_dict(), expected)


@pytest.mark.parametrize("count", [1, 2])
def test_forward_and_the_reference_operations_draw_the_same(model, count):
    z = model.z_for(range(count))
    labels = torch.ones(count, dtype=torch.long) if model.classes else None
    expected = model.generate(z, 0.6, labels)
    torch.testing.assert_close(model.generator(z, 0.6, labels), expected, atol=1e-3, rtol=0)
    with reference_operations():
        torch.testing.assert_close(model.generator(z, 0.6, labels), expected, atol=1e-3, rtol=0)


def test_torch_export_takes_it_for_any_batch_size():
    """Every family goes through `torch.export` in tests/exporters, but there LC-GAN's basis is folded first."""
    model = MODELS["compact"]()

    def inputs(count, truncation):
        labels = torch.arange(count) % model.classes if model.classes else None
        return model.z_for(range(count)), torch.tensor([truncation]), labels

    batch = {0: torch.export.Dim("batch", max=1024)}
    shapes = (batch, None, batch if model.classes else None)
    exported = torch.export.export(model.generator, inputs(2, 1.0), dynamic_shapes=shapes).module()
    for count in (1, 3):
        z, truncation, labels = inputs(count, 0.5)
        torch.testing.assert_close(exported(z, truncation, labels), model.generate(z, 0.5, labels), atol=1e-3, rtol=0)


def test_a_saved_model_draws_the_same(model, tmp_path):
    write_model(tmp_path / "any name", model)
    loaded = posable.load(tmp_path / "any name", device="cpu", precision="float32")
    z = model.z_for([2])
    assert torch.allclose(loaded.generate(z, 1, label(model)), model.generate(z, 1, label(model)), atol=1e-4)
    assert loaded.card == model.card


def test_the_editor_works_on_it(model):
    editor = posable.Editor(model, seed=1)
    middle = np.divide(model.size, 2)
    before = editor.latent
    result = editor.drag([(middle, middle * (1.1, 1))])
    assert result.error <= middle[0] * 0.1 + 1e-6
    pose_field = editor.session.edit.pose_field
    assert pose_field.any() == (model.generator.field_slot is None)
    assert editor.image == to_images(StageCache(model.generator).picture(editor.latent, pose_field))[0]
    assert (editor.image == to_images(model.synthesize(editor.latent))[0]) == (not pose_field.any())
    editor.set_slider(editor.sliders[0].name, 2.5)
    assert not torch.equal(editor.latent, before)
    whole = editor.image
    (width, height) = model.size
    editor.mask = (0, 0, width // 2, height)
    editor.new_look()
    editor.transform((1, 1, width // 2, height // 2), scale=1.1)
    changed = np.atleast_3d(np.asarray(editor.image) != np.asarray(whole)).any((0, 2))
    assert changed[: width // 2].any()
    assert not changed[width // 2 :].any()
    for _ in range(4):
        editor.undo()
    assert torch.equal(editor.latent, before)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.generate(torch.zeros(model.z_dim)), "shape"),
        (lambda model: model.generate(torch.full((1, model.z_dim), torch.nan)), "finite"),
        (lambda model: model.generate(model.z_for([0]), torch.inf), "finite"),
        (lambda model: model.generate(model.z_for([0]), label=torch.tensor([7])), "classes"),
        (lambda model: model.z_for([-1]), "seed"),
    ],
)
def test_mistakes_are_named(model, call, cause):
    with pytest.raises(posable.PosableError, match=cause):
        call(model)


@pytest.mark.parametrize("wrong", [None, -1, 3, 0.5, [0, 1], "cat"])
def test_a_conditional_model_needs_one_of_its_classes(wrong):
    model = load_quietly(checkpoint("nvidia-sg2-resnet"))
    with pytest.raises(posable.PosableError, match="3 classes"):
        model.generate(model.z_for(range(3)), label=wrong)
