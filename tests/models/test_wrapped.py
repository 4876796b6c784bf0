"""Posing a plain `nn.Module`."""

import runpy

import numpy as np
import pytest
import torch
from PIL import Image
from support import REPOSITORY, difference
from torch import nn

import posable


def centre_of_darkness(image, box):
    darkness = (100 - np.asarray(image.convert("L").crop(box), float)).clip(0)
    rows, columns = np.indices(darkness.shape) + 0.5
    return np.array([np.average(columns, weights=darkness) + box[0], np.average(rows, weights=darkness) + box[1]])


def test_the_example_raises_one_eye_and_keeps_the_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(REPOSITORY / "examples/own_generator.py"))
    for name, left_eye in (("before.png", (23, 26)), ("after.png", (20, 22))):
        image = Image.open(name)
        assert np.linalg.norm(centre_of_darkness(image, (16, 18, 28, 31)) - left_eye) < 1
        assert np.linalg.norm(centre_of_darkness(image, (36, 21, 46, 31)) - (41, 26)) < 1


def dcgan():
    torch.manual_seed(0)
    layers = nn.ConvTranspose2d(6, 8, (4, 6)), nn.BatchNorm2d(8), nn.ReLU(), nn.ConvTranspose2d(8, 3, 4, 4), nn.Tanh()
    return nn.Sequential(nn.Unflatten(1, (6, 1, 1)), *layers)


def test_a_network_with_no_split_has_sliders_and_sessions_and_is_left_as_it_was(tmp_path):
    network = dcgan()
    model = posable.wrap(network, 6)
    assert network.training
    assert all(weight.requires_grad for weight in network.parameters())
    z = model.z_for([1])
    torch.testing.assert_close(model.generate(z, 1), network.eval()(z))

    editor = posable.Editor(model, seed=1)
    before = editor.image
    assert before.size == (24, 16)
    editor.set_slider(editor.sliders[0].name, 3)
    assert difference(editor.image, before) > 1
    editor.drag([((12, 8), (13, 8))])
    editor.save_session(tmp_path / "work.posable")
    assert posable.Editor.resume(posable.wrap(dcgan(), 6), tmp_path / "work.posable").image == editor.image


def test_the_editor_says_how_to_pose_a_plain_module():
    with pytest.raises(posable.PosableError, match=r"plain module(.|\n)*posable\.wrap\(module, z_dim\)"):
        posable.Editor(dcgan())
    with pytest.raises(posable.PosableError, match=r"posable\.load"):
        posable.Editor("ffhq.pkl")


def test_a_network_without_parameters_is_not_tuned():
    class Fixed(nn.Module):
        def forward(self, z):
            return z[:, :3, None, None].tanh().expand(-1, -1, 32, 32)

    editor = posable.Editor(posable.wrap(Fixed(), 8))
    with pytest.raises(posable.PosableError, match="cannot be tuned"):
        editor.open_photo(editor.image, tune=True)


class Noisy(nn.Module):
    def forward(self, z):
        return torch.randn(len(z), 3, 16, 16)


@pytest.mark.parametrize(
    ("network", "z_dim", "message"),
    [
        (dcgan(), 7, r"fails on z of the shape \[2, 7\]"),
        (nn.Linear(6, 6), 6, r"must return .* gave \[2, 6\]"),
        (Noisy(), 6, "differently each time"),
        (dcgan(), 0, "whole numbers"),
        (print, 6, "takes a torch.nn.Module"),
    ],
)
def test_a_network_that_cannot_be_posed_is_refused_with_the_reason(network, z_dim, message):
    with pytest.raises(posable.PosableError, match=message):
        posable.wrap(network, z_dim)
