import math

import pytest
import torch
from torch.nn import functional as F

from posable.models.encoder.layout import Descriptors, LayoutModes, describe_layout, regression, with_intercept
from posable.models.encoder.motion_modes import MotionModes, describe_parts
from posable.models.encoder.warm_start import ArticulatedEncoder, PoseFirstEncoder

WIDTHS = [8, 8, 8]


def correlation(a, b):
    return torch.corrcoef(torch.stack([a, b]))[0, 1].abs().item()


def explained_by(regressors, targets):
    known = with_intercept(regressors)
    return 1 - (targets - known @ regression(known, targets)).var(0) / targets.var(0)


def pose_codes(pictures, mirrored_layouts, traits=4):
    coordinates = LayoutModes(*(part.shape[1] for part in pictures[:3]), coordinates=2, traits=traits)
    coordinates.fit(pictures, mirrored_layouts, picture_count=len(pictures.layouts))
    return coordinates(pictures).codes


@pytest.mark.parametrize("reversed_axis", [0, 1])
def test_the_first_coordinate_is_the_one_that_a_mirror_reverses(reversed_axis):
    torch.manual_seed(0)
    layouts = F.pad(torch.randn(1000, 2) * torch.tensor([1.3, 1.0]), (0, 62))
    mirrored = layouts.clone()
    mirrored[:, reversed_axis] *= -1
    codes = pose_codes(Descriptors(layouts, torch.randn(1000, 3), torch.randn(1000, 4)), mirrored)
    assert correlation(codes[:, 0], layouts[:, reversed_axis]) > 0.9


def test_the_first_coordinate_follows_a_curve_that_no_projection_can_order():
    torch.manual_seed(0)
    angle = 1.6 * math.pi * torch.rand(1000)
    other = torch.randn(1000)
    colours = torch.randn(1000, 3)
    traits = torch.randn(1000, 4)
    factors = torch.stack([angle.cos(), angle.sin(), 0.08 * other, 0.12 * colours[:, 0], 0.12 * traits[:, 0]], dim=1)
    layouts = factors @ torch.linalg.qr(torch.randn(64, 5)).Q.T + 0.005 * torch.randn(1000, 64)
    codes = pose_codes(Descriptors(layouts, colours, traits), layouts[torch.randperm(1000)])
    assert explained_by(layouts, angle[:, None]) < 0.9
    assert correlation(torch.special.ndtr(codes[:, 0]), angle) > 0.99
    assert correlation(codes[:, 1], other) > 0.9  # and not a colour or a trait, which change the layout more
    torch.testing.assert_close(codes.T.cov(), torch.eye(2), atol=0.05, rtol=0)


@pytest.mark.parametrize("encoder", [PoseFirstEncoder, ArticulatedEncoder])
def test_only_an_articulated_pose_takes_a_limb_that_the_mean_features_show_too(encoder):
    torch.manual_seed(0)
    turn, limb = torch.randn(2, 1000)
    layouts = F.pad(torch.stack([turn, 0.5 * limb], dim=1), (0, 62)) + 0.02 * torch.randn(1000, 64)
    pictures = Descriptors(layouts, torch.randn(1000, 3), F.pad(limb[:, None], (0, 3)) + 0.01 * torch.randn(1000, 4))
    codes = pose_codes(pictures, layouts * F.pad(-torch.ones(1), (0, 63), value=1), encoder.traits)
    assert (correlation(codes[:, 1], limb) > 0.9) == (encoder is ArticulatedEncoder)


def test_the_motion_modes_follow_a_part_that_moves_and_not_one_that_comes_and_goes():
    torch.manual_seed(0)
    turn = 4 * torch.rand(800) - 2
    nod, glasses = torch.randn(2, 800)
    y, x = torch.meshgrid(torch.arange(16.0), torch.arange(16.0), indexing="ij")

    def spot(across, down):
        return (-((x - across) ** 2 + (y - down) ** 2) / 4).exp()

    features = 0.01 * torch.randn(800, 3, 16, 16)
    features[:, 0] += 1
    features[:, 1] += spot(8 + turn[:, None, None], 10 + 0.3 * nod[:, None, None])
    features[:, 2] += 0.5 * glasses[:, None, None] * spot(8, 4)  # which changes the features more than the nod does
    layouts = F.pad(turn[:, None], (0, 63)) + 0.02 * torch.randn(800, 64)
    pictures = Descriptors(layouts, torch.empty(0), torch.empty(0), describe_parts(features))
    modes = MotionModes(64, channels=3, coordinates=2)
    modes.fit(pictures, -layouts, picture_count=800)
    codes = modes(pictures).codes
    assert correlation(torch.special.ndtr(codes[:, 0]), turn) > 0.95
    assert correlation(codes[:, 1], nod) > 0.95
    modes.calibrate(pictures, picture_count=800)
    torch.testing.assert_close(modes(pictures).codes, codes, atol=0.01, rtol=0)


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
    descriptions = PoseFirstEncoder(WIDTHS, 8, 6).describe(pictures, features)
    if encoder is None:
        encoder = PoseFirstEncoder(WIDTHS, 8, 6)
        encoder.choose_pose(descriptions, describe_layout([layer.flip(3) for layer in features]), count)
        encoder.choose_components(descriptions, count)
    encoder.whiten(descriptions, count)
    return encoder(pictures, features, torch.randn(len(pictures), 14))[0].detach(), encoder


def test_the_turn_goes_to_geometry_and_the_subject_to_appearance():
    pictures, features, turn, tint = turning_subjects(600, 600)
    z, encoder = fitted_codes(pictures, features, 600)
    assert correlation(torch.special.ndtr(z[:, 0]), turn) > 0.98
    assert explained_by(z[:, 8:], torch.stack([turn, turn.square()], dim=1)).max() < 0.05
    assert explained_by(z[:, 8:], tint).min() > 0.85
    again, _ = fitted_codes(pictures, features, 600, encoder)  # as --from does
    torch.testing.assert_close(again[:, 0], z[:, 0], atol=0.02, rtol=0)


@pytest.mark.parametrize("count", [1, 2, 12])
def test_a_small_set_keeps_its_subjects_in_appearance(count):
    pictures, features, _, tint = turning_subjects(count, 16 * count)
    z, _ = fitted_codes(pictures, features, count)
    assert z.abs().max() < 6
    if count > 1:
        assert explained_by(z[:, 8:], tint).min() > 0.9
