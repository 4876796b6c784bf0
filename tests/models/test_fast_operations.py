"""Each fast operation against its plain twin, in values and in gradients."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from posable.models.layers import ModulatedConv
from posable.models.warp import warp, warp_by_rows, warp_plain


def assert_twins(fast, plain, inputs):
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)
    probe = torch.randn_like(plain)
    torch.testing.assert_close(
        torch.autograd.grad(fast, inputs, probe), torch.autograd.grad(plain, inputs, probe), atol=1e-3, rtol=1e-3
    )


@given(st.sampled_from(["bilinear", "bicubic"]), st.sampled_from([4, 8]), st.floats(0.01, 2), st.integers(0, 99))
def test_warp_by_rows(interpolation, size, reach, seed):
    torch.manual_seed(seed)
    x = torch.randn(2, 3, size, size, requires_grad=True)
    flow = (reach * torch.randn(2, 2, size, size)).requires_grad_()
    assert_twins(warp_by_rows(x, flow, interpolation), warp_plain(x, flow, interpolation), [x, flow])


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_zero_flow_is_the_identity_and_the_first_channel_is_x(interpolation):
    x, flow = torch.randn(1, 2, 8, 8), torch.zeros(1, 2, 8, 8)
    torch.testing.assert_close(warp(x, flow, interpolation), x)
    flow[:, 0] = 2 / 8
    torch.testing.assert_close(warp(x, flow, interpolation)[..., :-1], x[..., 1:])


def modulate_weights(layer, x, row):
    """The textbook form: one kernel per picture."""
    outputs = []
    for picture, style in zip(x.split(1), layer.style(row), strict=True):
        kernel = layer.weight * layer.scale * style[:, None, None]
        if layer.demodulate:
            kernel = kernel / (kernel.square().sum((1, 2, 3), keepdim=True) + 1e-8).sqrt()
        if layer.doubling == "transposed":
            outputs.append(F.conv_transpose2d(picture, kernel.transpose(0, 1), layer.bias, 2, 1, 1))
        else:
            source = F.interpolate(picture, scale_factor=2) if layer.doubling else picture
            outputs.append(F.conv2d(source, kernel, layer.bias, padding=1))
    return layer.gain * torch.cat(outputs)


@pytest.mark.parametrize("doubling", [None, "transposed", "nearest"])
@pytest.mark.parametrize("demodulate", [True, False])
def test_modulating_activations(doubling, demodulate):
    torch.manual_seed(0)
    layer = ModulatedConv(4, 5, 6, doubling=doubling, demodulate=demodulate, gain=1.3)
    torch.nn.init.normal_(layer.bias)
    x, row = torch.randn(3, 4, 6, 6, requires_grad=True), torch.randn(3, 6, requires_grad=True)
    assert_twins(layer(x, row), modulate_weights(layer, x, row), [x, row, layer.weight, layer.bias])


def test_a_frozen_layer_notices_new_weights():
    torch.manual_seed(0)
    layer, x, row = (
        ModulatedConv(4, 5, 6, doubling="nearest").requires_grad_(False),
        torch.randn(1, 4, 6, 6),
        torch.randn(1, 6),
    )
    optimizer = torch.optim.Adam([layer.weight], lr=0.5, fused=True)

    def train():
        layer.requires_grad_(True)(x, row).sum().backward()
        optimizer.step()
        layer.requires_grad_(False)

    for change in (
        lambda: torch._foreach_lerp_([layer.weight], [torch.randn_like(layer.weight)], 0.5),
        lambda: layer.load_state_dict({"weight": torch.randn_like(layer.weight)}, strict=False),
        train,
    ):
        with torch.inference_mode():
            layer(x, row)
        change()
        torch.testing.assert_close(layer(x, row), modulate_weights(layer, x, row), atol=1e-4, rtol=1e-4)
