"""What fitting a photo asks of the device."""

import torch
from support import draw_picture
from torch.utils._python_dispatch import TorchDispatchMode

import posable
from posable.core.card import Card
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.photo.likeness import Likeness
from posable.photo.quick_drawing import QuickDrawing
from posable.photo.source import open_photo
from posable.subject.crop import Crop
from posable.subject.frame import Frame


def small_stylegan(seed):
    torch.manual_seed(seed)
    config = StyleGAN2Config(mapping=MappingConfig(z_dim=4, widths=(4,)), widths=(4, 4, 4))
    return posable.Model(StyleGAN2(config).requires_grad_(False), Card())


def test_a_sketched_fit_needs_no_gradient_of_an_antialiased_resize():
    """Apple's MPS has none."""
    operations = set()

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            operations.add(function.name())
            return function(*args, **kwargs or {})

    generator = small_stylegan(0).generator
    latent = generator.mean_latent().requires_grad_()
    loss = Likeness(generator, open_photo(draw_picture(0)), Crop(Frame(0, 0, 12, 12)))(QuickDrawing(generator)(latent))
    with Recording():
        loss.backward()
    assert latent.grad.any()
    assert "aten::grid_sampler_2d_backward" in operations
    assert not [name for name in operations if "_aa_" in name]


def test_a_first_photo_draws_one_picture_at_a_time(monkeypatch, tmp_path):
    monkeypatch.setenv("POSABLE_CACHE", str(tmp_path))
    editor = posable.Editor(small_stylegan(1))
    generator = editor.model.generator
    synthesize = generator.synthesize
    counts = []
    monkeypatch.setattr(generator, "synthesize", lambda latent: counts.append(len(latent)) or synthesize(latent))
    editor.begin_photo(draw_picture(0)).step()
    assert len(counts) > 48
    assert set(counts) == {1}
