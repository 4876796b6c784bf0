import pytest
import torch
from torch.nn import functional as F

from posable.models.discriminators.lcgan import Embeddings
from posable.training.recipes import lcgan_equations as equations


def test_contrast_is_equation_2():
    anchor, positive, negative = F.normalize(torch.randn(3, 5, 8, dtype=torch.float64), dim=2)
    near, far = (((anchor * other).sum(1) / 0.05).exp() for other in (positive, negative))
    torch.testing.assert_close(
        equations.contrastive_loss(anchor, positive, negative), -(near / (near + far)).log().mean()
    )


def test_separation_rewards_each_head_for_ignoring_what_it_is_named_for():
    one, other = torch.eye(2).split(1)
    original = Embeddings(one, one)
    moved = Embeddings(one, other)
    recoloured = Embeddings(other, one)
    assert equations.separation_loss(original, moved, recoloured) < 1e-6
    assert equations.separation_loss(original, recoloured, moved) == pytest.approx(40)


def test_r1_of_a_linear_discriminator_is_its_squared_weights():
    pictures = torch.randn(2, 3, 4, 4, requires_grad=True)
    assert equations.r1_penalty((0.5 * pictures).sum((1, 2, 3)), pictures).item() == pytest.approx(48 * 0.25)
