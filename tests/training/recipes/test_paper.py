import pytest
import torch
from short_runs import CPU, PICTURES, changed_by, sample_real, step
from support import tiny_model

import posable
from posable.models.discriminators.lcgan import Discriminator
from posable.training.callbacks.dispatch import listening
from posable.training.recipes import lcgan_equations as equations
from posable.training.recipes.paper.objective import PaperHyperparameters, PaperObjective
from posable.training.recipes.paper.spec import PAPER


def paper(**changes):
    hp = PaperHyperparameters(**{"batch": 4, "micro_batch": 2, "embedding_width": 8} | changes)
    return PaperObjective(tiny_model("paper").generator.requires_grad_().place(CPU), hp, CPU, sample_real)


def test_the_regularisers_are_lazy():
    objective = paper()
    reports = [objective.train_step(step(number)) for number in range(10)]
    for term in ("contrast", "head_contrast", "spectral"):
        assert [number for number, report in enumerate(reports) if term in report] == [0, 2, 4, 6, 8]
    assert [number for number, report in enumerate(reports) if "r1" in report] == [1, 9]


def test_a_regularised_step_trains_every_weight():
    for player in ("generator", "discriminator"):
        objective = paper()
        network = getattr(objective, player)
        assert changed_by(lambda o=objective: o.train_step(step(0)), network) == dict(network.named_parameters()).keys()


def test_groups_give_equation_6_as_two_more_pictures_would():
    objective = paper(micro_batch=4, grouped=True, lr=0.0)
    generator = objective.generator
    discriminator = objective.discriminator
    z = objective.sample_z(step(0), 4)
    objective.sample_z = lambda *_: z
    (pose, _, other_pose, _), (look, other_look, _, _) = z.tensor_split([generator.geometry_dim], dim=1)

    def embed(poses, looks):
        z = torch.stack([torch.cat([geometry, appearance]) for geometry in poses for appearance in looks])
        return discriminator.projections(discriminator.trunk(generator.synthesize(generator.map(z))))

    poses = [pose, other_pose]
    looks = [look, other_look]
    plain = equations.separation_loss(embed(poses, looks), embed(poses[::-1], looks), embed(poses, looks[::-1]))
    torch.testing.assert_close(objective.train_step(step(0))["contrast"], 0.5 * plain, atol=1e-4, rtol=1e-4)


def test_augmentation_reaches_real_and_fake_pictures_and_r1_goes_through_it():
    def seen_and_r1(probability):
        objective = paper(augment_over=10, lr=0.0, micro_batch=4)
        seen = []
        objective.augmentation.probability.fill_(probability)
        objective.discriminator.from_rgb.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        return seen, objective.train_step(step(1))["r1"]

    plain, plain_r1 = seen_and_r1(0.0)
    augmented, r1 = seen_and_r1(0.5)
    torch.testing.assert_close(plain[0], PICTURES[:4])
    assert [torch.allclose(*pair) for pair in zip(plain, augmented, strict=True)] == [False] * 3
    assert 0 < r1 != plain_r1


def test_compiling_changes_no_loss():
    plain = paper(lr=0.0)
    compiled = paper(lr=0.0)
    compiled.is_compiled = True
    with torch.compiler.set_stance(force_backend="eager"):  # it needs no C++ compiler
        torch.testing.assert_close(compiled.train_step(step(1)), plain.train_step(step(1)), atol=1e-4, rtol=1e-3)


def test_a_compiler_that_fails_is_left_out_with_a_warning():
    def broken(graph, inputs):
        raise OSError("no C compiler")

    plain, compiled = paper(lr=0.0), paper(lr=0.0)
    compiled.is_compiled = True
    notices = []
    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=broken), listening([notices.append]):
        torch.testing.assert_close(compiled.train_step(step(1)), plain.train_step(step(1)))
    assert [notice.text[:16] for notice in notices] == ["Compiling failed"]


def test_scratch_moves_its_slowed_dense_layers_about_as_fast_as_its_kernels():
    objective = paper(**PAPER.presets["scratch"].hyperparameters.model_dump())
    head, kernel = objective.discriminator.projections.appearance_blind[0], objective.discriminator.last_conv
    before = [layer.weight.detach().clone() for layer in (head, kernel)]
    for number in (0, 2, 4):
        objective.train_step(step(number))
    by_head, by_kernel = (
        (layer.weight - old).std() / old.std() for layer, old in zip((head, kernel), before, strict=True)
    )
    assert 0.2 < by_head / by_kernel < 5


def test_the_spectral_penalty_shortens_every_axis():
    objective = paper(spectral_weight=1e3)
    before = objective.generator.appearance.lengths.abs().detach()
    objective.train_step(step(0))
    assert (objective.generator.appearance.lengths.abs() < before).all()


def test_freezing_stops_the_early_layers_only():
    objective = paper(freeze_from=2, freeze_down_to=16)
    objective.train_step(step(0))
    trained = changed_by(lambda: objective.train_step(step(2)), objective.discriminator)
    frozen = dict(objective.discriminator.named_parameters()).keys() - trained
    assert {name.rsplit(".", 2)[0] for name in frozen} == {"from_rgb", "blocks.0", "blocks.1"}


def test_the_ema_copies_at_first_and_then_decays():
    objective = paper(ema_from=1, ema_decay=0.75)
    objective.train_step(step(0))
    first = objective.generator.constant.detach().clone()
    torch.testing.assert_close(objective.ema.constant, first)
    objective.train_step(step(1))
    expected = 0.75 * first + 0.25 * objective.generator.constant
    torch.testing.assert_close(objective.ema.constant, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("resolution", "blocks", "last_width"), [(256, 6, 128), (512, 7, 64), (1024, 8, 32)])
def test_the_paper_presets_have_the_papers_sizes(resolution, blocks, last_width):
    preset = PAPER.presets[f"paper-{resolution}"]
    with torch.device("meta"):
        generator = preset.networks.build(preset.resolution)
        discriminator = Discriminator(generator.config.widths, preset.hyperparameters.embedding_width)
    assert (generator.resolution, generator.z_dim, generator.geometry_dim) == (resolution, 128, 64)
    assert len(generator.geometry.layers) == len(generator.appearance.layers) == 12
    assert sum(slot.kind == "geometry" for slot in generator.slots) == len(discriminator.blocks) == blocks
    assert generator.config.widths[-1] == last_width
    if resolution == 256:
        millions = [sum(p.numel() for p in net.parameters()) / 1e6 for net in (generator, discriminator)]
        assert [round(count) for count in millions] == [28, 65]


def test_the_scratch_preset_runs_through_every_stage(pictures, tmp_path):
    model = posable.train(pictures, tmp_path, preset="scratch", steps=2, minutes=1, device="cpu")
    assert (model.resolution, model.generator.config.blocks, model.card.transformer.preset) == (32, "paper", "quick")
