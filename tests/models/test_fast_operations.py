"""Each fast operation against its plain twin, in values and in gradients."""

import copy
from unittest import mock

import pytest
import torch
from foreign import checkpoint, expected, load_quietly
from hypothesis import given
from hypothesis import strategies as st
from support import tiny_model
from torch.nn import functional as F

from posable.core.grid import antialiased
from posable.core.onednn import linear
from posable.core.warp import warp, warp_by_rows, warp_plain
from posable.models.generators.stylegan import filtered_activation
from posable.models.generators.stylegan.config import AliasFreeConfig, MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.filtered_activation import FilteredActivation
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.models.layers import ModulatedConv
from posable.models.ops import bands
from posable.models.ops.channels import scale_channels, scale_channels_plain
from posable.models.ops.convolution import Convolution
from posable.models.ops.filters import blur, box_blur, double, fir_plain, rounded_keeping_sums

BF16 = torch.bfloat16


def assert_twins(fast, plain, inputs):
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)
    probe = torch.randn_like(plain)
    torch.testing.assert_close(
        torch.autograd.grad(fast, inputs, probe), torch.autograd.grad(plain, inputs, probe), atol=1e-3, rtol=1e-3
    )


@given(st.sampled_from(["bilinear", "bicubic"]), st.sampled_from([4, 8]), st.floats(0.01, 2), st.integers(0, 99))
def test_warp_by_rows(interpolation, size, reach, seed):
    torch.manual_seed(seed)
    x = torch.randn(2, 3, 6, size, requires_grad=True)
    flow = (reach * torch.randn(2, 2, 6, size)).requires_grad_()
    assert_twins(warp_by_rows(x, flow, interpolation), warp_plain(x, flow, interpolation), [x, flow])


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_zero_flow_is_the_identity_and_the_first_channel_is_x(interpolation):
    x = torch.randn(1, 2, 8, 8)
    flow = torch.zeros(1, 2, 8, 8)
    torch.testing.assert_close(warp(x, flow, interpolation), x)
    flow[:, 0] = 2 / 8
    torch.testing.assert_close(warp(x, flow, interpolation)[..., :-1], x[..., 1:])


def test_a_flow_that_is_not_a_number_shows_where_it_is():
    flow = torch.zeros(1, 2, 4, 4)
    flow[0, 0, 1, 2] = torch.nan
    flow[0, 1, 3, 3] = torch.inf
    assert torch.equal(warp(torch.ones(1, 1, 4, 4), flow, "bilinear").isnan(), flow[:, :1].isnan())


@pytest.mark.parametrize("channels", [3, 64])
def test_scale_channels(channels):
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((2, channels, 3, 5), (2, channels), (channels,))]
    assert_twins(scale_channels(*inputs), scale_channels_plain(*inputs), inputs)


@pytest.mark.parametrize(
    ("side", "settings"),
    [(3, (1,)), (3, (2,)), (1, (0,)), (4, (1, 2, True)), (3, (1, 2, True, 1)), (3, (0, 2, True))],
)
def test_a_packed_convolution_and_its_second_derivative_at_any_size(side, settings):
    torch.manual_seed(0)
    convolution = Convolution(torch.randn(48, 40, side, side) / 20, *settings)
    inputs, outputs = (48, 40) if convolution.is_transposed else (40, 48)
    bias = torch.randn(outputs)
    for count, height in ((1, 2), (3, 4), (1, 60)):
        x = torch.randn(count, inputs, height, 3, requires_grad=True)
        twins = convolution(x, bias), convolution.plain(x, bias)
        torch.testing.assert_close(*twins)
        assert torch.equal(convolution(x.detach(), bias), twins[0])
        assert_twins(*(torch.autograd.grad(y.square().sum(), x, create_graph=True)[0] for y in twins), [x])


@pytest.mark.parametrize("shape", [(5, 7), (2, 3, 7), (0, 7)])
def test_linear(shape):
    x, weight, bias = (torch.randn(each) for each in (shape, (7, 4), (4,)))
    torch.testing.assert_close(linear(x, weight.T, bias), F.linear(x, weight.T, bias))
    assert_twins(linear(x.requires_grad_(), weight.T), F.linear(x, weight.T), [x])


