"""MobileStyleGAN's banded path gives the values and the gradients of its plain one."""

from unittest import mock

import pytest
import torch
from foreign import checkpoint, load_quietly, trained_mobilestylegan
from hypothesis import given, settings
from hypothesis import strategies as st

from posable.core.reference import reference_operations
from posable.models.generators.stylegan import mobile
from posable.models.ops.haar import inverse_haar, scaled_inverse_haar


def test_the_inverse_haar_transform_puts_each_band_in_its_place():
    low_bands = [1.0, 100.0]
    high_bands = [2.0, 4.0, 8.0, 0.0, 0.0, 0.0]
    cells = inverse_haar(torch.tensor(low_bands + high_bands).view(1, 8, 1, 1))
    assert cells[0].tolist() == [[[7.5, -4.5], [-2.5, 1.5]], [[50, 50], [50, 50]]]


@pytest.fixture(scope="module")
def generator():
    return load_quietly(checkpoint("mobilestylegan")).generator


@settings(max_examples=12)
@given(st.sampled_from([3, 4, 7, 32]), st.integers(1, 2), st.sampled_from(["latent", "weights", "both"]))
def test_bands_give_the_plain_pictures_and_gradients(generator, band_rows, count, trained):
    random = torch.Generator().manual_seed(band_rows)
    latent = torch.randn(count, generator.latent_dim, generator=random)
    weights = generator.requires_grad_(False).tunable_parameters()
    inputs = {"latent": [latent], "weights": weights, "both": [latent, *weights]}[trained]
    inputs = [each.requires_grad_() for each in inputs]
    with reference_operations():
        plain = generator.synthesize(latent)
    with mock.patch.multiple(mobile, band_height=lambda *_: band_rows, LEAST_BANDED=0, LEAST_CHECKPOINTED=0):
        banded = generator.synthesize(latent)
    torch.testing.assert_close(banded, plain, atol=1e-4, rtol=1e-4)
    probe = torch.randn(plain.shape, generator=random)
    for ours, right in zip(*(torch.autograd.grad(y, inputs, probe) for y in (banded, plain)), strict=True):
        assert (ours - right).norm() < 1e-3 * right.norm()


def test_the_trained_model_stays_above_40_decibels_in_bfloat16():
    model = trained_mobilestylegan()
    exact = model.generate(model.z_for([0]), 1)
    with mock.patch.object(model.generator, "compute_dtype", torch.bfloat16):
        error = (model.generate(model.z_for([0]), 1) - exact).square().mean()
    assert 40 < 10 * torch.log10(4 / error) < torch.inf


def test_the_convolution_that_stands_in_for_the_haar_transform_has_its_response():
    torch.manual_seed(0)
    x, scale = torch.randn(1, 8, 3, 5), torch.randn(1, 8)
    found = scaled_inverse_haar(scale, torch.bfloat16)(x.bfloat16())
    torch.testing.assert_close(found.float(), inverse_haar(x, scale), atol=0.03, rtol=0)
