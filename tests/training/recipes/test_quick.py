import torch
from short_runs import CPU, changed_by, sample_real, step
from support import tiny_model

from posable.training.recipes.quick.losses import color_histogram_loss
from posable.training.recipes.quick.objective import QuickObjective
from posable.training.recipes.quick.spec import QUICK


def quick():
    generator = tiny_model("compact").generator.requires_grad_().place(CPU)
    objective = QuickObjective(generator, QUICK.presets["quick"].hyperparameters, CPU, sample_real)
    objective.prepare(step(0), 2, is_inherited=False)
    return objective


def test_the_warm_start_learns_to_rebuild():
    objective = quick()
    errors = [objective.train_step(step(number))["reconstruction"].item() for number in range(60)]
    assert sum(errors[-5:]) < 0.85 * sum(errors[:5])


def test_quick_keeps_equations_1_6_and_7_and_never_warms_again():
    objective = quick()
    assert objective.train_step(step(0, 0.0)).keys() == {"reconstruction"}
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


def test_the_color_histogram_loss_sees_a_change_of_colours_and_not_of_their_places():
    stripes = torch.tensor([-1.0, 1.0]).repeat(1, 3, 32, 16)
    spots = torch.tensor([-2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2.0]).repeat(1, 3, 32, 4)  # the same mean and deviation
    assert (color_histogram_loss(stripes, stripes.mT), color_histogram_loss(stripes, spots)) == (0, 1)