def test_a_frozen_layer_that_has_run_can_be_copied_and_trained():
    layer = ModulatedConv(16, 16, 6).requires_grad_(False)
    x = torch.randn(1, 16, 4, 4)
    row = torch.randn(1, 6)
    before = layer(x, row)
    copied = copy.deepcopy(layer)
    assert torch.equal(copied(x, row), before)
    copied.bias.requires_grad_()
    assert_twins(copied(x, row), modulate_weights(copied, x, row), [copied.bias])


def modulate_weights(layer, x, row):
    """The textbook form: one kernel per picture."""
    outputs = []
    for picture, style in zip(x.split(1), layer.style(row), strict=True):
        kernel = layer.weight * layer.scale * style[:, None, None]
        if layer.demodulate:
            kernel = kernel / (kernel.square().sum((1, 2, 3), keepdim=True) + 1e-8).sqrt()
        if layer.upsampling == "transposed":
            outputs.append(F.conv_transpose2d(picture, kernel.transpose(0, 1), layer.bias, 2, 1, 1))
        else:
            source = F.interpolate(picture, scale_factor=2) if layer.upsampling else picture
            outputs.append(F.conv2d(source, kernel, layer.bias, padding=1))
    return layer.gain * torch.cat(outputs)


@pytest.mark.parametrize("doubling", [None, "transposed", "nearest"])
@pytest.mark.parametrize("demodulate", [True, False])
@pytest.mark.parametrize("count", [1, 3])
def test_modulating_activations_or_shared_weights(doubling, demodulate, count):
    torch.manual_seed(0)
    layer = ModulatedConv(4, 5, 6, upsampling=doubling, demodulate=demodulate, gain=1.3)
    torch.nn.init.normal_(layer.bias)
    x = torch.randn(count, 4, 10, 10, requires_grad=True)
    row = torch.randn(count, 6, requires_grad=True)
    assert_twins(layer(x, row), modulate_weights(layer, x, row), [x, row, layer.weight, layer.bias])


def test_a_frozen_layer_notices_new_weights():
    torch.manual_seed(0)
    layer = ModulatedConv(4, 5, 6, upsampling="nearest").requires_grad_(False)
    x = torch.randn(1, 4, 6, 6)
    row = torch.randn(1, 6)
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


TAPS = st.lists(st.floats(0.1, 1), min_size=2, max_size=8).map(lambda taps: tuple(tap / sum(taps) for tap in taps))


@given(TAPS, st.integers(-1, 3), st.integers(-1, 3))
def test_blur_and_its_second_derivative(taps, before, after):
    torch.manual_seed(0)
    x = torch.randn(2, 3, 10, 12, requires_grad=True)
    bias = torch.randn(3, requires_grad=True)
    twins = (
        blur(x, taps, before, after, bias),
        fir_plain(x, torch.tensor(taps), (before, after) * 2) + bias[:, None, None],
    )
    slopes = [torch.autograd.grad(y.square().sum(), x, create_graph=True)[0] for y in twins]
    torch.testing.assert_close(*twins)
    assert_twins(*slopes, [x, bias])


def test_box_blur():
    x = torch.randn(2, 3, 5, 6, requires_grad=True)
    assert_twins(box_blur(x), F.avg_pool2d(x, 3, stride=1, padding=1), [x])


