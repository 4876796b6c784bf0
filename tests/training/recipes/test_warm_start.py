import math

import pytest
import torch
from torch.nn import functional as F

from posable.training.recipes.quick.layout import PoseCoordinates, describe_layout, regression, with_intercept
from posable.training.recipes.quick.warm_start import WarmStartEncoder

WIDTHS = [8, 8, 8]


def correlation(a, b):
    return torch.corrcoef(torch.stack([a, b]))[0, 1].abs().item()


def explained_by(regressors, targets):
    known = with_intercept(regressors)
    return 1 - (targets - known @ regression(known, targets)).var(0) / targets.var(0)


def pose_codes(layouts, colours, mirrored_layouts):
    coordinates = PoseCoordinates(layouts.shape[1], colours.shape[1], coordinates=2)
    coordinates.fit(layouts, colours, mirrored_layouts, picture_count=len(layouts))
    return coordinates(layouts, colours).codes


@pytest.mark.parametrize("reversed_axis", [0, 1])
def test_the_first_coordinate_is_the_one_that_a_mirror_reverses(reversed_axis):
    torch.manual_seed(0)
    layouts = F.pad(torch.randn(1000, 2) * torch.tensor([1.3, 1.0]), (0, 62))
    mirrored = layouts.clone()
    mirrored[:, reversed_axis] *= -1
    codes = pose_codes(layouts, torch.randn(1000, 3), mirrored)
    assert correlation(codes[:, 0], layouts[:, reversed_axis]) > 0.9


def test_the_first_coordinate_follows_a_curve_that_no_projection_can_order():
    torch.manual_seed(0)
    angle = 1.6 * math.pi * torch.rand(1000)
    other = torch.randn(1000)
    colours = torch.cat([torch.randn(1000, 3), torch.randn(1000, 4)], dim=1)
    factors = torch.stack([angle.cos(), angle.sin(), 0.08 * other, 0.12 * colours[:, 0], 0.12 * colours[:, 3]], dim=1)
    layouts = factors @ torch.linalg.qr(torch.randn(64, 5)).Q.T + 0.005 * torch.randn(1000, 64)
    codes = pose_codes(layouts, colours, layouts[torch.randperm(1000)])
    assert explained_by(layouts, angle[:, None]) < 0.9
    assert correlation(torch.special.ndtr(codes[:, 0]), angle) > 0.99
    assert correlation(codes[:, 1], other) > 0.9  # and not a colour, which changes the layout more
    torch.testing.assert_close(codes.T.cov(), torch.eye(2), atol=0.05, rtol=0)


def turning_subjects(count, samples):
    """Return pictures and features whose layout and means both depend on a turn, the turns, and the subjects' tints."""
    torch.manual_seed(0)
    chosen = torch.arange(samples) % count
    turn = (2 * torch.rand(count) - 1)[chosen]
    tint = torch.randn(count, 3)[chosen]
    features = []
    for size in (16, 8, 4):
        bump = (-((torch.linspace(-1, 1, size) - turn[:, None]) ** 2) / 0.3).exp()[:, None, None]
        means = tint @ torch.randn(3, 8) + 3 * turn[:, None].square() * torch.randn(8)
        noise = 0.02 * torch.randn(count, 8, size, size)[chosen]
        features.append(means[:, :, None, None] + bump * torch.randn(1, 8, size, 1) + noise)
    return F.interpolate(0.2 * tint[:, :, None, None], 24), features, turn, tint


def fitted_codes(pictures, features, count, encoder=None):
    encoder = encoder or WarmStartEncoder(WIDTHS, 4, 6)
    descriptions = encoder.describe(pictures, features)
    if not encoder.is_fitted:
        encoder.fit(descriptions, describe_layout([layer.flip(3) for layer in features]), count)
    encoder.calibrate(descriptions, count)
    return encoder(pictures, features, torch.randn(len(pictures), 10))[0].detach(), encoder


@pytest.mark.parametrize("count", [1, 5, 600])
def test_appearance_codes_are_standard_normal_for_any_number_of_pictures(count):
    pictures, features, _, _ = turning_subjects(count, 1200)
    z, encoder = fitted_codes(pictures, features, count)
    torch.testing.assert_close(z[:, 4:].T.cov(), torch.eye(6), atol=0.12, rtol=0)
    before = encoder.projection.clone()
    fitted_codes(pictures, features, count, encoder)
    torch.testing.assert_close(encoder.projection, before, atol=1e-2, rtol=1e-2)


def test_the_codes_are_rotated_to_mean_what_a_trained_generators_mean():
    pictures, features, _, _ = turning_subjects(600, 600)
    codes, encoder = fitted_codes(pictures, features, 600)
    z = codes @ torch.block_diag(torch.eye(4).roll(1, 0), torch.linalg.qr(torch.randn(6, 6)).Q)
    encoder.align(codes, z)
    aligned, _ = fitted_codes(pictures, features, 600, encoder)
    assert min(map(correlation, aligned.T, z.T)) > 0.85
    torch.testing.assert_close(encoder.learned_axes, torch.eye(4).roll(1, 0)[2:], atol=1e-3, rtol=0)


def test_the_turn_goes_to_geometry_and_the_subject_to_appearance():
    pictures, features, turn, tint = turning_subjects(600, 600)
    z, encoder = fitted_codes(pictures, features, 600)
    assert correlation(torch.special.ndtr(z[:, 0]), turn) > 0.98
    assert explained_by(z[:, 4:], torch.stack([turn, turn.square()], dim=1)).max() < 0.05
    assert explained_by(z[:, 4:], tint).min() > 0.85
    again, _ = fitted_codes(pictures, features, 600, encoder)  # as --from does
    torch.testing.assert_close(again[:, 0], z[:, 0], atol=0.02, rtol=0)


@pytest.mark.parametrize("count", [1, 2, 12])
def test_a_small_set_keeps_its_subjects_in_appearance(count):
    pictures, features, _, tint = turning_subjects(count, 16 * count)
    z, _ = fitted_codes(pictures, features, count)
    assert z.abs().max() < 6
    if count > 1:
        assert explained_by(z[:, 4:], tint).min() > 0.9
