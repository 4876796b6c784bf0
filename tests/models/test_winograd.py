import pytest
import torch
from torch.nn import functional as F

from posable.models.ops import winograd
from posable.models.ops.convolution import Convolution


@pytest.mark.parametrize("shape", [(1, 5, 8, 12), (2, 3, 7, 5), (1, 4, 1, 30)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_it_is_the_plain_convolution_at_any_size_and_in_bands(shape, has_bias, monkeypatch):
    monkeypatch.setattr(winograd, "_TILES_AT_ONCE", 3)
    torch.manual_seed(0)
    x, kernel, bias = torch.randn(shape), torch.randn(6, shape[1], 3, 3), torch.randn(6) if has_bias else None
    found = winograd.convolve(x, winograd.transform_kernel(kernel), bias)
    torch.testing.assert_close(found, F.conv2d(x, kernel, bias, padding=1), atol=1e-4, rtol=0)


def test_a_wide_layer_keeps_its_result_and_its_gradient_on_a_processor_that_gains(monkeypatch):
    monkeypatch.setattr(winograd, "_IS_WORTHWHILE", True)
    torch.manual_seed(0)
    x, kernel = torch.randn(1, 256, 32, 32), torch.randn(256, 256, 3, 3) / 48
    assert winograd.pays(x, kernel)
    for convolution in (Convolution(kernel, 1), Convolution(kernel, 1, is_transposed=True), Convolution(kernel, 0)):
        torch.testing.assert_close(convolution(x), convolution.plain(x, None), atol=1e-4, rtol=0)
    assert Convolution(kernel, 1)(x.requires_grad_()).requires_grad
