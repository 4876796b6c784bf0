import pytest
import torch

from posable.data import augment


def copies(count=16):
    across, down = torch.meshgrid(torch.linspace(-0.6, 0.6, 32), torch.linspace(-0.6, 0.6, 32), indexing="xy")
    return torch.stack([across, down, across * down]).expand(count, -1, -1, -1)


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("change", [augment.random_perspective, augment.erase_or_jitter])
def test_each_picture_gets_its_own_seeded_change(change):
    changed = change(copies(), seeded())
    assert torch.equal(changed, change(copies(), seeded()))
    assert changed.abs().max() <= 1
    assert len(torch.cat([changed, copies(1)]).flatten(1).unique(dim=0)) == 17


def test_perspective_moves_pixels_by_up_to_about_a_tenth():
    # The first two channels hold each pixel's position.
    shift = (augment.random_perspective(copies(), seeded()) - copies())[:, :2].abs() / 1.2
    assert shift.amax((1, 2, 3)).min() > 0.04
    assert shift.max() < 0.2


def test_the_hole_takes_three_to_five_tenths_of_each_side():
    hole = augment.erase(copies(), seeded())[:, 0] == -1
    for side in (hole.any(1).sum(1), hole.any(2).sum(1)):
        assert side.min() >= 9
        assert side.max() <= 17


def test_colour_jitter_keeps_grey_grey():
    changed = augment.jitter_colour(torch.zeros(8, 3, 4, 4), seeded())
    assert changed.std(dim=1).max() < 1e-6
    assert 0.05 < changed.abs().max() <= 0.2
