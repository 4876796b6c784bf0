import io
from itertools import permutations, product

import pytest
import torch
from short_runs import CPU, changed_by, sample_real, step
from stand_in_devices import OnApple
from support import tiny_model
from torch.nn import functional as F

from posable.perception.resnet import ResNetFeatures
from posable.training.recipes.quick.losses import color_histogram_loss, gate_loss, texture_loss
from posable.training.recipes.quick.objective import QuickObjective
from posable.training.recipes.quick.spec import QUICK
from posable.training.recipes.quick.whole_picture import WholePictureCritic
from posable.training.recipes.soap import PortableSOAP


def quick(*, is_gated=False, levels=4, **changes):
    generator = tiny_model("compact", levels, gated_size=16 * is_gated).generator.requires_grad_().place(CPU)
    changes |= {"pose_first": True, "gate_weight": 10.0} if is_gated else {}
    hp = QUICK.presets["quick"].hyperparameters.model_copy(update=changes)
    objective = QuickObjective(generator, hp, CPU, lambda *each: F.interpolate(sample_real(*each), 2 << levels))
    objective.prepare(step(0), 2, is_inherited=False)
    return objective


@pytest.mark.parametrize("is_gated", [False, True])
def test_the_warm_start_learns_to_rebuild(is_gated):
    objective = quick(is_gated=is_gated)
    reports = [objective.train_step(step(number)) for number in range(60)]
    errors = [report["reconstruction"].item() for report in reports]
    assert sum(errors[-5:]) < 0.85 * sum(errors[:5])
    if is_gated:
        assert reports[-1]["gates"] < 0.5 * reports[0]["gates"]


def test_soap_resumes_exactly_and_keeps_the_kernels_at_unit_scale():
    first, resumed = (quick(is_gated=True, turning=True, whole_picture_weight=1.0) for _ in range(2))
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


def soap_steps(weight, gradients):
    optimizer = PortableSOAP([weight], precondition_frequency=2)
    for gradient in gradients:
        weight.grad = gradient
        optimizer.step()
    return weight


def test_soap_takes_the_same_steps_on_apples_gpu():
    start, *gradients = torch.randn(7, 4, 4, 3, generator=torch.Generator().manual_seed(0))
    on_apple = soap_steps(start.clone().as_subclass(OnApple), [each.as_subclass(OnApple) for each in gradients])
    assert on_apple.cpu().equal(soap_steps(start.clone(), gradients))
    assert not on_apple.cpu().equal(start)


def test_soap_leaves_a_gradient_that_is_not_finite_to_the_rollback():
    assert soap_steps(torch.ones(4, 4), [torch.full((4, 4), torch.nan)] * 4).isnan().all()


def test_the_gate_loss_is_the_variance_that_the_later_columns_give_the_gates():
    generator = tiny_model("compact", gated_size=8).generator
    z = torch.randn(20_000, generator.geometry_dim)
    z[:, :2] = 1
    gates = generator.synthesis.block8.gates.style(generator.geometry(z))
    assert gate_loss(generator, 2).item() == pytest.approx(gates.var(0).mean().item(), rel=0.05)


def test_quick_keeps_equations_1_6_and_7_and_never_warms_again():
    objective = quick()
    assert objective.train_step(step(0, 0.0)).keys() == {"reconstruction", "texture"}
    objective.train_step(step(0, 0.9))  # SOAP's first step only gathers moments
    trained = changed_by(lambda: objective.train_step(step(1, 0.9)), objective.discriminator)
    assert {"squeeze.weight", "projections.geometry_blind.0.weight", "heads.0.1.weight"} <= trained
    assert {"contrast", "spectral", "generator"} <= objective.train_step(step(2, 0.0)).keys()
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
        objective.is_warm_start = False
        return objective._encode_real(step(0, progress), 8)[1]

    torch.testing.assert_close(codes_at(0.9), 0.8 * codes_at(0.5))


def test_the_texture_loss_prefers_stripes_in_the_wrong_place_to_a_blur():
    resnet = ResNetFeatures(CPU)
    stripes = torch.tensor([-1.0, 1.0]).repeat_interleave(4).repeat(1, 3, 64, 8)
    moved, blur = (texture_loss(resnet(each), resnet(stripes)) for each in (-stripes, 0 * stripes))
    assert moved < 0.5 * blur


def test_large_pictures_are_judged_at_half_size_and_on_a_crop():
    large = quick(levels=5, largest_whole=32)
    seen = []
    for discriminator in (large.discriminator, large.detail_discriminator):
        discriminator.heads[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[-1]))
    large.train_step(step(0, 0.9))  # SOAP's first step only gathers moments
    assert "heads.0.1.weight" in changed_by(lambda: large.train_step(step(1, 0.9)), large.detail_discriminator)
    assert set(seen) == {32}


def test_a_run_inherits_the_discriminators_that_it_shares_with_its_origin():
    runs = [
        quick(levels=5, largest_whole=side, whole_picture_weight=weight) for side, weight in product((64, 32), (0, 1))
    ]
    for heir, origin in permutations(runs, 2):
        theirs = {name: weight + 1 for name, weight in origin.aux_networks.state_dict().items()}
        heir.aux_networks.load_state_dict(heir.inherited_aux_weights(theirs, 0))
        assert all(ours.equal(theirs.get(name, ours)) for name, ours in heir.aux_networks.state_dict().items())


def test_every_discriminator_sees_augmented_pictures():
    def first_seen(probability):
        objective = quick(levels=5, largest_whole=32, whole_picture_weight=1.0, augment_over=10)
        objective.augmentation.probability.fill_(probability)
        layers = [objective.discriminator.heads[0], objective.detail_discriminator.heads[0]]
        seen = {}
        for layer in (*layers, objective.critic.discriminator.from_rgb):
            layer.register_forward_pre_hook(lambda layer, inputs: seen.setdefault(layer, inputs))
        objective.train_step(step(0, 0.9))
        return [real for (real,) in seen.values()]

    pairs = zip(first_seen(0.0), first_seen(0.7), strict=True)
    assert [torch.allclose(*pair, atol=1e-3) for pair in pairs] == [False] * 3


@pytest.mark.parametrize("size", [32, 128])
def test_the_whole_picture_critic_learns_that_the_right_parts_are_in_the_wrong_places(size):
    real = torch.zeros(4, 3, size, size)
    real[:, :, size // 4 : size // 2, size // 4 : size // 2] = 1
    moved = real.roll(size // 4, dims=3)
    critic = WholePictureCritic(CPU)
    for number in range(2, 18):
        critic.optimizer.zero_grad()
        critic.losses(real, moved, step(number))[1].backward()
        critic.optimizer.step()
    as_moved, as_real = (critic.losses(real, fake, step(0))[0] for fake in (moved, real))
    assert as_moved > 2 * as_real


def test_the_color_histogram_loss_sees_a_change_of_colours_and_not_of_their_places():
    stripes = torch.tensor([-1.0, 1.0]).repeat(1, 3, 32, 16)
    spots = torch.tensor([-2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2.0]).repeat(1, 3, 32, 4)  # the same mean and deviation
    assert (color_histogram_loss(stripes, stripes.mT), color_histogram_loss(stripes, spots)) == (0, 1)
