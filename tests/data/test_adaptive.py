import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from posable.data.adaptive import MAX_PROBABILITY, AdaptiveAugment, sample_params
from posable.training.objective import seeded


def test_without_probability_nothing_changes():
    pictures = torch.randn(4, 3, 8, 8)
    torch.testing.assert_close(sample_params(4, torch.tensor(0), seeded(0)).apply(pictures), pictures)


@given(st.integers(0, 99), st.sampled_from([(8, 8), (11, 11), (12, 6)]))
def test_gathering_equals_grid_sample(seed, shape):
    pictures = torch.randn(5, 3, *shape, generator=seeded(seed))
    changes = sample_params(5, torch.tensor(1), seeded(seed))
    lengths = torch.tensor(shape[::-1])[:, None]
    linear, shift = changes.geometry.split(2, dim=2)
    matrix = torch.cat([linear * lengths.T / lengths, 2 * (shift * lengths).round() / lengths], dim=2)
    grid = F.affine_grid(matrix, list(pictures.shape), align_corners=False)
    moved = F.grid_sample(pictures, grid, padding_mode="reflection", align_corners=False)
    plain = torch.einsum("nij,njhw->nihw", changes.colour[..., :3], moved) + changes.colour[..., 3, None, None]
    torch.testing.assert_close(changes.apply(pictures), plain, atol=1e-3, rtol=1e-4)


def test_it_has_the_second_derivatives_that_r1_needs():
    pictures = torch.randn(2, 3, 4, 4, dtype=torch.double, requires_grad=True)
    changes = sample_params(2, torch.tensor(1), seeded(0))
    assert torch.autograd.gradgradcheck(lambda x: changes.apply(x).tanh(), pictures)


@pytest.mark.parametrize(
    "leak",
    [lambda x: x.rot90(1, (2, 3)), lambda x: x.roll(1, 1), lambda x: x - 2 * x.mean(1, True)],
    ids=["turn", "hue", "negative"],
)
def test_a_generator_that_learned_a_change_is_still_told_apart(leak):
    """Augmentation must leave a wrong distribution detectable, or it would leak into the generator's samples."""
    picture = torch.zeros(1, 3, 8, 8)
    picture[:, 0, :2, :4] = 1

    def gap(probability):
        real, fake = (
            sample_params(20_000, torch.tensor(probability), seeded(seed)).apply(x.expand(20_000, -1, -1, -1))
            for seed, x in enumerate([picture, leak(picture)])
        )
        return ((real.mean(0) - fake.mean(0)).abs() / ((real.var(0) + fake.var(0)) / 20_000).sqrt()).max()

    assert gap(MAX_PROBABILITY) > 4.5 > gap(1.0)


def test_most_pictures_stay_unmirrored():
    mirrored = sample_params(4000, torch.tensor(MAX_PROBABILITY), seeded(0)).geometry[..., :2].det() < 0
    assert mirrored.float().mean() == pytest.approx(MAX_PROBABILITY / 2, abs=0.03)


def test_the_probability_follows_overfitting_and_is_bounded():
    adaptive = AdaptiveAugment(pictures_to_adapt=100)
    seen = []
    for sign in (0.9, 0.9, 0.9, 0.1, 0.1, 0.1):
        adaptive.adapt(torch.tensor(sign), 30)
        seen.append(adaptive.probability.item())
    assert seen == pytest.approx([0.3, 0.6, MAX_PROBABILITY, 0.4, 0.1, 0], abs=1e-6)
