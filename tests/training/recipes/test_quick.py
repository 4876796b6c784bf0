import io
from itertools import permutations

import pytest
import torch
from short_runs import CPU, changed_by, sample_real, step
from support import tiny_model
from torch.nn import functional as F

from posable.core.grid import pixel_centres
from posable.models.generators.lcgan.generator import LCGAN
from posable.training.recipes.quick.losses import color_histogram_loss, gate_loss
from posable.training.recipes.quick.objective import QuickObjective
from posable.training.recipes.quick.spec import QUICK


def quick(*, is_gated=False, levels=4, **changes):
    generator = tiny_model("compact", levels, gated_size=16 * is_gated).generator.requires_grad_().place(CPU)
    hp = QUICK.presets["quick"].hyperparameters.model_copy(update=changes)
    objective = QuickObjective(generator, hp, CPU, lambda *each: F.interpolate(sample_real(*each), 2 << levels))
    objective.prepare(step(0), 2, is_inherited=False)
    return objective


def draw_squares(places, colours):
    """Draw a square of each colour [N, 3] on grey, at each horizontal place [N] from -1 to 1."""
    x, y = pixel_centres((32, 32), places.device)
    is_inside = ((x - 0.5 * places[:, None, None]).abs() < 0.35) & (y.abs() < 0.35)
    return torch.where(is_inside[:, None], colours[:, :, None, None], 0.0)


def test_a_short_run_on_drawn_squares_puts_their_place_in_the_pose_and_their_colour_in_the_look(monkeypatch):
    def sample_squares(count, random):
        places, hues = torch.rand(2, count, generator=random)
        return draw_squares(2 * places - 1, torch.stack([hues, 1 - hues, torch.ones(count)], dim=1))

    torch.manual_seed(0)
    preset = QUICK.presets["quick"]
    sizes = {"widths": (32, 32, 16, 16), "geometry_mapping": (4, 16), "appearance_mapping": (4, 16)}
    generator = LCGAN(preset.networks.config_at(32).model_copy(update=sizes)).place(CPU)
    objective = QuickObjective(
        generator, preset.hyperparameters.model_copy(update={"batch": 8, "warm_lr": 0.05}), CPU, sample_squares
    )
    monkeypatch.setattr("posable.training.recipes.quick.objective._FITTED_PICTURES", 512)
    objective.prepare(step(0), 512, is_inherited=False)
    reports = [objective.train_step(step(number, number / 250)) for number in range(120)]
    assert reports[-1]["gates"] < 0.5 * reports[0]["gates"]

    poses, looks = torch.randn(2, 10, generator.z_dim)
    z = poses[:, None].where(torch.arange(generator.z_dim) < generator.geometry_dim, looks)
    light = (objective.ema(z.flatten(0, 1)) - 0.1).clamp(min=0).unflatten(0, (10, 10))  # by pose and by look
    places = (light.sum((2, 3)) * torch.linspace(-1, 1, 32)).sum(2) / light.sum((2, 3, 4))
    colours = light.sum((3, 4)) / light.sum((2, 3, 4))[..., None]
    by_pose, by_look = ([each.std(axis).mean().item() for each in (places, colours)] for axis in (0, 1))
    assert by_pose[0] > max(0.15, 3 * by_look[0]), (by_pose, by_look)
    assert by_look[1] > max(0.03, 2 * by_pose[1]), (by_pose, by_look)


def test_soap_resumes_exactly_and_keeps_the_kernels_at_unit_scale():
    first, resumed = (quick(is_gated=True) for _ in range(2))
    for number in range(3):
        first.train_step(step(number, 0.4 * number))
    stored = io.BytesIO()
    torch.save(first.state_dict(), stored)
    resumed.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    for objective in (first, resumed):
        assert "constant" in changed_by(lambda: objective.train_step(step(3, 0.9)), objective.generator)  # noqa: B023
    torch.testing.assert_close(resumed.generator.state_dict(), first.generator.state_dict(), atol=0, rtol=0)
    for kernel in first.generator.lr_groups()["kernel"]:
        assert kernel.square().mean().item() == pytest.approx(1, abs=1e-4)


