import pytest
import torch
from support import tiny_model
from torch.nn import functional as F

from posable.models.discriminators.lcgan import Discriminator
from posable.models.encoder.warm_start import WarmStartEncoder
from posable.models.generators.lcgan.generator import LCGAN
from posable.models.generators.lcgan.mapping import LinearMapping
from posable.training.presets import PRESETS


def test_the_basis_is_gram_schmidt():
    torch.manual_seed(0)
    mapping, columns = LinearMapping([6, 6], lr_multiplier=1), []
    for vector in mapping.vectors.T:
        columns.append(F.normalize(vector - sum(column * (column @ vector) for column in columns), dim=0))
    torch.testing.assert_close(mapping.basis(), torch.stack(columns, dim=1), atol=1e-4, rtol=0)


def test_the_mapping_is_affine_and_a_zero_length_switches_an_axis_off():
    torch.manual_seed(0)
    mapping, z = LinearMapping([4, 8, 8, 8], lr_multiplier=0.01).requires_grad_(False), torch.randn(5, 4)
    mapping.lengths[2] = 0
    spread = mapping.latent_stats()
    torch.testing.assert_close(mapping(z), spread.mean + z @ spread.axes)
    assert spread.axes.any(dim=1).tolist() == [True, True, False, True]


def test_geometry_acts_through_the_flow_fields_alone():
    model = tiny_model("paper")
    z = model.z_for([0, 0])
    z[1, : model.geometry_dim] += 2
    assert not torch.allclose(*model.generate(z), atol=1e-3)
    still = LCGAN(model.generator.config.model_copy(update={"max_flow": 0.0}))
    assert torch.allclose(*still.synthesize(still.map(z)), atol=1e-5)


def test_a_fresh_level_only_enlarges_the_picture():
    model = tiny_model("compact", levels=6)
    latent = model.map(model.z_for([0]))
    enlarged = F.interpolate(list(model.generator.run(latent))[-2].picture, scale_factor=2, mode="bilinear")
    torch.testing.assert_close(model.synthesize(latent), enlarged)


@pytest.mark.parametrize(("resolution", "blocks", "last_width"), [(256, 6, 128), (512, 7, 64), (1024, 8, 32)])
def test_the_paper_presets_have_the_papers_sizes(resolution, blocks, last_width):
    preset = PRESETS[f"paper-{resolution}"]
    config = preset.generator(preset.resolution)
    with torch.device("meta"):
        generator, discriminator = LCGAN(config), Discriminator(config.widths, preset.recipe.embedding_width)
    assert (generator.resolution, generator.z_dim, generator.geometry_dim) == (resolution, 128, 64)
    assert len(generator.geometry.layers) == len(generator.appearance.layers) == 12
    assert sum(slot.kind == "geometry" for slot in generator.slots) == len(discriminator.blocks) == blocks
    assert config.widths[-1] == last_width
    if resolution == 256:
        millions = [sum(p.numel() for p in net.parameters()) / 1e6 for net in (generator, discriminator)]
        assert [round(count) for count in millions] == [28, 65]


@pytest.mark.parametrize("count", [1, 5, 600])
def test_appearance_codes_are_standard_normal_for_any_number_of_pictures(count):
    torch.manual_seed(0)
    coder = WarmStartEncoder([8, 8, 8], geometry_dim=4, appearance_dim=16)
    descriptions = 3 + torch.randn(count, sum(coder.groups)) * torch.rand(sum(coder.groups))
    coder.choose_components(descriptions)
    coder.whiten(descriptions)
    codes = (descriptions - coder.centre) @ coder.projection
    covariance = codes.T.cov(correction=0) + coder.unused.T @ coder.unused
    torch.testing.assert_close(covariance, torch.eye(16), atol=1e-2, rtol=0)
    before = coder.projection.clone()
    coder.whiten(descriptions)
    torch.testing.assert_close(coder.projection, before, atol=1e-2, rtol=1e-2)
