import copy

import pytest
import torch
from support import tiny_model
from torch.nn import functional as F

from posable.core.devices import choose_placement
from posable.models.discriminators.lcgan import Embeddings
from posable.training import losses
from posable.training.objective import Step
from posable.training.paper import PaperRecipe
from posable.training.presets import build_objective
from posable.training.quick import QuickRecipe

PICTURES = F.interpolate(torch.rand(16, 3, 3, 3, generator=torch.Generator().manual_seed(0)), 32, mode="bilinear") - 0.5


def step(number, progress=0.0):
    return Step(number, progress, torch.Generator().manual_seed(number))


def draw(count, random):
    return PICTURES[:count].clone()


def paper(**changes):
    config = tiny_model("paper").generator.config
    recipe = PaperRecipe(**{"batch": 4, "part": 2, "embedding_width": 8} | changes)
    return build_objective(config, recipe, choose_placement("cpu", "float32"), draw)


def quick():
    config = tiny_model("compact").generator.config
    objective = build_objective(config, QuickRecipe(), choose_placement("cpu", "float32"), draw)
    objective.prepare(step(0), 2, continuing=False)
    return objective


def changed_by(action, network):
    before = copy.deepcopy(network.state_dict())
    action()
    return {name for name, weight in network.named_parameters() if not torch.equal(weight, before[name])}


def test_contrast_is_equation_2():
    anchor, positive, negative = F.normalize(torch.randn(3, 5, 8, dtype=torch.float64), dim=2)
    near, far = (((anchor * other).sum(1) / 0.05).exp() for other in (positive, negative))
    torch.testing.assert_close(losses.contrast(anchor, positive, negative), -(near / (near + far)).log().mean())


def test_separation_rewards_each_head_for_ignoring_what_it_is_named_for():
    one, other = torch.eye(2).split(1)
    original, moved, recoloured = Embeddings(one, one), Embeddings(one, other), Embeddings(other, one)
    assert losses.separation(original, moved, recoloured) < 1e-6
    assert losses.separation(original, recoloured, moved) == pytest.approx(40)


def test_r1_of_a_linear_discriminator_is_its_squared_weights():
    pictures = torch.randn(2, 3, 4, 4, requires_grad=True)
    assert losses.r1((0.5 * pictures).sum((1, 2, 3)), pictures).item() == pytest.approx(48 * 0.25)


def test_the_regularisers_are_lazy():
    objective = paper()
    reports = [objective.advance(step(number)) for number in range(10)]
    for term in ("contrast", "head_contrast", "spectral"):
        assert [number for number, report in enumerate(reports) if term in report] == [0, 2, 4, 6, 8]
    assert [number for number, report in enumerate(reports) if "r1" in report] == [1, 9]


def test_a_regularised_step_trains_every_weight():
    for player in ("generator", "discriminator"):
        objective = paper()
        network = getattr(objective, player)
        assert changed_by(lambda o=objective: o.advance(step(0)), network) == dict(network.named_parameters()).keys()


def test_groups_give_equation_6_as_two_more_pictures_would():
    objective = paper(part=4, grouped=True, rate=0.0)
    generator, discriminator, z = objective.generator, objective.discriminator, objective.normal(step(0), 4)
    objective.normal = lambda *_: z
    (pose, _, other_pose, _), (look, other_look, _, _) = z.tensor_split([generator.geometry_dim], dim=1)

    def embed(poses, looks):
        z = torch.stack([torch.cat([geometry, appearance]) for geometry in poses for appearance in looks])
        return discriminator.projections(discriminator.trunk(generator.synthesize(generator.map(z))))

    poses, looks = [pose, other_pose], [look, other_look]
    plain = losses.separation(embed(poses, looks), embed(poses[::-1], looks), embed(poses, looks[::-1]))
    torch.testing.assert_close(objective.advance(step(0))["contrast"], 0.5 * plain, atol=1e-4, rtol=1e-4)


def test_augmentation_reaches_real_and_fake_pictures_and_r1_goes_through_it():
    def seen_and_r1(probability):
        objective, seen = paper(augment_over=10, rate=0.0, part=4), []
        objective.augmentation.probability.fill_(probability)
        objective.discriminator.from_picture.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        return seen, objective.advance(step(1))["r1"]

    (plain, plain_r1), (augmented, r1) = seen_and_r1(0.0), seen_and_r1(0.5)
    torch.testing.assert_close(plain[0], PICTURES[:4])
    assert [torch.allclose(*pair) for pair in zip(plain, augmented, strict=True)] == [False] * 3
    assert 0 < r1 != plain_r1


def test_compiling_changes_no_loss():
    plain, compiled = paper(rate=0.0), paper(rate=0.0)
    compiled.compile()
    with torch.compiler.set_stance(force_backend="eager"):  # it needs no C++ compiler
        torch.testing.assert_close(compiled.advance(step(1)), plain.advance(step(1)), atol=1e-4, rtol=1e-3)


def test_the_spectral_penalty_shortens_every_axis():
    objective = paper(spectral_weight=1e3)
    before = objective.generator.appearance.lengths.abs().detach()
    objective.advance(step(0))
    assert (objective.generator.appearance.lengths.abs() < before).all()


def test_freezing_stops_the_early_layers_only():
    objective = paper(freeze_from=2, freeze_down_to=16)
    objective.advance(step(0))
    trained = changed_by(lambda: objective.advance(step(2)), objective.discriminator)
    frozen = dict(objective.discriminator.named_parameters()).keys() - trained
    assert {name.rsplit(".", 2)[0] for name in frozen} == {"from_picture", "blocks.0", "blocks.1"}


def test_the_average_copies_at_first_and_then_decays():
    objective = paper(average_from=1, average_decay=0.75)
    objective.advance(step(0))
    first = objective.generator.constant.detach().clone()
    torch.testing.assert_close(objective.average.constant, first)
    objective.advance(step(1))
    expected = 0.75 * first + 0.25 * objective.generator.constant
    torch.testing.assert_close(objective.average.constant, expected, atol=1e-6, rtol=0)


def test_the_warm_start_learns_to_rebuild():
    objective = quick()
    errors = [objective.advance(step(number))["reconstruction"].item() for number in range(60)]
    assert sum(errors[-5:]) < 0.85 * sum(errors[:5])


def test_quick_keeps_equations_1_6_and_7_and_never_warms_again():
    objective = quick()
    assert objective.advance(step(0, 0.0)).keys() == {"reconstruction"}
    trained = changed_by(lambda: objective.advance(step(1, 0.9)), objective.critic)
    assert {"squeeze.weight", "projections.geometry_blind.0.weight", "heads.0.1.weight"} <= trained
    assert {"contrast", "spectral", "generator"} <= objective.advance(step(2, 0.0)).keys()
    assert not objective.warming


def test_groups_hold_each_pictures_positive_and_negative():
    objective, rows = quick(), torch.arange(8)
    z = objective.in_groups(objective.normal(step(0), 8))
    is_geometry = torch.arange(z.shape[1]) < objective.generator.geometry_dim
    assert ((z != z[rows ^ 2]) == is_geometry).all()
    assert ((z != z[rows ^ 1]) == ~is_geometry).all()


def test_tint_sees_a_change_of_colours_and_not_of_their_places():
    stripes = torch.tensor([-1.0, 1.0]).repeat(1, 3, 32, 16)
    spots = torch.tensor([-2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2.0]).repeat(1, 3, 32, 4)  # the same mean and deviation
    assert (losses.tint(stripes, stripes.mT), losses.tint(stripes, spots)) == (0, 1)
