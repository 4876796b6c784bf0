"""The export in rosinality's layout. The importer that reads it back is itself checked against that project's code."""

import json

import pytest
import torch
from foreign import assert_same, checkpoint, expected, load_quietly
from support import REPOSITORY, run_cli_here

import posable
from posable.core.card import Card
from posable.exporters.rosinality import export_rosinality
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2


def stylegan2(widths, **options):
    torch.manual_seed(0)
    config = StyleGAN2Config(mapping=MappingConfig(z_dim=6, widths=(6, 6)), widths=widths, **options)
    return posable.Model(StyleGAN2(config).requires_grad_(False), Card())


def test_a_converted_model_draws_what_its_own_project_drew(tmp_path):
    result = run_cli_here("convert", checkpoint("tf-stylegan2"), "--out", out := tmp_path / "g.pt", "--license", "CC0")
    assert "Generator(size=32, style_dim=16, n_mlp=8, channel_multiplier=2)" in result.stdout
    assert torch.load(out, weights_only=True)["license"] == "CC0"
    z = expected("tf-stylegan2")["z"][:1]
    assert_same(load_quietly(out).generate(z, 0.7), load_quietly(checkpoint("tf-stylegan2")).generate(z, 0.7))


def test_the_tensors_are_those_that_its_generator_loads(tmp_path):
    """The stored names and shapes are from `Generator(64, 6, 2, 1).state_dict()` in that project's model.py."""
    assert export_rosinality(stylegan2((4,) * 5, noise=False), tmp_path / "g.pt") == (64, 6, 2, 1)
    shapes = {name: [*value.shape] for name, value in torch.load(tmp_path / "g.pt")["g_ema"].items()}
    assert shapes == json.loads((REPOSITORY / "tests/stored/rosinality-shapes.json").read_text())


def test_a_clamp_is_mentioned_only_if_it_changes_the_pictures(tmp_path, recwarn):
    export_rosinality(stylegan2((4,), clamp=256), tmp_path / "g.pt")
    assert not recwarn
    with pytest.warns(posable.OmissionWarning, match=r"differ by up to \d+ of 255"):
        export_rosinality(stylegan2((4,), clamp=0.5), tmp_path / "g.pt")


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("nvidia-sg3-r", "family stylegan3"),
        ("nvidia-sg2-resnet", "has classes"),
        ("nvidia-sg2-ada-grey", "is not RGB"),
        ("nvidia-sg2-orig", "orig architecture"),
        ("nvidia-sg2-state-dict", "z of another width"),
    ],
)
def test_what_that_generator_cannot_draw_is_refused(case, cause, tmp_path):
    with pytest.raises(posable.PosableError, match=cause):
        export_rosinality(load_quietly(checkpoint(case)), tmp_path / "g.pt")
    assert not [*tmp_path.iterdir()]
