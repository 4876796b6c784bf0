import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from short_runs import contents
from support import run_cli_here, tiny_model

import posable
from posable.cli.balance import balance
from posable.core.model_file import write_model
from posable.training.balancing import balanced, mixing
from posable.training.recipes.quick.losses import color_histogram_loss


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
    z = torch.randn(5, 4)
    mixed = torch.randn(4, 4)
    if idle:
        mapping.lengths[2] = 0
        mixed[2] = 0
    wanted = mapping(z @ mixed)
    mapping.mix_codes(mixed)
    assert torch.allclose(mapping(z), wanted, atol=1e-4)


def test_the_command_lowers_the_change_of_colour_and_keeps_what_latents_draw(tmp_path):
    before = tiny_model()
    write_model(source := tmp_path / "a.safetensors", before)
    assert run_cli_here("balance", source, "--out", tmp_path / "b.safetensors", "--strength", 50).returncode == 0
    after = posable.load(tmp_path / "b.safetensors")
    z, others = before.z_for(range(200)).chunk(2)
    others[:, before.geometry_dim :] = z[:, before.geometry_dim :]
    old, new = (color_histogram_loss(model.generate(z, 1), model.generate(others, 1)) for model in (before, after))
    assert new < 0.97 * old
    assert torch.allclose(after.synthesize(before.map(z)), before.generate(z), atol=1e-5)
    assert after.card.balanced == (50,)


def test_a_spread_widens_every_seeds_pose_and_leaves_its_look():
    before = tiny_model()
    z = before.z_for(range(4))
    wider = z * torch.where(torch.arange(before.z_dim) < before.geometry_dim, 1.5, 1)
    torch.testing.assert_close(balanced(before, 0, 1.5).generate(z, 1), before.generate(wider, 1), atol=1e-3, rtol=0)


def test_the_command_replaces_neither_its_input_nor_another_file(tmp_path):
    write_model(source := tmp_path / "model.safetensors", tiny_model())
    (tmp_path / "link").symlink_to(source)
    (tmp_path / "notes.txt").write_text("Mine")
    before = contents(tmp_path)
    for name, options, cause in (
        ("model.safetensors", {"overwrite": True}, "itself"),
        ("link", {"overwrite": True}, "itself"),
        ("notes.txt", {}, "--overwrite"),
        ("new", {"strength": float("nan")}, "--strength"),
    ):
        with pytest.raises(posable.PosableError, match=cause):
            balance(str(tmp_path), tmp_path / name, **options)
    assert contents(tmp_path) == before


def test_poses_that_change_nothing_are_refused():
    model = tiny_model()
    model.generator.geometry.lengths.zero_()
    with pytest.raises(posable.PosableError, match="change nothing"):
        balanced(model, 20)