@given(TAPS)
def test_double(taps):
    x = torch.randn(2, 3, 4, 5, requires_grad=True)
    count = len(taps)
    assert_twins(double(x, taps), 4 * fir_plain(x, torch.tensor(taps), ((count + 1) // 2, count // 2 - 1) * 2, 2), [x])


@given(st.sampled_from([1, 2, 4]), st.sampled_from([1, 2]), st.integers(-9, 14), st.integers(3, 50), st.booleans())
def test_the_filtered_activation_by_tiles(up, down, pad_before, size, radial):
    torch.manual_seed(0)
    taps = {"up_taps": 6 * up, "down_taps": 3 * down + 1}
    config = AliasFreeConfig(
        channels=3, kernel=1, size=size, up=up, down=down, radial=radial, pad_before=pad_before, clamp=1.5, **taps
    )
    shape = size, size // 2 + 1
    input_shape = tuple(side * down // up + 10 for side in shape)
    activation = FilteredActivation(input_shape, shape, config.model_copy(update={"pad_left": pad_before + 1}))
    for stored in activation.buffers():
        stored.normal_(std=0.3)
    x = torch.randn(2, 3, *input_shape, requires_grad=True)
    for most_held in (filtered_activation.MOST_HELD, 1000):
        with mock.patch.object(filtered_activation, "MOST_HELD", most_held):
            assert_twins(activation.by_tiles(x), activation.plain(x), [x])
            assert_twins(activation.by_channels(x), activation.plain(x), [x])


@pytest.mark.parametrize("device", ["cpu", "meta"])  # the second takes a GPU's path
def test_a_large_filtered_activation_keeps_nothing_upsampled_for_its_gradient(device, monkeypatch):
    monkeypatch.setattr(filtered_activation, "MOST_HELD", 100_000)
    config = AliasFreeConfig(channels=16, kernel=1, size=100, up=4, down=2, up_taps=24, down_taps=12, pad_before=0)
    activation = FilteredActivation((56, 56), (100, 100), config).to(device)
    x = torch.ones(1, 16, 56, 56, device=device, requires_grad=True)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: kept.append(each.numel()) or each, lambda each: each):
        activation(x)
    assert 0 < sum(kept) < 1.5 * x.numel()  # the upsampled map is 14 times as large


@given(st.sampled_from(["bilinear", "bicubic"]), st.integers(2, 40), st.integers(2, 40))
def test_antialiasing_by_matrices(mode, height, width):
    x = torch.randn(2, 3, 20, 13, generator=torch.Generator().manual_seed(0), requires_grad=True)
    plain = torch.nn.functional.interpolate(x, (height, width), mode=mode, antialias=True)
    assert_twins(antialiased(x, (height, width), mode), plain, [x])


@given(TAPS, st.sampled_from([1, 3, 5]), st.sampled_from(["skip", "resnet"]), st.integers(50, 1500))
def test_one_picture_in_bands_with_scaled_weights_equals_a_batch(taps, kernel, architecture, band_values):
    torch.manual_seed(0)
    mapping = MappingConfig(z_dim=4, widths=(4,))
    config = StyleGAN2Config(
        mapping=mapping, widths=(3,) * 4, constant=(5, 3), kernel=kernel, architecture=architecture, feature_taps=taps
    )
    generator = StyleGAN2(config).requires_grad_(False)
    for weight in generator.parameters():
        weight += 0.3
    latent = torch.randn(2, generator.latent_dim)
    with mock.patch.object(bands, "BAND_VALUES", band_values):
        banded = generator.synthesize(latent[:1])
    torch.testing.assert_close(banded, generator.synthesize(latent)[:1], atol=1e-4, rtol=1e-4)


@given(st.integers(50, 4000))
def test_the_papers_lcgan_in_bands_equals_a_batch(band_values):
    generator = tiny_model("paper").generator
    for weight in generator.parameters():
        weight += 0.3
    latent = torch.randn(2, generator.latent_dim)
    with mock.patch.object(bands, "BAND_VALUES", band_values):
        banded = generator.synthesize(latent[:1])
    torch.testing.assert_close(banded, generator.synthesize(latent)[:1], atol=1e-4, rtol=1e-4)


def test_rounded_filters_keep_their_gain():
    taps = torch.rand(50, 12, generator=torch.Generator().manual_seed(0)) ** 4
    kept, plain = ((t.float() - taps).sum(1).abs().mean() for t in (rounded_keeping_sums(taps, BF16), taps.to(BF16)))
    assert kept < plain / 10


@pytest.mark.parametrize("case", ["nvidia-sg2-ada-grey", "nvidia-sg2-resnet", "uclt", "nvidia-sg3-r", "lcgan"])
def test_bfloat16_stays_above_40_decibels(case):
    model = load_quietly(checkpoint(case))
    right = expected(case)
    exact = model.generate(right["z"], 1, right["label"])
    model.generator.compute_dtype = BF16
    error = (model.generate(right["z"], 1, right["label"]) - exact).square().mean()
    assert 40 < 10 * torch.log10(4 / error) < torch.inf
