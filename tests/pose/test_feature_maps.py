"""A band of a generator's features gives the patches and the gradients that the whole map does."""

import pytest
import torch
from foreign import checkpoint, load_quietly

from posable.pose.feature_maps import FeatureBand, patches_at


@pytest.mark.parametrize("case", ["mobilestylegan", "nvidia-sg3-r"])
def test_a_band_holds_the_patches_around_its_points(case):
    generator = load_quietly(checkpoint(case)).generator
    random = torch.Generator().manual_seed(0)
    latent = generator.sample_latents(1, random).requires_grad_()
    for size, height in ((16, 0.5), (32, -0.1), (64, 0.0), (64, 0.4), (64, 0.93), (64, 1.2)):
        points = torch.rand(2, 2, generator=random) * torch.tensor([1, 0.1]) + torch.tensor([0, height])
        band = FeatureBand.around(generator, latent, size, points, radius=2)
        ours, right = band.patches(points, 2), patches_at(generator.features(latent, size), points, 2)
        assert band.rows.shape[2] < band.side
        assert (ours - right).norm() < 1e-3 * right.norm()
        ours, right = (torch.autograd.grad(patches.square().sum(), latent)[0] for patches in (ours, right))
        assert (ours - right).norm() < 1e-3 * right.norm()
