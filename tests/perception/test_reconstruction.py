import pytest
import torch

from posable.perception.reconstruction import reconstruction_loss


def test_the_loss_adds_weighted_pixel_and_feature_distances():
    pictures = torch.zeros(2, 3, 4, 4)
    along_x, along_y = torch.eye(2).view(2, 1, 2, 1, 1).expand(-1, 2, -1, 3, 3)
    output = (pictures, [along_x, along_x, along_x])
    # As unit vectors, the three layers lie at squared distances of 2, 0 and 4.
    target = (pictures + 0.5, [along_y, 7 * along_x, -along_x])
    assert reconstruction_loss(output, target).item() == pytest.approx(3 * 0.5 + 4 * 2 + 2 * 0 + 1 * 4)
    assert reconstruction_loss(output, target, 1.0, (2.0,)).item() == pytest.approx(0.5 + 2 * 2)
