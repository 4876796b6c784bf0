import pytest
import torch
from support import tiny_model
from torch.nn import functional as F

from posable.core.stored_names import stored_state
from posable.models.discriminators.lcgan import Discriminator
from posable.models.generators.lcgan.generator import LCGAN
from posable.models.generators.lcgan.mapping import LinearMapping


def test_the_basis_is_gram_schmidt():
    torch.manual_seed(0)
    mapping = LinearMapping([6, 6], lr_multiplier=1)
    columns = []
    for vector in mapping.vectors.T:
        columns.append(F.normalize(vector - sum(column * (column @ vector) for column in columns), dim=0))
    torch.testing.assert_close(mapping.basis(), torch.stack(columns, dim=1), atol=1e-4, rtol=0)


def test_the_mapping_is_affine_and_a_zero_length_switches_an_axis_off():
    torch.manual_seed(0)
    mapping = LinearMapping([4, 8, 8, 8], lr_multiplier=0.01).requires_grad_(False)
    z = torch.randn(5, 4)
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


def test_a_larger_generator_inherits_the_pose_field_in_another_block():
    smaller = tiny_model("compact", levels=4).generator
    larger = LCGAN(smaller.config.model_copy(update={"widths": (8,) * 5, "pose_size": 64}))
    larger.inherit_weights(smaller)
    torch.testing.assert_close(larger.synthesis.block64.pose.state_dict(), smaller.synthesis.block32.pose.state_dict())
    torch.testing.assert_close(larger.synthesis.block16.state_dict(), smaller.synthesis.block16.state_dict())


@pytest.mark.parametrize("added", [0, 1])
def test_a_discriminator_inherits_stored_weights_behind_its_added_blocks(added):
    smaller = Discriminator((8,) * 3, embedding_width=4)
    larger = Discriminator((8,) * (3 + added), embedding_width=4)
    larger.inherit_weights(stored_state(smaller), added)
    torch.testing.assert_close(larger.blocks[added].state_dict(), smaller.blocks[0].state_dict())
    assert torch.equal(larger.from_rgb.weight, smaller.from_rgb.weight) == (not added)


@pytest.mark.parametrize(("gated_size", "draws"), [(0, False), (16, True)])
def test_geometry_draws_only_through_gates(gated_size, draws):
    config = tiny_model("compact", gated_size=gated_size).generator.config.model_copy(update={"max_flow": 0})
    generator = LCGAN(config).requires_grad_(False)
    generator.synthesis.block32.pose.amounts.weight.zero_()
    z = torch.randn(1, generator.z_dim).repeat(2, 1)
    z[1, : generator.geometry_dim] += 1
    first, second = generator(z)
    assert ((first - second).abs().max() > 1e-3) == draws
    gated = [(slot.name, slot.kind) for slot in generator.slots if slot.name.endswith("gates")]
    assert gated == [("block8.gates", "geometry"), ("block16.gates", "geometry")] * draws
