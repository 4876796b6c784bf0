import pytest
import torch

from posable.core.card import Card
from posable.core.model import Model
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2


@pytest.fixture
def tiny_stylegan():
    """Return a function that builds a 32 px StyleGAN2 with a given number of channels."""

    def build(channels):
        torch.manual_seed(0)
        config = StyleGAN2Config(mapping=MappingConfig(z_dim=8, widths=(8,)), widths=(8,) * 4, channels=channels)
        return Model(StyleGAN2(config).requires_grad_(False), Card())

    return build


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "cache")
    return tmp_path / "cache"