def test_the_gate_loss_is_the_variance_that_the_later_columns_give_the_gates():
    generator = tiny_model("compact", gated_size=8).generator
    z = torch.randn(20_000, generator.geometry_dim)
    z[:, :2] = 1
    gates = generator.synthesis.block8.gates.style(generator.geometry(z))
    assert gate_loss(generator, torch.eye(4)[2:]).item() == pytest.approx(gates.var(0).mean().item(), rel=0.05)


def test_the_discriminator_joins_after_the_warm_start_which_never_comes_back():
    objective = quick()
    assert objective.train_step(step(0, 0.0)).keys() == {"reconstruction"}
    objective.train_step(step(0, 0.9))  # SOAP's first step only gathers moments
    assert "heads.1.1.weight" in changed_by(lambda: objective.train_step(step(1, 0.9)), objective.discriminator)
    assert {"alignment", "color_histogram", "generator"} <= objective.train_step(step(2, 0.0)).keys()
    assert not objective.is_warm_start


def test_groups_hold_each_pictures_positive_and_negative():
    objective = quick()
    rows = torch.arange(8)
    z = objective.in_groups(objective.sample_z(step(0), 8))
    is_geometry = torch.arange(z.shape[1]) < objective.generator.geometry_dim
    assert ((z != z[rows ^ 2]) == is_geometry).all()
    assert ((z != z[rows ^ 1]) == ~is_geometry).all()


def test_real_pictures_codes_shrink_after_the_middle_of_a_run():
    def codes_at(progress):
        objective = quick(code_scales=(1.0, 0.8))
        seen = []
        objective.generator.appearance.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        objective.train_step(step(0, progress))
        return seen[0][:8]

    torch.testing.assert_close(codes_at(0.9), 0.8 * codes_at(0.5))


def test_large_pictures_are_judged_at_half_size_and_on_a_crop():
    large = quick(levels=5, largest_whole=32)
    seen = []
    for discriminator in (large.discriminator, large.detail_discriminator):
        discriminator.heads["1"].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[-1]))
    large.train_step(step(0, 0.9))  # SOAP's first step only gathers moments
    assert "heads.1.1.weight" in changed_by(lambda: large.train_step(step(1, 0.9)), large.detail_discriminator)
    assert set(seen) == {32 // 4}  # the ResNet's first layer


def test_a_run_inherits_the_discriminators_that_it_shares_with_its_origin():
    runs = [quick(levels=5, largest_whole=side) for side in (64, 32)]
    for heir, origin in permutations(runs, 2):
        theirs = {name: (weight + 1).to(weight.dtype) for name, weight in origin.aux_networks.state_dict().items()}
        heir.aux_networks.load_state_dict(heir.inherited_aux_weights(theirs, 0))
        assert all(ours.equal(theirs.get(name, ours)) for name, ours in heir.aux_networks.state_dict().items())


def test_every_discriminator_sees_augmented_pictures():
    def first_seen(probability):
        objective = quick(levels=5, largest_whole=32, augment_over=10)
        objective.augmentation.probability.fill_(probability)
        layers = [objective.discriminator.heads["1"], objective.detail_discriminator.heads["1"]]
        seen = {}
        for layer in layers:
            layer.register_forward_pre_hook(lambda layer, inputs: seen.setdefault(layer, inputs))
        objective.train_step(step(0, 0.9))
        return [real for (real,) in seen.values()]

    pairs = zip(first_seen(0.0), first_seen(0.7), strict=True)
    assert [torch.allclose(*pair, atol=1e-3) for pair in pairs] == [False] * 2


def test_the_color_histogram_loss_sees_a_change_of_colours_and_not_of_their_places():
    stripes = torch.tensor([-1.0, 1.0]).repeat(1, 3, 32, 16)
    spots = torch.tensor([-2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2.0]).repeat(1, 3, 32, 4)  # the same mean and deviation
    assert (color_histogram_loss(stripes, stripes.mT), color_histogram_loss(stripes, spots)) == (0, 1)


def test_a_run_starts_with_weak_random_styles():
    style = quick().generator.synthesis.block8.conv0.style
    assert style.weight.std().item() == pytest.approx(0.25, rel=0.3)
    assert (style.bias == 1).all()
