import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import run_cli, tiny_model

import posable
from posable.core.model_file import write_model
from posable.training.balancing import balanced, mixing
from posable.training.losses import tint


@given(st.integers(0, 999), st.integers(1, 8), st.floats(0, 1000))
def test_mixing_keeps_the_motion_and_never_adds_colour(seed, rank, strength):
    roots = torch.randn(2, 8, rank, dtype=torch.double, generator=torch.Generator().manual_seed(seed))
    colour, motion = (root @ root.T / root.square().sum() for root in roots)
    mixed = mixing(colour, motion, strength)
    assert (mixed @ motion @ mixed).trace() == pytest.approx(1, abs=1e-6)
    assert (mixed @ colour @ mixed).trace() <= 1 + 1e-6


@pytest.mark.parametrize("idle", [False, True])
def test_a_mixed_mapping_gives_what_the_mixed_code_gave(idle):
    mapping = tiny_model().generator.geometry
    z, mixed = torch.randn(5, 4), torch.randn(4, 4)
    if idle:
        mapping.lengths[2], mixed[2] = 0, 0
    wanted = mapping(z @ mixed)
    mapping.mix_codes(mixed)
    assert torch.allclose(mapping(z), wanted, atol=1e-4)


def test_the_command_lowers_the_change_of_colour_and_keeps_what_latents_draw(tmp_path):
    before = tiny_model()
    write_model(source := tmp_path / "a.safetensors", before)
    assert run_cli("balance", source, "--out", tmp_path / "b.safetensors", "--strength", 50).returncode == 0
    after = posable.load(tmp_path / "b.safetensors")
    z, others = before.z_for(range(200)).chunk(2)
    others[:, before.geometry_dim :] = z[:, before.geometry_dim :]
    old, new = (tint(model.generate(z, 1), model.generate(others, 1)) for model in (before, after))
    assert new < 0.97 * old
    assert torch.allclose(after.synthesize(before.map(z)), before.generate(z), atol=1e-5)
    assert after.card.balanced == (50,)
    for mistake, named in ((("--out", source), "itself"), (("--out", "c", "--strength", "nan"), "--strength")):
        refused = run_cli("balance", source, *mistake, cwd=tmp_path)
        assert (refused.returncode, named in refused.stderr) == (2, True)


def test_poses_that_change_nothing_are_refused():
    model = tiny_model()
    model.generator.geometry.lengths.zero_()
    with pytest.raises(posable.PosableError, match="change nothing"):
        balanced(model, 20)
